"""What a folder stands for. Each file below it is audited, refused or listed as skipped.

A file is an input if its content or its name says so. It is then read as if it had been named, and what
cannot be read is refused. Only a file that is plainly something else is skipped.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import tomli
from msgspec import Raw

from tensorcore_audit.binaries.scan import files_in
from tensorcore_audit.files.folders import all_entries
from tensorcore_audit.files.text import decode_json
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.model.report import Skipped
from tensorcore_audit.readers import non_inputs, tensorrt
from tensorcore_audit.readers.common.reader import InputFile
from tensorcore_audit.readers.plan import SITE_KEY
from tensorcore_audit.readers.registry import READERS

_PACKING = (".gz", ".zst", ".bz2", ".xz", ".zip", ".tar", ".tgz")
_ALWAYS_INPUTS = (
    ".onnx",
    ".pt2",
    ".sqlite",
    ".sqlite3",
    ".trace",
    ".plan",
    ".trt",
    *non_inputs.EXPORT_COMMANDS,
)
_MAYBE_INPUTS = (".json", ".toml", ".csv", ".tsv")
_CODE = (".cu", ".ptx", ".cubin", ".fatbin", ".so", ".o", ".a", ".whl")
# They may quote an input, and are never one.
_SOURCE_AND_PROSE = (
    *(".py", ".pyi", ".ipynb", ".sh", ".cmake", ".yml", ".yaml", ".js", ".md", ".rst", ".html"),
    *(".c", ".cc", ".cpp", ".h", ".hpp", ".cuh", ".inl"),
)

_OUR_OUTPUT = re.compile(rb'\{\s*"\$?schema"\s*:\s*(?:\d+\s*,|"[^"]*sarif)')
_JSON_MARKS = re.compile(rb'"(?:traceEvents|Layers|ph|site)"\s*:')
_TABLE_MARKS = re.compile(rb"Kernel Name|Total Time|Instances|Duration \(ns\)|==PROF==", re.IGNORECASE)
_POLICY_KEYS = {"version", "require", "exempt", "kernel", "budget"}
_PLAN_KEYS = {"target", "framework", "op", "ops", "kernels"}
_NOT_AN_INPUT = "not a format that is audited"


class Contents(NamedTuple):
    inputs: list[Path]
    device_code: list[Path]
    skipped: list[Skipped]


def _kind_by_name(path: Path) -> str:
    """The suffix under any compression."""
    suffixes = [each.lower() for each in path.suffixes]
    return next((each for each in reversed(suffixes) if each not in _PACKING), "")


def _is_named_like_input(path: Path) -> bool:
    is_hidden = path.name.startswith(".")
    return not is_hidden and _kind_by_name(path) in (*_ALWAYS_INPUTS, *_MAYBE_INPUTS, *_CODE)


def _why_skip_json(file: InputFile) -> str | None:
    if _OUR_OUTPUT.match(file.head):
        return "output of tensorcore-audit"
    if tensorrt.is_profile(file):
        return "a TensorRT profile, which is read with its layers" if tensorrt.has_layers(file.path) else None
    if _JSON_MARKS.search(file.data) or _JSON_MARKS.search(file.narrow_head):
        return None
    if _kind_by_name(file.path) != ".json" or not _is_named_like_input(file.path):
        return _NOT_AN_INPUT
    if not (file.head and file.is_text):
        return None
    decode_json(file.data, Raw, file.path, "JSON")  # a file that was cut may have lost its marks
    return "JSON, but no trace, plan or engine" if not {"op", "ops"} & file.json_keys else None


def _why_skip_toml(file: InputFile) -> str | None:
    if file.path.name == "exemptions.toml":
        return "a policy"
    try:
        keys = {key.lower() for key in tomli.loads(file.text)}
    except tomli.TOMLDecodeError:
        return None
    if keys and keys <= _POLICY_KEYS:
        return "a policy"
    is_plan = not keys or keys - _POLICY_KEYS <= _PLAN_KEYS or SITE_KEY.search(file.data)
    return None if is_plan else "TOML, but no plan"


def _why_skip_table(file: InputFile) -> str | None:
    text = file.narrow_head
    is_cut = b"\n" not in text and b"\r" not in text
    return None if is_cut or _TABLE_MARKS.search(text) else "a table, but none of Nsight's"


def _has_input_content(file: InputFile) -> bool:
    """For a file whose name says nothing. An archive of inputs is one, which is then refused."""
    members = file.zip_members or ()
    if any(_kind_by_name(Path(name)) in _ALWAYS_INPUTS or name.endswith(".trace.json") for name in members):
        return True
    checks = (reader.surely_recognises or reader.recognises for reader in READERS)
    return bool(non_inputs.export_command(file)) or any(check(file) for check in checks)


_BY_NAME: dict[str, Callable[[InputFile], str | None]] = {
    ".json": _why_skip_json,
    ".toml": _why_skip_toml,
    ".csv": _why_skip_table,
    ".tsv": _why_skip_table,
}


def _why_skip_special(path: Path) -> str:
    if path.exists():
        return "not a regular file"
    may_be_folder = not path.suffix and not path.name.startswith(".")
    if may_be_folder or _is_named_like_input(path):
        raise refusal(Code.UNREADABLE, f"a broken link to {path.readlink()}: fetch it, or remove it", path)
    return "a broken link"


def _why_skip(path: Path) -> str | None:
    """None for a file to read. Raises AuditError for one that looks like an input and cannot be one."""
    kind, is_named = _kind_by_name(path), _is_named_like_input(path)
    if not path.is_file():
        return _why_skip_special(path)
    if kind in _SOURCE_AND_PROSE:
        return _NOT_AN_INPUT
    file = InputFile(path)
    if non_inputs.is_lfs_pointer(file):
        return None if is_named else "a Git LFS pointer, not named like an input"
    if is_named and kind in _ALWAYS_INPUTS:
        return None
    if file.is_json:
        return _why_skip_json(file)
    if _has_input_content(file):
        return None
    return _BY_NAME[kind](file) if is_named and kind in _BY_NAME else _NOT_AN_INPUT


def contents_of(folder: Path, policy: Path | None = None) -> Contents:
    contents = Contents([], list(files_in(folder)), [])
    code = set(contents.device_code)
    for path in all_entries(folder):
        if path in code:
            continue
        is_policy = policy is not None and os.path.realpath(path) == os.path.realpath(policy)
        if reason := "the policy" if is_policy else _why_skip(path):
            contents.skipped.append(Skipped(str(path), reason))
        else:
            contents.inputs.append(path)
    return contents
