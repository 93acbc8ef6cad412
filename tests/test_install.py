"""The package works once installed, away from the checkout and with no toolkit on the PATH."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.skipif(
    not os.environ.get("TENSORCORE_AUDIT_INSTALL_TESTS"), reason="TENSORCORE_AUDIT_INSTALL_TESTS is not set"
)


def built_wheel():
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", "dist", ROOT], check=True)
    return next(Path("dist").glob("*.whl"))


@pytest.mark.parametrize("requirement", [built_wheel, lambda: f"git+{ROOT.as_uri()}"], ids=["wheel", "git"])
def test_the_installed_commands_run(requirement, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    subprocess.run(["env/bin/pip", "install", "-q", requirement()], check=True)
    shutil.copy(ROOT / "examples/int8/scalar.cu", ".")
    for arguments, code, shown in (
        ("check scalar.cu --target A100", 1, "scalar-kernel"),
        ("recognize scalar.cu --emit new.cu", 0, "IMMA"),
        ("scan new.cu --target H100", 0, "mma.sync.m16n8k16.s8"),
        ("bench --shape 1x64x64 --dry-run", 0, "wmma_skinny_f16"),
    ):
        command = ["env/bin/tensorcore-audit", *arguments.split()]
        done = subprocess.run(
            command, env={"HOME": str(tmp_path), "PATH": ""}, capture_output=True, text=True, check=False
        )
        assert (done.returncode, shown in done.stdout) == (code, True), done.stderr
