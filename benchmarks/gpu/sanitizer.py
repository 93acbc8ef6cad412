"""Every shipped kernel under compute-sanitizer."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator

from benchmarks.corpus import Unavailable
from benchmarks.gpu.job import Job
from benchmarks.table import Finding, judged, not_run
from tensorcore_audit.binaries.toolkit import find_program

_TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")
_SUMMARY = re.compile(r"^=+ (?:ERROR|RACECHECK) SUMMARY: ((\d+) .*)", re.MULTILINE)
_CANNOT_ATTACH = re.compile(r"Device not supported|terminated before first instrumented API call")


def verdict(tool: str, exit_code: int, output: str) -> Finding:
    """A clean summary counts only if the kernels ran to the end under it."""
    name = f"compute-sanitizer {tool}"
    if refused := _CANNOT_ATTACH.search(output):
        return not_run(name, refused[0])
    if not (summary := _SUMMARY.search(output)):
        return not_run(name, f"it exited {exit_code} with no summary")
    result = summary[1] + (f"; the kernels' run exited {exit_code}" if exit_code else "")
    return judged(name, result, "0 errors", int(summary[2]) == 0 and exit_code == 0)


def sanitize(job: Job) -> Iterator[Finding]:
    if not (program := shutil.which("compute-sanitizer") or find_program("compute-sanitizer")):
        raise Unavailable("compute-sanitizer is not installed")
    workload = (sys.executable, "-m", "benchmarks.gpu.worker", "edges", job.out)
    for tool in _TOOLS:
        done = subprocess.run(
            [program, "--tool", tool, "--print-limit", "20", *workload],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            check=False,
        )
        print(done.stdout, file=sys.stderr)
        yield verdict(tool, done.returncode, done.stdout)
