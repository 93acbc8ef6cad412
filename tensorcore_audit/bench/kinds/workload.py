"""What a kind of contest tells the rest of `bench`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import ClassVar, Self

from tensorcore_audit.bench.catalog import CatalogEntry
from tensorcore_audit.bench.checking import Reference
from tensorcore_audit.bench.device import Addresses, Launcher
from tensorcore_audit.bench.libraries import Libraries, Library
from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.graph import Launch, Op
from tensorcore_audit.model.targets import Target
from tensorcore_audit.model.units import UnitName


@dataclass(frozen=True)
class Workload(ABC):
    """What every contender of one contest computes. A subclass is a kind of contest, and adds its sizes."""

    name: ClassVar[str]  # the `kind` of its rows in kernels/catalog.toml
    buffer_names: ClassVar[tuple[str, ...]]  # that a launch can pass
    output_name: ClassVar[str]  # the one of them that a kernel writes
    library: ClassVar[type[Library] | None] = None  # whose algorithms are raced too

    dtype: Dtype

    # Scheduling

    @classmethod
    @abstractmethod
    def takes(cls, op: Op) -> bool:
        """Whether the op is of this kind, even if it cannot be raced."""

    @classmethod
    @abstractmethod
    def of(cls, op: Op) -> Self | None:
        """None where the input does not tell the dtype or a size."""

    @abstractmethod
    def why_not(self, target: Target, *, allows_tf32: bool) -> str | None:
        """Why it cannot be raced on this GPU, if it cannot."""

    @property
    @abstractmethod
    def rows(self) -> int:
        """As exemptions and evidence count them."""

    @abstractmethod
    def with_rows(self, rows: int) -> Self:
        """The same work for another row count."""

    def admits(self, kernel: CatalogEntry) -> bool:
        """Whether a shipped kernel is one of its contenders."""
        operands = self.dtype.on_tensor_cores if kernel.unit == "tensor_core" else self.dtype.as_stored
        return kernel.kind == self.name and kernel.dtype is operands

    # Launching

    @property
    @abstractmethod
    def launch_sizes(self) -> dict[str, int]:
        """The names that a launch's expressions can use."""

    @abstractmethod
    def operand_bytes(self, launches: Sequence[Launch]) -> dict[str, int]:
        """The size of each buffer that these launches read."""

    def addresses_for(self, launch: Launch, allocated: Addresses) -> Addresses:
        """Where each of `buffer_names` is. Override it if launches differ in the layouts that they read."""
        return allocated

    def library_launchers(
        self, libraries: Libraries, unit: UnitName, allocated: Addresses, stack: ExitStack
    ) -> list[Launcher]:
        """The algorithms of `library` that run on this unit, valid until `stack` closes."""
        return []

    # Checking

    @property
    @abstractmethod
    def output_shape(self) -> tuple[int, ...]: ...

    @property
    def output_dtype(self) -> Dtype:
        """Unless a launch says otherwise."""
        return self.dtype.as_stored

    @abstractmethod
    def reference(self, *, signs_only: bool) -> Reference:
        """Operands from `random_operand`, and the right result."""

    # Reporting

    @property
    @abstractmethod
    def flops(self) -> int: ...

    @property
    @abstractmethod
    def bytes_moved(self) -> int:
        """If each buffer moves once."""

    @property
    @abstractmethod
    def title(self) -> str:
        """For the heading of a series, so without the rows."""

    @property
    def size_label(self) -> str:
        """For a message about one contest."""
        return "×".join(map(str, self.launch_sizes.values()))

    def output_label(self, index: tuple[int, ...]) -> str:
        """For a message about one wrong output."""
        return f"{self.output_name}[{', '.join(map(str, index))}]"
