"""Checks that time and memory grow no faster than the input, from its usual size to ten times that."""

import argparse
from collections.abc import Iterator

from benchmarks.cases import run_cases
from benchmarks.process import MB, Command, Meter, ours
from benchmarks.synthetic import write_exemptions, write_model, write_trace
from benchmarks.table import Finding, judged

_FACTORS = (1, 10)
_OPS, _EXEMPTIONS, _TRACE_BYTES = 10_000, 100, 100 * MB


def _growth(meter: Meter, name: str, commands: dict[str, Command], grown: float) -> Iterator[Finding]:
    small, large = meter.compare(commands)
    for what, ratio in (("time", large.wall / small.wall), ("memory", large.peak / small.peak)):
        yield judged(f"{name}: {what}", f"{ratio:.1f}×", f"<= {grown:.1f}×", ratio <= grown)


def _scaled(usual: int, arguments: argparse.Namespace) -> list[int]:
    return [max(1, round(usual * arguments.scale)) * factor for factor in _FACTORS]


def _models(meter: Meter, name: str, ops: list[int], entries: list[int]) -> Iterator[Finding]:
    commands = {}
    for size, exempt in zip(ops, entries, strict=True):
        model = write_model(meter.scratch / f"{size}.onnx", size)
        policy = write_exemptions(meter.scratch / f"{exempt}.toml", exempt)
        label = f"check, {size:,} ops, {exempt:,} exemptions"
        commands[label] = ours("check", model, "--target=H100", "--exemptions", policy)
    return _growth(meter, name, commands, _FACTORS[1])


def graph(meter: Meter, arguments: argparse.Namespace) -> Iterator[Finding]:
    return _models(meter, "graph", _scaled(_OPS, arguments), [0, 0])


def exemptions(meter: Meter, arguments: argparse.Namespace) -> Iterator[Finding]:
    """The graph grows with them, since matching every op to every entry is quadratic only then."""
    return _models(meter, "graph and exemptions", _scaled(_OPS, arguments), _scaled(_EXEMPTIONS, arguments))


def trace(meter: Meter, arguments: argparse.Namespace) -> Iterator[Finding]:
    paths = [write_trace(meter.scratch / f"{size}.json", size) for size in _scaled(_TRACE_BYTES, arguments)]
    sizes = [path.stat().st_size for path in paths]
    commands = {
        f"check, {size / MB:,.0f} MB trace": ours("check", path)
        for path, size in zip(paths, sizes, strict=True)
    }
    return _growth(meter, "trace", commands, sizes[1] / sizes[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies both sizes; 0.1 is a quick trial")
    return run_cases(parser, {"graph": graph, "exemptions": exemptions, "trace": trace})


if __name__ == "__main__":
    raise SystemExit(main())
