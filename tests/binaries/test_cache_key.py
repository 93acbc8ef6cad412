"""No cached scan outlives the code that produced it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tensorcore_audit.binaries import cache
from tests.support import ROOT

PACKAGE = ROOT / "tensorcore_audit"
LIST_IMPORTED = """
import importlib, pkgutil, sys
from tensorcore_audit import binaries
for each in pkgutil.walk_packages(binaries.__path__, "tensorcore_audit.binaries."):
    importlib.import_module(each.name)
for name, module in list(sys.modules.items()):
    if name.startswith("tensorcore_audit"):
        print(module.__file__)
"""


@pytest.fixture
def package_copy(monkeypatch):
    copy = shutil.copytree(PACKAGE, Path("copy"), ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(cache, "_PACKAGE", copy)
    yield copy
    cache.scanner_digest.cache_clear()


def is_recomputed():
    """As the next run would find it."""
    cache.scanner_digest.cache_clear()
    calls = []
    cache.cached(str(Path.cwd()), type(None), lambda: calls.append(None))
    return bool(calls)


def test_editing_anything_that_the_scanner_imports_changes_the_key(package_copy):
    listing = subprocess.check_output([sys.executable, "-c", LIST_IMPORTED], text=True)
    imported = {Path(line).relative_to(PACKAGE).as_posix() for line in listing.splitlines()}
    assert {
        "binaries/scan.py",
        "binaries/analysis/classify.py",
        "model/dtypes.py",
        "files/text.py",
    } <= imported
    assert is_recomputed()
    for name in (*imported, "binaries/compiling/nvrtc_prelude.h"):
        path = package_copy / name
        path.write_bytes(path.read_bytes() + b"\n")
        assert is_recomputed(), name


def test_dates_bytecode_and_other_layers_leave_the_key_alone(package_copy):
    assert is_recomputed()
    (package_copy / "binaries/scan.py").touch()
    (package_copy / "binaries/__pycache__").mkdir()
    (package_copy / "binaries/__pycache__/scan.pyc").write_bytes(b"compiled")
    (package_copy / "render/scan.py").write_text("")
    assert not is_recomputed()
