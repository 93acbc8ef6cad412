"""Options that several commands share, and the audit that they describe."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from tensorcore_audit.binaries.compiling.source import Flags
    from tensorcore_audit.model.targets import Target
    from tensorcore_audit.pipeline.run import Run
    from tensorcore_audit.policy.entries import Policy

F = TypeVar("F", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)


def stacked(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def parsed_by(parse: Callable[[Any], Any]) -> Callable[[click.Context, click.Parameter, Any], Any]:
    """A click callback from a parser that raises ValueError."""

    def callback(context: click.Context, parameter: click.Parameter, value: Any) -> Any:
        try:
            return None if value is None else parse(value)
        except ValueError as error:
            raise click.BadParameter(str(error)) from error

    return callback


def _target(text: str) -> "Target":
    from tensorcore_audit.model.targets import parse_target

    return parse_target(text)


def dtype(text: str) -> str:
    from tensorcore_audit.model.dtypes import parse_dtype

    return parse_dtype(text)


def _autocast(text: str) -> str:
    if dtype(text) not in ("f16", "bf16"):
        raise ValueError("autocast takes f16 or bf16")
    return dtype(text)


def _dims(bindings: tuple[str, ...]) -> dict[str, tuple[int, ...]]:
    sizes: dict[str, tuple[int, ...]] = {}
    for binding in bindings:
        name, _, size = (part.strip() for part in binding.rpartition("="))
        if not name or not size.isdecimal() or not 0 < int(size) < 1 << 48:
            raise ValueError(f'"{binding}" is not NAME=N with N a positive number')
        sizes[name] = tuple(dict.fromkeys((*sizes.get(name, ()), int(size))))
    return sizes


inputs_argument = click.argument("inputs", nargs=-1, required=True, type=PATH, metavar="INPUT...")
target_option = click.option(
    "--target", callback=parsed_by(_target), metavar="GPU", help="A GPU (H100) or an architecture (sm_90)."
)
all_option = click.option("--all", "everything", is_flag=True, help="Show every row.")
define_option = click.option(
    "-D", "defines", multiple=True, metavar="NAME[=VALUE]", help="Define a macro for CUDA source."
)


def code_options(function: F) -> F:
    return stacked(
        target_option,
        click.option(
            "-I", "includes", multiple=True, metavar="DIR", help="Add an include folder for CUDA source."
        ),
        define_option,
        click.option("--no-cache", is_flag=True, help="Neither read nor write the cache of scans."),
    )(function)


def audit_options(function: F) -> F:
    return stacked(
        click.option(
            "--exemptions",
            type=PATH,
            metavar="FILE",
            help="The policy. Default: the nearest exemptions.toml.",
        ),
        click.option(
            "--dim",
            "dims",
            multiple=True,
            callback=parsed_by(_dims),
            metavar="NAME=N",
            help="Bind a dimension; repeat for several sizes.",
        ),
        click.option("--tf32/--no-tf32", default=None, help="Override the framework's TF32 default."),
        click.option(
            "--autocast",
            callback=parsed_by(_autocast),
            metavar="DTYPE",
            help="Audit a .pt2 as if under autocast.",
        ),
        click.option(
            "--kernels", multiple=True, type=PATH, help="Binaries in which to look kernels up; repeatable."
        ),
        code_options,
    )(function)


def output_options(*formats: str) -> Callable[[F], F]:
    choices = click.Choice(("table", "json", *formats), case_sensitive=False)
    return stacked(
        click.option(
            "--format", "chosen", type=choices, help="Default: table, or what the name of --output implies."
        ),
        click.option(
            "-o",
            "--output",
            "outputs",
            multiple=True,
            type=PATH,
            metavar="FILE",
            help="Write FILE and print the table; repeatable.",
        ),
    )


def source_flags(given: dict[str, Any]) -> "Flags":
    from tensorcore_audit.binaries.compiling.source import parse_flags

    try:
        return parse_flags(
            [
                *(f"-I{each}" for each in given.get("includes", ())),
                *(f"-D{each}" for each in given["defines"]),
            ],
            Path(),
        )
    except ValueError as error:
        raise click.UsageError(str(error)) from error


def run_inputs(inputs: Sequence[Path], given: dict[str, Any], policy: "Policy | None" = None) -> "Run":
    """`given` holds the values of `audit_options`."""
    from tensorcore_audit.pipeline.run import Options, run_audit
    from tensorcore_audit.policy.parse import load_policy
    from tensorcore_audit.readers.detect import read_inputs
    from tensorcore_audit.readers.options import ReadOptions
    from tensorcore_audit.render.progress import progress_bar

    policy = policy or load_policy(given["exemptions"])
    with progress_bar() as progress:
        read = ReadOptions(
            given["target"],
            given["dims"],
            given["autocast"],
            source_flags(given),
            not given["no_cache"],
            True,
            progress,
        )
        options = Options(read, given["tf32"], given["kernels"], given.get("strict", False))
        return run_audit(read_inputs(inputs, read), policy, options)
