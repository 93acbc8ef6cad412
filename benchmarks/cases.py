"""The command line that the speed benchmarks share: cases chosen by name."""

import argparse
import os
import platform
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from benchmarks.corpus import Unavailable
from benchmarks.process import MB, Meter
from benchmarks.table import Finding, conclude, not_run, print_table

Case = Callable[[Meter, argparse.Namespace], Iterator[Finding]]


def run_cases(parser: argparse.ArgumentParser, cases: Mapping[str, Case]) -> int:
    parser.add_argument(
        "--only", nargs="+", choices=list(cases), default=list(cases), help="the cases to run"
    )
    parser.add_argument("--runs", type=int, default=5, help="report the median of this many (default: 5)")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    findings: list[Finding] = []
    with tempfile.TemporaryDirectory() as scratch:
        meter = Meter(Path(scratch), arguments.runs)
        for name in arguments.only:
            try:
                for finding in cases[name](meter, arguments):
                    findings.append(finding)
            except Unavailable as error:
                findings.append(not_run(name, str(error)))
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print_table(
        ("process", "wall s", "CPU s", "peak MB"),
        (
            (name, f"{wall:.3f}", f"{cpu:.3f}", round(peak / MB))
            for name, (wall, cpu, peak) in meter.usages.items()
        ),
    )
    return conclude(findings)
