"""The rows of kernels/catalog.toml: the kernels that ship with `bench`."""

from functools import cache

import msgspec
import tomli

from tensorcore_audit.binaries.shipped import KERNELS
from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.graph import Launch
from tensorcore_audit.model.targets import Target
from tensorcore_audit.model.units import UnitName
from tensorcore_audit.readers.plan.keys import LaunchEntry


class CatalogEntry(msgspec.Struct):
    kind: str  # a `Workload.name`
    source: str
    entry: str
    dtype: Dtype
    unit: UnitName
    launch: LaunchEntry
    max_rows: int | None = None

    def runs_on(self, target: Target) -> bool:
        return self.unit != "tensor_core" or target.multiplies(self.dtype)

    def parsed_launch(self) -> Launch:
        """Its names are those of its kind, so they are checked only when it is launched."""
        written = self.launch
        grid, block, args = (tuple(map(str, each)) for each in (written.grid, written.block, written.args))
        return Launch(grid, block, args, written.b_layout, str(written.shared_bytes), written.out)


@cache
def catalog() -> dict[str, CatalogEntry]:
    table = tomli.loads((KERNELS / "catalog.toml").read_text(encoding="utf-8"))["kernels"]
    return msgspec.convert(table, dict[str, CatalogEntry])
