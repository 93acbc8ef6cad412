"""The GPU or architecture that an audit is for."""

import re
from functools import cache

from msgspec import Struct

from tensorcore_audit.model.architectures import ARCHITECTURES, WITHOUT_TENSOR_CORES, Architecture
from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.gpus import GPUS, Gpu
from tensorcore_audit.model.problems import did_you_mean

_COMMON_NAMES = ("V100", "T4", "A100", "A10", "L4", "L40S", "H100", "H200", "B200", "RTX 3090", "RTX 4090")
_FILLER_WORDS = frozenset({"nvidia", "geforce", "tesla", "gpu"})
_SYNONYMS = {"hbm3": "sxm", "sxm2": "sxm", "sxm4": "sxm", "sxm5": "sxm", "sxm6": "sxm"}


def _words(name: str) -> list[str]:
    spaced = re.sub(r"([rg]tx)(?=\d|a\d)|(?<=\d)(?=ti\b|super\b)|(?<=90)(?=d\b)", r"\1 ", name.lower())
    return [
        _SYNONYMS.get(word, word) for word in re.findall(r"[a-z0-9]+", spaced) if word not in _FILLER_WORDS
    ]


@cache
def _row_of(name: str) -> tuple[Gpu, str] | None:
    """The GPU's row, and its model."""
    words = " ".join(_words(name))
    for gpu in GPUS:
        if match := re.search(rf"\b({gpu.pattern})\b", words):
            return gpu, match[0].upper()
    return None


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

    @property
    def architecture(self) -> Architecture | None:
        return ARCHITECTURES.get(self.sm)

    @property
    def gpu(self) -> Gpu | None:
        found = _row_of(self.label) if self.label and self.model else None
        return found and found[0]

    def multiplies(self, dtype: Dtype) -> bool:
        known = self.architecture
        return self.tensor_cores and known is not None and known.multiplies(dtype)

    def includes(self, other: "Target") -> bool:
        """Whether `other` is surely one of the GPUs that this target stands for."""
        if self.label is None:
            return self.sm == other.sm and self.tensor_cores == other.tensor_cores
        same_model = (self.sm, self.model) == (other.sm, other.model)
        return same_model and set(_words(self.label)) <= set(_words(other.label or ""))


def _find_gpu(name: str) -> Target | None:
    if not (found := _row_of(name)):
        return None
    gpu, model = found
    return Target(gpu.sm, "", model, name.strip(), gpu.tensor_cores)


def device_target(name: str | None, major: int, minor: int) -> Target:
    """The target for a device as its driver describes it."""
    sm = major * 10 + minor
    known = _find_gpu(name or "")
    return known if known and known.sm == sm else Target(sm, label=name or None, tensor_cores=sm >= 70)


def parse_target(text: str) -> Target:
    """Read a GPU's name or an architecture. Raises ValueError."""
    if match := re.fullmatch(r"(?:sm|compute)?[_ -]?(\d{1,2})\.?(\d)([af]?)", text.strip().lower()):
        sm = int(match[1] + match[2])
        if (sm in ARCHITECTURES or sm in WITHOUT_TENSOR_CORES) and (sm >= 90 or not match[3]):
            return Target(sm, match[3], tensor_cores=sm in ARCHITECTURES)
    elif gpu := _find_gpu(text):
        return gpu
    hint = did_you_mean(text, [*_COMMON_NAMES, *(f"sm_{sm}" for sm in ARCHITECTURES)])
    raise ValueError(f'unknown target "{text}": name a GPU (H100) or an architecture (sm_90){hint}')
