"""Settles the decoder example's backlog entry in a copy of the checkout, whichever way it falls."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import tomlkit

from benchmarks.gpu.job import CHECKOUT, Job
from benchmarks.table import Finding, judged
from tensorcore_audit.bench.device import open_gpu
from tensorcore_audit.model.targets import Target, parse_target
from tensorcore_audit.policy.evidence import read_evidence

_PLAN = "examples/decoder/plan.toml"


def _adapt(path: Path, present: Target, job: Job) -> Iterator[Finding]:
    plan = tomlkit.parse(path.read_text(encoding="utf-8"))
    values = plan.unwrap()
    if not parse_target(values["target"]).includes(present):
        # Evidence speaks only for the GPU that gave it.
        values["target"] = present.model or present.arch
        yield Finding("the example's target", f"must become {values['target']} for this evidence to count")
    for op in values["op"]:
        op.update({axis: job.size(op[axis]) for axis in "nk" if axis in op})
    path.write_text(tomlkit.dumps(values), encoding="utf-8")


def _run(folder: Path, *arguments: str) -> int:
    command = [sys.executable, "-m", "tensorcore_audit", *arguments]
    return subprocess.run(command, cwd=folder, stdout=sys.stderr, check=False).returncode


def example_evidence(job: Job) -> Iterator[Finding]:
    with open_gpu() as gpu:
        present = gpu.identity.target
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in ("examples", "kernels", "evidence"):
            if (CHECKOUT / part).is_dir():
                shutil.copytree(CHECKOUT / part, folder / part)
        policy = Path(shutil.copy(CHECKOUT / "exemptions.toml", folder))
        yield from _adapt(folder / _PLAN, present, job)
        earlier = {path: path.read_bytes() for path in folder.glob("evidence/*.json")}
        raced = _run(folder, "bench", _PLAN, "--backlog", "--write")
        fresh = [path for path in folder.glob("evidence/*.json") if path.read_bytes() != earlier.get(path)]
        if not fresh:
            yield judged("evidence for the example", f"none; bench exited {raced}", "written", False)
            return
        for path in (fresh[0], policy):
            shutil.copy(path, job.out)
        outcomes = ", ".join(f"m={each.m} {each.outcome()}" for each in read_evidence(fresh[0]).contests)
        yield judged("evidence for the example", f"{fresh[0].name}: {outcomes}", "written", raced in (0, 1))
        gate = _run(folder, "check", _PLAN)
        yield judged("the gate, with the new exemptions.toml", f"exits {gate}", "exits 0", gate == 0)
