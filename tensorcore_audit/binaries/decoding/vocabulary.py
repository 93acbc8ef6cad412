"""What each distinct opcode does, learned from nvdisasm's name for it."""

import re
from enum import IntEnum
from threading import Lock

import numpy as np
from numpy.typing import NDArray

from tensorcore_audit.binaries.decoding.atoms import is_matrix_mnemonic
from tensorcore_audit.binaries.decoding.disassembler import disassemble

Words = NDArray[np.uint32]  # one row of four for each instruction
Keys = NDArray[np.uint16]


class Role(IntEnum):
    # Those that compute from their operands come first, so that one comparison selects them.
    MOVE = 0  # copies, conversions and bit fields: the same value in another form
    SHUFFLE = 1
    LIMIT = 2  # minimum and maximum
    SPECIAL = 3  # reciprocals, exponentials and the high half of a product
    ADD = 4
    MULTIPLY = 5  # with or without an addend
    DOT = 6
    OTHER = 7
    LOAD = 8
    CONSTANT_LOAD = 9
    STORE = 10
    ATOMIC = 11
    MATRIX = 12
    BRANCH = 13
    CALL = 14
    POINTER_CALL = 15
    ABSOLUTE_POINTER_CALL = 16
    EXIT = 17


# (opcodes, role, the operands that carry values). The first match wins.
_ROLES = tuple(
    (re.compile(rf"(?:{pattern})(?:\.|$)"), role, operands)
    for pattern, role, operands in (
        (r"IMAD\.HI", Role.SPECIAL, "abc"),
        ("MUFU", Role.SPECIAL, "b"),
        ("[FD]FMA|[FH]FMA2(_32I)?|IMAD", Role.MULTIPLY, "abc"),
        ("[FDI]MUL|[FH]MUL2", Role.MULTIPLY, "ab"),
        ("IDP", Role.DOT, "abc"),
        ("IADD3", Role.ADD, "abc"),
        ("[FI]ADD|[FH]ADD2|VIADD|LEA", Role.ADD, "ab"),
        ("DADD", Role.ADD, "ac"),
        ("FMNMX3?|HMNMX2|V?IMNMX3?", Role.LIMIT, "ab"),
        ("SHFL|REDUX", Role.SHUFFLE, "a"),
        ("MOV|F2F|I2FP?|F2I|I2I|FRND|IABS|POPC", Role.MOVE, "b"),
        ("R2UR", Role.MOVE, "a"),
        ("F?SEL|F2FP|F2IP|I2IP|SGXT", Role.MOVE, "ab"),
        ("PRMT|SHF|LOP3", Role.MOVE, "abc"),
        ("CS2R", Role.MOVE, ""),
        ("LD[GSL]?|LDSM|TEX|TLD4?", Role.LOAD, "a"),
        ("U?LDC|LDCU", Role.CONSTANT_LOAD, ""),
        ("ST[GSL]?", Role.STORE, "ab"),
        (r"ATOM[GS]?(\.\w+)*\.CAST?", Role.ATOMIC, "ac"),
        ("REDG?|ATOM[GS]?", Role.ATOMIC, "ab"),
        ("BRA", Role.BRANCH, ""),
        ("CALL", Role.CALL, ""),
        ("EXIT|RET", Role.EXIT, ""),
    )
)
_POINTER_CALLS = {"CALL.REL": Role.POINTER_CALL, "CALL.ABS": Role.ABSOLUTE_POINTER_CALL}
# The further facts that the dataflow pass asks of a mnemonic.
_TRAITS = {
    "float": "[FDH].*",
    "shared": "LDS|STS",
    "local": "LDL|STL",
    "packed_half": "HFMA2.*",
    "linear": "IMAD|IADD3?|VIADD|LEA|MOV",
    "warp_sum": "REDUX",
    "bit_count": "POPC",
}
_READS_ONLY = re.compile(r"SETP|^(?:FCHK|R2P|RET|BRX|JMX|CALL|WARPSYNC|BAR|NANOSLEEP|UTC)")
_RESULT = re.compile(r"\S+\s+(?:!?U?P\w,\s*)*(U?)R[\dZ]")
_WIDTHS = (
    (r"\.(ENL2\.)?256\b", 8),
    (r"\.128\b|^LDSM.*\.4\b|MMA\.\d", 4),
    (r"\.64\b|WIDE|^D|^CS2R$|LDSM.*\.2\b", 2),
)

