"""`explain`, `diff` and `schema`."""

import re
from pathlib import Path

import click

from tensorcore_audit.cli.options import (
    PATH,
    AuditFlags,
    all_option,
    audit_options,
    output_options,
    parsed_by,
)
from tensorcore_audit.cli.output import Output, write


@click.command()
@click.argument("source", type=PATH, metavar="INPUT")
@click.argument("site")
@audit_options
@output_options()
@all_option
def explain(source: Path, site: str, audit: AuditFlags, output: Output, everything: bool) -> None:
    """Show one op in full: evidence, cause, remedy and nearby exemptions."""
    from tensorcore_audit.pipeline import explain as explainer
    from tensorcore_audit.pipeline.records import build_report
    from tensorcore_audit.render.explanation import render_explanations
    from tensorcore_audit.render.text import to_json

    run = audit.run([source])
    output.guard(run.files())
    report = build_report(run)
    found = explainer.explain(run, report, site)
    formats = {"json": lambda: to_json({"schema": 1, "explanations": found})}
    output.emit(
        lambda page: render_explanations(page, report, found, everything),
        formats,
    )


def _percent(text: str) -> float:
    if not re.fullmatch(r"\d{1,9}(\.\d*)?|\.\d+", number := text.strip().removesuffix("%").strip()):
        raise ValueError(f'"{text}" is not a percentage, such as 5')
    return float(number)


@click.command()
@click.argument("old", type=PATH)
@click.argument("new", type=PATH)
@click.option(
    "--max-slowdown",
    callback=parsed_by(_percent),
    metavar="PCT",
    help="Also fail if matrix time grew by more.",
)
@audit_options
@output_options("markdown")
@all_option
def diff(
    old: Path, new: Path, max_slowdown: float | None, audit: AuditFlags, output: Output, everything: bool
) -> int:
    """Show what moved between two inputs or saved JSON reports.

    Exits 1 if work left tensor cores, or slowed down by more than --max-slowdown.
    """
    from tensorcore_audit.model.report import Report
    from tensorcore_audit.pipeline.diffing.compare import compare
    from tensorcore_audit.pipeline.diffing.saved import read_saved_report
    from tensorcore_audit.pipeline.records import build_report
    from tensorcore_audit.render.difference import render_difference
    from tensorcore_audit.render.markdown import difference_to_markdown
    from tensorcore_audit.render.text import to_json

    def audited(path: Path) -> Report:
        run = audit.run([path])
        output.guard(run.files())
        return build_report(run)

    output.guard([old, new])
    before, after = (read_saved_report(path) or audited(path) for path in (old, new))
    found = compare(before, after, max_slowdown)
    formats = {"json": lambda: to_json(found), "markdown": lambda: difference_to_markdown(found)}
    output.emit(
        lambda page: render_difference(page, found, everything),
        formats,
    )
    return 0 if found.passed else 1


@click.command()
@click.argument("name", type=click.Choice(("plan", "exemptions", "report", "evidence")))
def schema(name: str) -> None:
    """Print the JSON Schema of one of our file formats."""
    import msgspec

    from tensorcore_audit.model.report import Report
    from tensorcore_audit.policy.evidence import Evidence
    from tensorcore_audit.policy.parse import PolicyFile
    from tensorcore_audit.readers.plan.keys import PlanFile
    from tensorcore_audit.render.text import to_json

    root = {"plan": PlanFile, "exemptions": PolicyFile, "report": Report, "evidence": Evidence}[name]
    write(
        to_json({"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(root)}),
        encoding="utf-8",
    )
