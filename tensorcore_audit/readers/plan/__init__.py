"""Plans: the op graph of an engine with its own kernels."""

import re

from tensorcore_audit.model.formats import InputFormat
from tensorcore_audit.readers.common.reader import InputFile, Reader

OP_TABLE = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*(?:\[\[\s*op\s*\]\]|op\s*=\s*\[)", re.MULTILINE)
SITE_KEY = re.compile(rb"""\bsite["']?[ \t]*=""", re.IGNORECASE)


def _has_ops(file: InputFile) -> bool:
    return bool(OP_TABLE.search(file.narrow_head) and SITE_KEY.search(file.narrow_head))


def _is_plan(file: InputFile) -> bool:
    """Any other TOML or JSON object is read as one too, so that its mistakes are named line by line."""
    if file.is_json:
        return "schema" not in file.json_keys
    return bool(file.head) and (file.suffix == ".toml" or bool(OP_TABLE.search(file.head)))


PLAN = Reader(
    InputFormat(
        name="plan",
        shows_kernels=True,
        shows_shapes=True,
        shows_times=False,
        shows_sites=True,
        is_recording=False,
        is_hand_written=True,
        absent_kernel_is_gap=False,
    ),
    "a plan",
    _is_plan,
    f"{__name__}.reader",
    _has_ops,
)
