"""Vendor libraries, whose algorithms join a contest where they are installed."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from typing import ClassVar, Self, TypeVar

from tensorcore_audit.bench.device import Gpu


class Library(ABC):
    name: ClassVar[str]  # in messages and in the names of its contenders
    evidence_key: ClassVar[str]  # among the versions in an evidence file
    distribution: ClassVar[str]  # what to install with pip
    version: str

    @classmethod
    @abstractmethod
    def open(cls, gpu: Gpu, stack: ExitStack) -> Self | None:
        """Valid until `stack` closes. None where it is not installed."""


_Wanted = TypeVar("_Wanted", bound=Library)


class Libraries:
    """Those that a run asked for, installed or not."""

    def __init__(self, opened: Mapping[type[Library], Library | None]) -> None:
        self._opened = opened

    def get(self, wanted: type[_Wanted]) -> _Wanted | None:
        found = self._opened.get(wanted)
        return found if isinstance(found, wanted) else None

    @property
    def missing(self) -> list[type[Library]]:
        return [wanted for wanted, found in self._opened.items() if found is None]

    @property
    def versions(self) -> dict[str, str]:
        return {
            wanted.evidence_key: found.version if found else "not installed"
            for wanted, found in self._opened.items()
        }
