"""`baseline` and `prune`."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tensorcore_audit.cli.options import AuditFlags, audit_options, inputs_argument, parsed_by
from tensorcore_audit.cli.output import say, show

if TYPE_CHECKING:
    from tensorcore_audit.policy.edit import PolicyEditor

_dry_run_option = click.option("--dry-run", is_flag=True, help="Print the change without making it.")


def _future_date(text: str) -> date:
    from tensorcore_audit.policy.parse import parse_date

    if parse_date(text) < date.today():
        raise ValueError(f"{text} has passed")
    return parse_date(text)


def _finish(editor: "PolicyEditor", done: list[str], *, dry_run: bool) -> None:
    if not dry_run:
        editor.save()
    summary = f"{'would have ' if dry_run else ''}{' and '.join(done)}" if done else "nothing to change"
    say("\n".join([*editor.changed_lines(), f"{editor.path}: {summary}"]))


def _exemptions(verb: str, count: int) -> list[str]:
    from tensorcore_audit.model.problems import counted

    return [f"{verb} {counted(count, 'exemption')}"] if count else []


@click.command()
@inputs_argument
@audit_options
@click.option(
    "--expires",
    callback=parsed_by(_future_date),
    metavar="YYYY-MM-DD",
    help="When the new backlog entries expire.",
)
@_dry_run_option
def baseline(inputs: tuple[Path, ...], expires: date | None, dry_run: bool, audit: AuditFlags) -> int:
    """Add exemptions for today's violations.

    Exits 1 if the gate would still fail, for a reason that no exemption clears.
    """
    from tensorcore_audit.pipeline.records import build_report
    from tensorcore_audit.policy.baseline import baseline_entries
    from tensorcore_audit.policy.edit import PolicyEditor
    from tensorcore_audit.policy.parse import policy_to_edit
    from tensorcore_audit.render.gate import render_gate

    run = audit.run(inputs, policy_to_edit(audit.exemptions))
    editor = PolicyEditor(run.policy)
    entries = baseline_entries(run.ops, run.policy.folder, expires, audit.code.target)
    for entry in entries:
        editor.add(entry)
    after = run.under(editor.edited()) if entries else run
    _finish(editor, _exemptions("added", len(entries)), dry_run=dry_run)
    if not after.passed:
        show(lambda page: render_gate(page, build_report(after)))
    elif warnings := [problem for problem in after.problems if problem.severity != "advice"]:
        show(lambda page: page.problems(warnings))
    return 0 if after.passed else 1


@click.command()
@inputs_argument
@audit_options
@click.option("--tighten", is_flag=True, help="Also lower max_count and max_flops to today's use.")
@_dry_run_option
def prune(inputs: tuple[Path, ...], tighten: bool, dry_run: bool, audit: AuditFlags) -> None:
    """Drop the exemptions that clear nothing.

    An entry whose `inputs` or `targets` put it outside this run stays.
    """
    from tensorcore_audit.model.codes import Code
    from tensorcore_audit.model.problems import refusal
    from tensorcore_audit.pipeline.pruning import plan_pruning
    from tensorcore_audit.policy.edit import PolicyEditor

    run = audit.run(inputs)
    if not run.policy.path:
        raise refusal(Code.UNREADABLE, "no exemptions.toml was found; name one with --exemptions")
    editor, pruning = PolicyEditor(run.policy), plan_pruning(run, tighten=tighten)
    for entry, other in pruning.kept:
        say(f"{editor.path}:{entry.line}: kept, since it also covers {other}")
    for entry in pruning.removed:
        editor.remove(entry.position)
    for entry, caps in pruning.tightened:
        editor.rewrite(entry.position, caps)
    done = [*_exemptions("removed", len(pruning.removed)), *_exemptions("tightened", len(pruning.tightened))]
    _finish(editor, done, dry_run=dry_run)
