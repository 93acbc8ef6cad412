"""The files below a folder."""

import os
from pathlib import Path


def _fail(error: OSError) -> None:
    raise error


def all_entries(folder: Path) -> list[Path]:
    """Everything but folders, broken links included. Links are followed, and each file is listed once.

    A folder that cannot be listed raises OSError.
    """
    visited, entries = set[str](), list[Path]()
    for root, folders, names in os.walk(folder, onerror=_fail, followlinks=True):
        real = os.path.realpath(root)
        folders[:] = [] if real in visited else sorted(set(folders) - {".git"})
        entries += [] if real in visited else [Path(root, name) for name in names]
        visited.add(real)
    # A file keeps its own name, unless only a link gives it one with a suffix, as in a model cache.
    best_last = sorted(entries, key=lambda path: (bool(path.suffix), not path.is_symlink()))
    return sorted({os.path.realpath(path) if path.exists() else path: path for path in best_last}.values())


def all_files(folder: Path) -> list[Path]:
    return [path for path in all_entries(folder) if path.is_file()]
