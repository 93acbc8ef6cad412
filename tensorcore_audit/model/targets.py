"""Architectures and GPUs."""

import re
from typing import NamedTuple

from msgspec import Struct

from tensorcore_audit.model.problems import did_you_mean


class Architecture(NamedTuple):
    dtypes: frozenset[str]  # what its tensor cores multiply at speed
    family: str  # its newest instruction family
    generation: int


def _architecture(dtypes: str, family: str, generation: int) -> Architecture:
    return Architecture(frozenset(dtypes.split()), family, generation)


_TURING = "f16 s8 u8 s4 u4 b1"
_AMPERE = f"{_TURING} bf16 tf32"
_ADA = f"{_AMPERE} e4m3 e5m2"
_BLACKWELL = f"{_ADA} e3m2 e2m3 e2m1"

# From compiling each PTX matrix instruction for each architecture. Those without f64 here accept
# the opcode and run it no faster than their few fp64 units.
ARCHITECTURES = {
    70: _architecture("f16", "mma.sync", 0),
    72: _architecture("f16 s8 u8", "mma.sync", 0),
    75: _architecture(_TURING, "mma.sync", 1),
    80: _architecture(f"{_AMPERE} f64", "mma.sync", 2),
    86: _architecture(_AMPERE, "mma.sync", 2),
    87: _architecture(_AMPERE, "mma.sync", 2),
    88: _architecture(_AMPERE, "mma.sync", 2),
    89: _architecture(_ADA, "mma.sync", 2),
    90: _architecture(f"{_ADA} f64", "wgmma", 3),
    100: _architecture(f"{_BLACKWELL} f64", "tcgen05", 4),
    103: _architecture(_BLACKWELL, "tcgen05", 4),
    110: _architecture(_BLACKWELL, "tcgen05", 4),
    120: _architecture(_BLACKWELL, "mma.sync", 2),
    121: _architecture(_BLACKWELL, "mma.sync", 2),
}
_WITHOUT_TENSOR_CORES = (50, 52, 53, 60, 61, 62)

_EDITION = r"( ti)?( super)?( d)?( laptop)?"
# (pattern over the lower-case words of a name, sm, has tensor cores). The first match wins, and the
# matched words are the model's name.
_GPUS = (
    (rf"gtx 16[356]0{_EDITION}|mx ?[45]50|t(400|500|550|600|1000|1200|2000)", 75, False),
    (rf"gtx 10[5-8]0{_EDITION}|p4|p40|titan xp", 61, False),
    ("p100", 60, False),
    ("v100s?|gv100|titan v", 70, True),
    ("xavier", 72, True),
    (r"rtx \d{3,4}( sff)? ada", 89, True),
    (r"rtx pro \d{3,4}d?", 120, True),
    (rf"t4g?|rtx 20[678]0{_EDITION}|titan rtx|quadro rtx [3-8]000", 75, True),
    (r"rtx a\d{3,4}", 86, True),
    ("a100x?|a800|a30", 80, True),
    (rf"a10g?|a40|a16|a2|rtx (2050|30[5-9]0){_EDITION}", 86, True),
    ("orin", 87, True),
    (rf"l4|l40s?|l20|l2|rtx 40[5-9]0{_EDITION}", 89, True),
    ("h100|h200|h800|h20|gh200", 90, True),
    ("b100|b200|gb200", 100, True),
    ("b300|gb300", 103, True),
    ("thor", 110, True),
    (rf"rtx 50[5-9]0{_EDITION}", 120, True),
    ("gb10|dgx spark", 121, True),
)
_COMMON_NAMES = ("V100", "T4", "A100", "A10", "L4", "L40S", "H100", "H200", "B200", "RTX 3090", "RTX 4090")
_FILLER_WORDS = frozenset({"nvidia", "geforce", "tesla", "gpu"})
_SYNONYMS = {"hbm3": "sxm", "sxm2": "sxm", "sxm4": "sxm", "sxm5": "sxm", "sxm6": "sxm"}


def _words(name: str) -> list[str]:
    spaced = re.sub(r"([rg]tx)(?=\d|a\d)|(?<=\d)(?=ti\b|super\b)|(?<=90)(?=d\b)", r"\1 ", name.lower())
    return [
        _SYNONYMS.get(word, word) for word in re.findall(r"[a-z0-9]+", spaced) if word not in _FILLER_WORDS
    ]


class Target(Struct, frozen=True):
    """An architecture, and the GPU if one was named."""

    sm: int
    suffix: str = ""  # "a" or "f": the architecture- and family-specific feature sets
    model: str | None = None
    label: str | None = None  # the GPU as the user or the driver spelled it
    tensor_cores: bool = True

    @property
    def arch(self) -> str:
        return f"sm_{self.sm}{self.suffix}"

    def __str__(self) -> str:
        return f"{self.label} (sm_{self.sm})" if self.label else self.arch

    def multiplies(self, dtype: str) -> bool:
        known = ARCHITECTURES.get(self.sm)
        return self.tensor_cores and known is not None and dtype in known.dtypes

    def includes(self, other: "Target") -> bool:
        """Whether `other` is surely one of the GPUs that this target stands for."""
        if self.label is None:
            return self.sm == other.sm and self.tensor_cores == other.tensor_cores
        same_model = (self.sm, self.model) == (other.sm, other.model)
        return same_model and set(_words(self.label)) <= set(_words(other.label or ""))


def _find_gpu(name: str) -> Target | None:
    words = " ".join(_words(name))
    for pattern, sm, tensor_cores in _GPUS:
        if match := re.search(rf"\b({pattern})\b", words):
            return Target(sm, "", match[0].upper(), name.strip(), tensor_cores)
    return None


def device_target(name: str | None, major: int, minor: int) -> Target:
    """The target for a device as its driver describes it."""
    sm = major * 10 + minor
    known = _find_gpu(name or "")
    return known if known and known.sm == sm else Target(sm, label=name or None, tensor_cores=sm >= 70)


def parse_target(text: str) -> Target:
    """Read a GPU's name or an architecture. Raises ValueError."""
    if match := re.fullmatch(r"(?:sm|compute)?[_ -]?(\d{1,2})\.?(\d)([af]?)", text.strip().lower()):
        sm = int(match[1] + match[2])
        if (sm in ARCHITECTURES or sm in _WITHOUT_TENSOR_CORES) and (sm >= 90 or not match[3]):
            return Target(sm, match[3], tensor_cores=sm in ARCHITECTURES)
    elif gpu := _find_gpu(text):
        return gpu
    hint = did_you_mean(text, [*_COMMON_NAMES, *(f"sm_{sm}" for sm in ARCHITECTURES)])
    raise ValueError(f'unknown target "{text}": name a GPU (H100) or an architecture (sm_90){hint}')
