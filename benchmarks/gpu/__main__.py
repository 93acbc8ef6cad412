"""Runs the GPU checks, each in a process of its own, so that a fault or a hang costs only that check."""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import redirect_stdout, suppress
from datetime import date
from pathlib import Path
from typing import TextIO

from benchmarks.gpu.job import CHECKOUT, Job
from benchmarks.gpu.worker import CHECKS, UNMET
from benchmarks.table import Finding, conclude, judged, not_run
from tensorcore_audit.bench.device import open_gpu
from tensorcore_audit.model.problems import AuditError

_LONGEST_CHECK_SECONDS = 150


def _run(name: str, job: Job, seconds: float, log: TextIO) -> list[Finding]:
    command = [sys.executable, "-m", "benchmarks.gpu.worker", name, str(job.out), str(job.shrink)]
    search = os.pathsep.join(filter(None, (str(CHECKOUT), os.environ.get("PYTHONPATH"))))
    environment = os.environ | {"PYTHONPATH": search}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=log, process_group=0
    ) as worker:
        try:
            worker.communicate(timeout=seconds)
            crashed = worker.returncode not in (0, UNMET)
            ending = [judged(name, f"exited {worker.returncode}; see log.txt", "", False)] if crashed else []
        except subprocess.TimeoutExpired:
            ending = [not_run(name, f"stopped after {seconds:.0f} s")]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)
        lines = worker.communicate()[0].splitlines()
    # Libraries print to stdout too.
    return [
        Finding(*json.loads(line)["finding"]) for line in lines if line.startswith(b'{"finding"')
    ] + ending


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("out", type=Path, help="gets a summary, a log, evidence, exemptions and a trace")
    parser.add_argument(
        "--only", nargs="+", choices=list(CHECKS), default=list(CHECKS), help="the checks to run"
    )
    parser.add_argument("--seconds", type=float, default=420, help="the limit for all of them (default: 420)")
    parser.add_argument("--shrink", type=int, default=1, help="divide the sizes, to try the checks out")
    arguments = parser.parse_args()
    if arguments.shrink < 1:
        parser.error("--shrink must be at least 1")
    return arguments


def main() -> int:
    arguments = _arguments()
    job, deadline = Job(arguments.out.resolve(), arguments.shrink), time.monotonic() + arguments.seconds
    job.out.mkdir(parents=True, exist_ok=True)
    heading, obstacle = str(date.today()), None
    try:
        with open_gpu() as gpu:
            heading += f", {gpu.identity.target}, {gpu.driver_version}"
    except AuditError as error:
        obstacle = error.problems[0].message.partition(";")[0]
    heading += f", sizes divided by {job.shrink}: not a measurement" if job.shrink > 1 else ""
    findings: list[Finding] = []
    with (job.out / "log.txt").open("w", encoding="utf-8") as log:
        for name in arguments.only:
            left = deadline - time.monotonic()
            for stream in (log, sys.stderr):
                print(f"== {name}, {max(left, 0):.0f} s left", file=stream, flush=True)
            if obstacle or left <= 0:
                findings.append(not_run(name, obstacle or "no time was left"))
            else:
                findings += _run(name, job, min(left, _LONGEST_CHECK_SECONDS), log)
            # Rewritten each time, in case the machine is lost.
            with (job.out / "summary.txt").open("w", encoding="utf-8") as summary, redirect_stdout(summary):
                print(heading, end="\n\n")
                conclude(findings)
    print(heading, end="\n\n")
    return conclude(findings)


if __name__ == "__main__":
    raise SystemExit(main())
