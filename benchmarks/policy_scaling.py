"""Checks that time grows no faster than the inputs, exemptions, requirements and declarations do."""

import argparse
import string
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.cases import run_cases
from benchmarks.process import Command, Meter, ours
from benchmarks.table import Finding, judged

_GROWTH = 10
Case = Callable[[Meter, Path, int], Command]


def _word(number: int) -> str:
    """Letters, since `baseline` would fold sites that differ only in digits."""
    return "".join(string.ascii_lowercase[number // 26**place % 26] for place in range(4))


def _op(site: str, dtype: str = "f32", rows: object = 128, n: int = 4096) -> str:
    return f'[[op]]\nsite = "{site}"\nop = "linear"\ndtype = "{dtype}"\nrows = {rows}\nn = {n}\nk = 4096\n'


def _exempt(selectors: str) -> str:
    return f'[[exempt]]\nkind = "backlog"\nreason = "Later."\n{selectors}\n'


def _plan(path: Path, ops: Iterable[str]) -> Path:
    path.parent.mkdir(exist_ok=True)
    path.write_text('target = "H100"\n' + "".join(ops), encoding="utf-8")
    return path


def _policy(folder: Path, entries: Iterable[str] = ()) -> tuple[str, Path]:
    path = folder / "exemptions.toml"
    path.write_text("\n".join(["version = 1\n", *entries]), encoding="utf-8")
    return "--exemptions", path


def inputs(meter: Meter, folder: Path, size: int) -> Command:
    """Each plan has its own entry, which `baseline` wrote."""
    for index in range(size):
        _plan(folder / "plans" / f"p{index}.toml", [_op(_word(index))])
    policy = _policy(folder)
    meter.once(ours("baseline", folder / "plans", *policy))
    return ours("check", folder / "plans", *policy)._replace(exit_codes=(0,))


def shapes(meter: Meter, folder: Path, size: int) -> Command:
    plan = _plan(folder / "p.toml", (_op(f"l.{index}", n=8 + index) for index in range(size)))
    entries = (_exempt(f'shapes = "*x{8 + index}x4096"') for index in range(size))
    return ours("check", plan, *_policy(folder, entries))


def requirements(meter: Meter, folder: Path, size: int) -> Command:
    plan = _plan(folder / "p.toml", (_op(f"l.{index}", "f16") for index in range(size)))
    return ours(
        "check", plan, *_policy(folder, (f'[[require]]\nsites = "l.{index}"\n' for index in range(size)))
    )


def baseline(meter: Meter, folder: Path, size: int) -> Command:
    """Each op has its own range of rows, and so its own entry."""
    plan = _plan(folder / "p.toml", (_op(_word(index), rows=[2, 3 + index]) for index in range(size)))
    return ours("baseline", plan, "--dry-run", *_policy(folder))


def prune(meter: Meter, folder: Path, size: int) -> Command:
    entries = (_exempt(f'sites = "l.{index}"') for index in range(size))
    return ours("prune", _plan(folder / "p.toml", [_op("a", "f16")]), "--dry-run", *_policy(folder, entries))


def declarations(meter: Meter, folder: Path, size: int) -> Command:
    names, summary = [f"k_{_word(index)}" for index in range(size)], folder / "k.csv"
    summary.write_text(
        "Total Time (ns),Instances,Name\n" + "".join(f"1,1,{name}\n" for name in names), "utf-8"
    )
    entries = (f'[[kernel]]\nmatch = "{name}"\nunit = "memory"\nreason = "A copy."\n' for name in names)
    return ours("check", summary, *_policy(folder, entries))


def rows(meter: Meter, folder: Path, size: int) -> Command:
    """Each entry clears one row of the same range."""
    plan = _plan(folder / "p.toml", [_op("a", rows=[1, 1 << 40])])
    entries = (_exempt(f'sites = "a"\nrows = {2 * index + 1}') for index in range(size))
    return ours("check", plan, *_policy(folder, entries))


def _growth(case: Case, usual: int, meter: Meter, arguments: argparse.Namespace) -> Iterator[Finding]:
    commands = {}
    for size in (usual * arguments.scale, usual * arguments.scale * _GROWTH):
        folder = meter.scratch / f"{case.__name__}{size}"
        folder.mkdir()
        commands[f"{case.__name__}, {size:,}"] = case(meter, folder, size)
    small, large = meter.compare(commands)
    ratio = large.wall / small.wall
    yield judged(f"{case.__name__}: time", f"{ratio:.1f}×", f"< {_GROWTH}×", ratio < _GROWTH)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1, help="multiplies both sizes")
    usual = {
        inputs: 100,
        shapes: 500,
        requirements: 500,
        baseline: 100,
        prune: 500,
        declarations: 500,
        rows: 500,
    }
    return run_cases(parser, {case.__name__: partial(_growth, case, size) for case, size in usual.items()})


if __name__ == "__main__":
    raise SystemExit(main())
