"""Lets nvdisasm name instruction words, so that we keep no opcode table."""

import re
import tempfile
from pathlib import Path

from tensorcore_audit.binaries import toolkit
from tensorcore_audit.binaries.containers.cubin import INSTRUCTION_BYTES
from tensorcore_audit.binaries.containers.elf import DamagedBinary
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.problems import refusal

# nvdisasm 13 has dropped Volta, whose words Turing's decoder names correctly. sm_101 was renamed.
_DECODERS = {70: 75, 72: 75, 101: 110}
_LINE = re.compile(r"^\s*/\*([0-9a-f]+)\*/\s+(?:@!?\w+\s+)?([^;]*?)\s*;", re.MULTILINE)


def disassemble(words: bytes, sm: int) -> list[str]:
    """The text of each word, without its guard predicate."""
    if not words:
        return []
    program = toolkit.find_program("nvdisasm")
    if not program:
        raise refusal(
            Code.MISSING_TOOL, "reading machine code needs nvdisasm: pip install nvidia-cuda-nvdisasm"
        )
    decoder = _DECODERS.get(sm, sm)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "words").write_bytes(words)
        result = toolkit.run([program, "-ndf", "-b", f"SM{decoder}{'a' * (decoder >= 90)}", "words"], folder)
    texts = [match[2] for match in _LINE.finditer(result.stdout)]
    if result.returncode or len(texts) != len(words) // INSTRUCTION_BYTES:
        reason = next(iter(result.stderr.strip().splitlines()), "some instructions have no name")
        raise DamagedBinary(f"nvdisasm cannot decode the sm_{sm} code ({reason})")
    return texts
