"""From the machine code of many functions to what each one does."""

import hashlib
from collections import ChainMap, Counter
from collections.abc import Iterator
from concurrent.futures import Executor
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tensorcore_audit.binaries.analysis.dataflow import find_accumulations
from tensorcore_audit.binaries.containers.cubin import INSTRUCTION_BYTES, Function
from tensorcore_audit.binaries.containers.elf import DamagedBinary
from tensorcore_audit.binaries.decoding.program import MOST_INSTRUCTIONS, Index, Mask, Program, where
from tensorcore_audit.binaries.decoding.vocabulary import Keys, Role, Vocabulary, Words, examples_of, keys_of

_UNROLLED_CALLS = 3
_CHUNK = 120_000  # instructions; keeps the columns in the processor's cache
# A matrix word without its guard, registers and scheduling bits: opcode, wgmma's shape, and modifiers.
_MATRIX_BITS = np.array([0xFFF, 0xFFE00000, 0x0FFFFF00, 0], np.uint32)

# nvdisasm takes long to start, so these are named in full in its first call. A miss only costs a second one.
_LIKELY_MATRIX = np.isin(np.arange(1 << 16) & 0x1FF, (0x36, 0x37, 0x3C, 0x3D, 0x3F, *range(0x1F0, 0x1F4)))


class Summary(NamedTuple):
    opcodes: Counter[str]  # its matrix instructions
    accumulation: str | None  # the deciding instruction of its scalar multiply-accumulate work
    multiplies: bool
    calls_repeatedly: bool
    roles: int  # a bit for each Role among its instructions, those on local memory apart
    digest: str

    def has(self, *roles: Role) -> bool:
        return any(self.roles >> role & 1 for role in roles)


class _Chunk(NamedTuple):
    functions: list[Function]
    words: Words
    keys: Keys
    starts: Index
    examples: dict[int, bytes]


def _grouped(functions: list[Function]) -> Iterator[list[Function]]:
    group: list[Function] = []
    size = 0
    for function in functions:
        length = len(function.code) // INSTRUCTION_BYTES
        if length > MOST_INSTRUCTIONS:
            raise DamagedBinary(f"{function.symbol} is over the limit of {MOST_INSTRUCTIONS:,} instructions")
        if group and size + length > _CHUNK:
            yield group
            group, size = [], 0
        group.append(function)
        size += length
    if group:
        yield group


def _chunk(functions: list[Function]) -> _Chunk:
    words = np.frombuffer(b"".join(function.code for function in functions), np.uint32).reshape(-1, 4)
    starts = accumulate((len(function.code) // INSTRUCTION_BYTES for function in functions[:-1]), initial=0)
    keys = keys_of(words)
    return _Chunk(functions, words, keys, np.fromiter(starts, np.int32), examples_of(words, keys))


def _matrix_words(chunk: _Chunk, is_matrix: Mask) -> tuple[dict[int, bytes], Counter[tuple[int, int]]]:
    """An example of each kind of matrix word, and how often each function has each kind."""
    at = where(is_matrix.take(chunk.keys))
    bits = (chunk.words[at] & _MATRIX_BITS).astype(np.uint64)
    kinds = bits[:, 2] << np.uint64(32) | bits[:, 1] | bits[:, 0]
    distinct, first = np.unique(kinds, return_index=True)
    examples = {
        kind: chunk.words[at[index]].tobytes() for kind, index in zip(distinct.tolist(), first, strict=True)
    }
    functions = np.searchsorted(chunk.starts, at, side="right") - 1
    return examples, Counter(zip(functions.tolist(), kinds.tolist(), strict=True))


def _scalar_work(chunk: _Chunk, vocabulary: Vocabulary) -> list[Summary]:
    program = Program(chunk.words, chunk.keys, chunk.starts, vocabulary)
    matrix = where(program.role == Role.MATRIX)
    # Beside matrix instructions, only a scalar loop of its own counts: an epilogue is no second path.
    scalar_loops = np.searchsorted(matrix, program.loop_heads) == np.searchsorted(matrix, program.loop_ends)
    scalar_loops[-1] = False
    is_scalar = np.append(
        ~np.isin(np.arange(len(chunk.starts)), program.function[matrix])[program.function], [0, 0]
    )
    findings = find_accumulations(program, is_scalar.astype(np.bool_) | scalar_loops.take(program.loop))
    multiplies = (program.role == Role.DOT) | ((program.role == Role.MULTIPLY) & program.is_float)
    multiplying = np.logical_or.reduceat(multiplies[:-2], chunk.starts).tolist()
    calls = where((program.role >= Role.CALL) & (program.role < Role.EXIT))
    weights = np.where(program.loop.take(calls) >= 0, _UNROLLED_CALLS, 1)
    calling = (np.bincount(program.function[calls], weights, len(chunk.starts)) >= _UNROLLED_CALLS).tolist()
    bits = np.left_shift(~program.having("local"), program.role, dtype=np.uint32)
    roles = np.bitwise_or.reduceat(bits[:-2], chunk.starts).tolist()
    summaries = []
    for index, function in enumerate(chunk.functions):
        text = None
        if index in findings:
            position, reason = findings[index]
            offset = (position - int(chunk.starts[index])) * INSTRUCTION_BYTES
            text = f"{vocabulary.mnemonics[int(chunk.keys[position])]} at {offset:#06x} {reason}"
        digest = hashlib.sha256(function.code).hexdigest()
        summaries.append(Summary(Counter(), text, multiplying[index], calling[index], roles[index], digest))
    return summaries


def summarise(functions: list[Function], vocabulary: Vocabulary, pool: Executor) -> list[Summary]:
    # Freeing one large block makes glibc keep the many smaller ones below, instead of mapping each anew.
    np.empty(_CHUNK * 256, np.uint8)
    chunks = list(pool.map(_chunk, _grouped(functions)))
    likely = pool.map(lambda chunk: _matrix_words(chunk, _LIKELY_MATRIX)[0], chunks)
    vocabulary.learn(dict(ChainMap(*(chunk.examples for chunk in chunks))), dict(ChainMap(*likely)))
    is_matrix = vocabulary.role == Role.MATRIX

    def summarise_chunk(chunk: _Chunk) -> list[Summary]:
        summaries, (examples, counts) = _scalar_work(chunk, vocabulary), _matrix_words(chunk, is_matrix)
        vocabulary.learn({}, examples)
        for (function, kind), count in counts.items():
            summaries[function].opcodes[vocabulary.opcodes[kind]] += count
        return summaries

    return [summary for summaries in pool.map(summarise_chunk, chunks) for summary in summaries]