# Where an operand is encoded. The numbers from 3 to 8 are byte positions in the word.
ABSENT, CONSTANT_BANK, UNIFORM = 0, 1, 2
# Bits 9 to 11 choose the form: the places of operands b and c.
_FORMS = {
    1: (4, 8),
    2: (8, ABSENT),
    3: (8, CONSTANT_BANK),
    4: (ABSENT, 8),
    5: (CONSTANT_BANK, 8),
    6: (UNIFORM, 8),
    7: (8, UNIFORM),
}


def keys_of(words: Words) -> Keys:
    """The opcode, bits 0 to 11 and 91, with bits 73 to 75, which give the width of a load."""
    high = words[:, 2]
    return (words[:, 0] & 0xFFF | high >> 15 & 0x1000 | high << 4 & 0xE000).astype(np.uint16)


def _places(key: int, role: Role, operands: str) -> tuple[int, int, int]:
    if (role, operands) == (Role.ATOMIC, "ac"):  # compare-and-swap: the address, then the new value
        return 3, 8, ABSENT
    b, c = (4, ABSENT) if role > Role.DOT else _FORMS.get(key >> 9 & 7, (ABSENT, ABSENT))
    if operands != "abc" and b == 8:  # with only two operands, the form describes the second
        b = c
    if operands == "ac":
        return 3, c if b == 4 else b, ABSENT
    return (
        (3 if "a" in operands else ABSENT),
        (b if "b" in operands else ABSENT),
        (c if "c" in operands else ABSENT),
    )


class Vocabulary:
    """Look-up tables by key, for one architecture."""

    def __init__(self, sm: int) -> None:
        self.sm, self._learning = sm, Lock()
        self.mnemonics: dict[int, str] = {}
        self.opcodes: dict[int, str] = {}  # by kind of matrix word, with all modifiers
        self.role = np.full(1 << 16, Role.OTHER, np.uint8)
        self.places = np.zeros((3, 1 << 16), np.uint8)
        self.width = np.zeros(1 << 16, np.uint8)  # how many registers it writes
        self.writes_uniform = np.zeros(1 << 16, np.bool_)
        self.traits = {trait: np.zeros(1 << 16, np.bool_) for trait in _TRAITS}

    def learn(self, examples: dict[int, bytes], kinds: dict[int, bytes]) -> None:
        """Name the keys and the kinds of matrix word that are new, each by one example, in one call."""
        with self._learning:
            keys = {key: word for key, word in examples.items() if key not in self.mnemonics}
            kinds = {kind: word for kind, word in kinds.items() if kind not in self.opcodes}
            texts = disassemble(b"".join([*keys.values(), *kinds.values()]), self.sm)
            self.opcodes.update(zip(kinds, (text.split()[0] for text in texts[len(keys) :]), strict=True))
            self._learn(dict(zip(keys, texts, strict=False)))

    def _learn(self, texts: dict[int, str]) -> None:
        for key, text in texts.items():
            opcode = text.split()[0]
            mnemonic = self.mnemonics[key] = opcode.partition(".")[0]
            role, operands = next((row[1:] for row in _ROLES if row[0].match(opcode)), (Role.OTHER, ""))
            role = _POINTER_CALLS.get(opcode[:8], role) if re.search(r" U?R\d", text) else role
            self.role[key] = Role.MATRIX if is_matrix_mnemonic(mnemonic) else role
            self.places[:, key] = _places(key, role, operands)
            if (result := _RESULT.match(text)) and not _READS_ONLY.search(mnemonic):
                self.width[key] = next((width for pattern, width in _WIDTHS if re.search(pattern, opcode)), 1)
                self.writes_uniform[key] = bool(result[1])
            for trait, pattern in _TRAITS.items():
                self.traits[trait][key] = bool(re.fullmatch(pattern, mnemonic))


def examples_of(words: Words, keys: Keys) -> dict[int, bytes]:
    position = np.full(1 << 16, -1, np.int32)
    position[keys] = np.arange(len(keys), dtype=np.int32)
    return {int(key): words[position[key]].tobytes() for key in np.flatnonzero(position >= 0)}
