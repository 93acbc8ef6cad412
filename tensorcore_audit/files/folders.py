"""The files below a folder."""

import os
from pathlib import Path


def _fail(error: OSError) -> None:
    raise error


def all_files(folder: Path) -> list[Path]:
    """Links are followed, and each file is listed once. A folder that cannot be listed raises OSError."""
    visited, files = set[Path](), list[Path]()
    for root, folders, names in os.walk(folder, onerror=_fail, followlinks=True):
        real = Path(root).resolve()
        folders[:] = [] if real in visited else sorted(set(folders) - {".git"})
        files += [] if real in visited else [Path(root, name) for name in names]
        visited.add(real)
    links_first = sorted((path for path in files if path.is_file()), key=lambda path: not path.is_symlink())
    return sorted({path.resolve(): path for path in links_first}.values())
