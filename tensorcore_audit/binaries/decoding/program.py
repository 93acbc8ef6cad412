"""Many functions' instructions as columns, with each operand linked to the instruction that wrote it."""

import numpy as np
from numpy.typing import NDArray

from tensorcore_audit.binaries.decoding.vocabulary import (
    CONSTANT_BANK,
    UNIFORM,
    Keys,
    Role,
    Vocabulary,
    Words,
)

Index = NDArray[np.int32]
Mask = NDArray[np.bool_]

_ZERO_REGISTER, _FIRST_UNIFORM, _ALWAYS = 255, 256, 7
_USER_CONSTANTS = 3  # the bank of __constant__ variables; bank 0 holds the parameters
_PACKED_ONES = (0x3C003C00, 0x3F803F80)  # 1.0 twice, in f16 and bf16
_LUT_OR = 0xFC
_MOST_ARGUMENTS = 6  # two doubles and a return address
_POSITION_BITS = 22
MOST_INSTRUCTIONS = (1 << _POSITION_BITS) - 3  # so that register and position pack into an int32


def where(mask: Mask) -> Index:
    return np.flatnonzero(mask).astype(np.int32)


class Program:
    """Columns have two extra rows: `none` stands for no value, and `constant` for a __constant__ one."""

    def __init__(self, words: Words, keys: Keys, starts: Index, vocabulary: Vocabulary) -> None:
        self.keys, self.starts, self.vocabulary = keys, starts, vocabulary
        self.none, self.constant = len(words), len(words) + 1
        self._words, self._bytes = words, words.view(np.uint8)
        lengths = np.diff(starts, append=len(words))
        self.function = np.repeat(np.arange(len(starts), dtype=np.int32), lengths)
        self._guarded = self._bytes[:, 1] >> 4 != _ALWAYS
        self.role = np.append(vocabulary.role.take(keys), np.array([Role.OTHER, Role.LOAD], np.uint8))
        self.is_float = self.having("float")
        loads = where(self.role == Role.CONSTANT_LOAD)
        self.role[loads] = np.where(self._is_user_constant(loads), Role.LOAD, Role.OTHER)
        # The compiler adds half2 values as a*1+c.
        packed = where(self.having("packed_half"))
        self.role[packed[np.isin(words[packed, 1], _PACKED_ONES) & (keys[packed] >> 9 & 7 == 4)]] = Role.ADD
        self._index_writes()
        self._find_loops()
        self.sources = np.full((3, len(words) + 2), self.none, np.int32)
        self._linked = np.zeros(len(words) + 2, np.bool_)

    def having(self, trait: str) -> Mask:
        return np.append(self.vocabulary.traits[trait].take(self.keys), [False, False])

    def sets_sign_bit(self) -> Index:
        """The LOP3 instructions that OR in the top bit."""
        at = where(self._words[:, 1] == 1 << 31)
        return at.compress((self.role[at] == Role.MOVE) & (self._bytes[at, 9] == _LUT_OR))

    def _is_user_constant(self, at: Index) -> Mask:
        is_user: Mask = self._words[at, 1] >> 22 & 0x1F == _USER_CONSTANTS
        return is_user

    def _slow_path_copies(self) -> Index:
        """A division branches around a call. The copies on either side of it would hide the fast path."""
        calls, is_copy = where(self.role == Role.CALL), self.having("linear")
        first, last = calls.copy(), calls.copy()
        for _ in range(_MOST_ARGUMENTS):
            first -= is_copy.take(first - 1)
        for _ in range(2):
            last += is_copy.take(last + 1)
        first = np.where(self.role.take(first - 1) == Role.BRANCH, first, calls)
        around = calls[:, None] + np.arange(-_MOST_ARGUMENTS, 3, dtype=np.int32)
        return around.compress(((first[:, None] <= around) & (around <= last[:, None])).ravel())

    def _index_writes(self) -> None:
        widths = self.vocabulary.width.take(self.keys)
        widths[self._slow_path_copies()] = 0
        writers = where((widths > 0) & (self._bytes[:, 2] != _ZERO_REGISTER))
        registers = self._bytes[writers, 2] + self.vocabulary.writes_uniform.take(
            self.keys[writers]
        ) * np.int32(256)
        first = (registers << _POSITION_BITS | writers).astype(np.int32)
        widths = widths[writers]
        wide = where(widths > 1)
        rest = [
            first[wide[widths[wide] > extra]] + np.int32(extra << _POSITION_BITS) for extra in range(1, 8)
        ]
        self._writes = np.sort(np.concatenate([np.array([-1], np.int32), first, *rest]))

    def _find_loops(self) -> None:
        branches = where(self.role == Role.BRANCH)
        offset = self._words[branches, 1].view(np.int32).astype(np.int64)
        if self.vocabulary.sm >= 90:
            offset = (offset >> 2 << 8 | self._bytes[branches, 2]) * 4
        heads = branches + 1 + offset // 16
        backward = (heads < branches) & (heads >= self.starts[self.function[branches]])
        heads, ends = heads[backward], branches[backward]
        # A branch back across an exit returns from code placed out of line; it closes no loop.
        exits = where((self.role[:-2] == Role.EXIT) & ~self._guarded)
        real = np.searchsorted(exits, heads) == np.searchsorted(exits, ends)
        heads, ends = heads[real], ends[real]
        self.loop_heads, self.loop_ends = (np.append(each, -1).astype(np.int32) for each in (heads, ends))
        self.loop = np.full(self.none + 2, -1, np.int32)  # the innermost
        self.loop_is_nested = np.zeros(len(heads) + 1, np.bool_)
        for loop in np.argsort(heads - ends).tolist():
            self.loop_is_nested[loop] = self.loop[heads[loop]] >= 0
            self.loop[heads[loop] : ends[loop] + 1] = loop

    def _writer(self, registers: Index, before: Index) -> Index:
        """In address order, within the function."""
        order = np.argsort(registers.astype(np.uint16), kind="stable")  # sorted needles search much faster
        found = np.empty(len(order), np.int32)
        needles = (registers << _POSITION_BITS | before).take(order)
        found[order] = self._writes.take(np.searchsorted(self._writes, needles) - 1)
        writer = found & (1 << _POSITION_BITS) - 1
        is_near = writer >= self.starts.take(self.function.take(before))
        return np.where((found >> _POSITION_BITS == registers) & is_near, writer, self.none).astype(np.int32)

    def last_writer(self, registers: Index, before: Index) -> Index:
        """Of a 64-bit result only the low half is followed: the high half is often a carry."""
        writer = self._writer(registers, before)
        computed = where(self.role.take(writer) <= Role.DOT)
        upper = self._bytes[writer[computed], 2] != registers[computed] & 0xFF
        writer[computed[upper]] = self.none
        return writer

    def all_writers(self, at: Index, operand: int, is_wide: Mask) -> Index:
        """Of both halves of an operand, in this trip of the loop and the one before."""
        registers = self.registers(at, operand)
        real = registers != _ZERO_REGISTER
        registers = np.append(registers[real], registers[real & is_wide] + 1)
        at = np.append(at[real], at[real & is_wide])
        writers, loops = self._writer(registers, at), self.loop.take(at)
        carried = (loops >= 0) & (writers < self.loop_heads.take(loops))
        return np.append(writers, self._writer(registers[carried], self.loop_ends.take(loops[carried])))

    def registers(self, at: Index, operand: int) -> Index:
        places = self.vocabulary.places[operand].take(self.keys.take(at))
        byte = np.where(places == UNIFORM, 4, places)
        registers = self._bytes.reshape(-1).take(at * 16 + byte).astype(np.int32)
        registers[places < UNIFORM] = _ZERO_REGISTER
        registers[places == UNIFORM] |= _FIRST_UNIFORM
        if operand == 0:  # a guarded move of zero keeps the old value where the guard is false
            keeps = where(
                (registers == _ZERO_REGISTER) & self._guarded.take(at) & (self.role.take(at) <= Role.DOT)
            )
            keeps = keeps[(self._words[at[keeps], 1] == 0) | (self.keys.take(at[keeps]) >> 9 & 7 == 1)]
            for other in (1, 2):
                keeps = keeps[self.registers(at[keeps], other) == _ZERO_REGISTER]
            registers[keeps] = self._bytes[at[keeps], 2]
        return registers

    def link(self, wanted: Mask) -> None:
        """Fill `sources` for these instructions."""
        at = where(wanted & ~self._linked)
        self._linked[at] = True
        for operand in range(3):
            registers = self.registers(at, operand)
            real = where(registers != _ZERO_REGISTER)
            self.sources[operand, at[real]] = self.last_writer(registers[real], at[real])
            banked = at[self.vocabulary.places[operand].take(self.keys.take(at)) == CONSTANT_BANK]
            self.sources[operand, banked[self._is_user_constant(banked)]] = self.constant

    def carried(self, at: Index, operand: int) -> Index:
        """The writer in the previous trip of the loop, where the operand comes from there."""
        loops, source = self.loop.take(at), self.sources[operand].take(at)
        registers = self.registers(at, operand)
        from_outside = (source < self.loop_heads.take(loops)) | (source == self.none)
        asked = where((loops >= 0) & from_outside & (registers != _ZERO_REGISTER))
        writer = np.full(len(at), self.none, np.int32)
        writer[asked] = self.last_writer(registers[asked], self.loop_ends.take(loops[asked]))
        return np.where(writer >= at, writer, self.none).astype(np.int32)
