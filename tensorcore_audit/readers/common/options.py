"""What the user told the readers."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product

from tensorcore_audit.binaries.compiling.source import Flags
from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.frameworks import Framework, Version
from tensorcore_audit.model.targets import Target


@dataclass(frozen=True)
class ReadOptions:
    target: Target | None = None
    dims: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    autocast: Dtype | None = None
    flags: Flags = field(default_factory=Flags)
    cache: bool = True
    parallel: bool = False  # starts processes, which only a program of our own may do unasked
    progress: Callable[[str, float], None] | None = None
    framework: Framework | None = None
    framework_version: Version = ()

    def version_of(self, framework: Framework) -> Version:
        """Empty unless one was given for it. A version with no name is for whichever the input has."""
        return self.framework_version if self.framework in (None, framework) else ()

    def bindings(self, names: set[str]) -> Iterator[dict[str, int]]:
        """Every combination of the sizes given for these dimensions."""
        used = sorted(names & self.dims.keys())
        for sizes in product(*(self.dims[name] for name in used)):
            yield dict(zip(used, sizes, strict=True))
