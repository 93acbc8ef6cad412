"""ComputeUnit: the hardware that does a kernel's arithmetic."""

import re
from dataclasses import dataclass
from functools import total_ordering
from typing import ClassVar, Literal, NamedTuple

from tensorcore_audit.model.dtypes import parse_dtype
from tensorcore_audit.model.problems import did_you_mean

UnitName = Literal["tensor_core", "cuda_core", "memory", "unknown"]

_FAMILIES = ("mma.sync", "wgmma", "tcgen05")
_ATOM = re.compile(r"(mma\.sync|wgmma|tcgen05)(\.sp)?(?:\.(m\d+n\d+k\d+))?((?:\.\w+){0,2})")


class Atom(NamedTuple):
    """A matrix instruction, with only the parts that are known."""

    family: str
    shape: str | None = None
    dtypes: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Atom":
        match = _ATOM.fullmatch(text.strip().lower())
        if not match:
            raise ValueError(
                f'"{text}" is not an atom: write family[.shape][.dtype] with the family one of '
                f"{', '.join(_FAMILIES)} (WMMA source compiles to mma.sync)"
            )
        family, sparse, shape, dtypes = match.groups()
        return cls(
            family + (sparse or ""), shape, tuple(dict.fromkeys(map(parse_dtype, dtypes.split(".")[1:])))
        )

    def __str__(self) -> str:
        return ".".join(filter(None, (self.family, self.shape, *dict.fromkeys(self.dtypes))))

    def confirms(self, claim: "Atom") -> bool:
        """Whether this atom has every part that the claim gives."""
        return (
            claim.family in (self.family, self.family.removesuffix(".sp"))
            and claim.shape in (None, self.shape)
            and claim.dtypes in ((), self.dtypes)
        )

    def contradicts(self, claim: "Atom") -> bool:
        """Whether a part that both give differs."""
        known = claim._replace(shape=self.shape and claim.shape, dtypes=self.dtypes and claim.dtypes)
        return not self.confirms(known)


@total_ordering
@dataclass(frozen=True)
class ComputeUnit:
    """`TensorCore(atom)`, `CudaCore()` or `Memory()`, ordered in that sequence."""

    _LABEL: ClassVar[UnitName]
    _RANK: ClassVar[int]

    def name(self) -> str:
        return self.tag().replace(":", " ")

    def tag(self) -> str:
        return self._LABEL

    def is_tensor_core(self) -> bool:
        return isinstance(self, TensorCore)

    @staticmethod
    def parse(tag: str) -> "ComputeUnit":
        """The inverse of `tag()`. Raises ValueError."""
        label, _, atom = re.sub(r"\s*:\s*|\s+", ":", tag.strip().lower(), count=1).partition(":")
        label = label.replace("-", "_")
        if label == "tensor_core":
            return TensorCore(str(Atom.parse(atom)) if atom else None)
        if label in _WITHOUT_ATOM and not atom:
            return _WITHOUT_ATOM[label]
        hint = did_you_mean(label, ["tensor_core", *_WITHOUT_ATOM])
        raise ValueError(f'"{tag}" is not tensor_core[:atom], cuda_core or memory{hint}')

    def __lt__(self, other: "ComputeUnit") -> bool:
        if not isinstance(other, ComputeUnit):
            return NotImplemented
        return (self._RANK, self.tag()) < (other._RANK, other.tag())


@dataclass(frozen=True)
class TensorCore(ComputeUnit):
    """Issues a matrix instruction. `atom` is None where the evidence does not say which."""

    atom: str | None = None
    _LABEL = "tensor_core"
    _RANK = 0

    def tag(self) -> str:
        return f"{self._LABEL}:{self.atom}" if self.atom else self._LABEL


@dataclass(frozen=True)
class CudaCore(ComputeUnit):
    """Multiply-accumulate on CUDA cores."""

    _LABEL = "cuda_core"
    _RANK = 1


@dataclass(frozen=True)
class Memory(ComputeUnit):
    """Data movement, element-wise work and reductions."""

    _LABEL = "memory"
    _RANK = 2


_WITHOUT_ATOM = {"cuda_core": CudaCore(), "memory": Memory()}


def unit_name(unit: ComputeUnit) -> UnitName:
    return unit._LABEL
