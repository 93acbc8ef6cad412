"""`baseline` and `prune`."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tensorcore_audit.cli.options import AuditFlags, audit_options, inputs_argument, parsed_by
from tensorcore_audit.cli.output import show, write
from tensorcore_audit.model.codes import Code

if TYPE_CHECKING:
    from tensorcore_audit.policy.edit import PolicyEditor
    from tensorcore_audit.policy.entries import Policy

_dry_run_option = click.option("--dry-run", is_flag=True, help="Print the change without making it.")


def _future_date(text: str) -> date:
    from tensorcore_audit.policy.parse import parse_date

    if parse_date(text) < date.today():
        raise ValueError(f"{text} has passed")
    return parse_date(text)


def writable_policy(given: Path | None) -> "tuple[Policy, Path]":
    """The policy and its path. The file need not exist yet."""
    from tensorcore_audit.policy.entries import Policy
    from tensorcore_audit.policy.parse import FILE_NAME, find_policy, load_policy

    path = given or find_policy() or Path(FILE_NAME)
    return (load_policy(path) if path.exists() else Policy(path)), path


def _finish(editor: "PolicyEditor", verb: str, count: int, *, dry_run: bool) -> None:
    from difflib import unified_diff

    from tensorcore_audit.model.problems import counted
    from tensorcore_audit.render.text import printable

    if not dry_run:
        editor.save()
    lines = unified_diff(editor.original.split("\n"), editor.text().split("\n"), n=0, lineterm="")
    changed = [line for line in list(lines)[2:] if not line.startswith("@@")]
    done = (
        f"{'would have ' if dry_run else ''}{verb} {counted(count, 'exemption')}"
        if count
        else "nothing to change"
    )
    write(printable("\n".join([*changed, f"{editor.path}: {done}\n"]), keep="\n\t"))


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
    from tensorcore_audit.policy.baseline import baseline_entries
    from tensorcore_audit.policy.edit import PolicyEditor

    policy, path = writable_policy(audit.exemptions)
    run = audit.run(inputs, policy)
    editor, entries = PolicyEditor(path), baseline_entries(run.ops, path.parent, expires, audit.code.target)
    for entry in entries:
        editor.add(entry)
    _finish(editor, "added", len(entries), dry_run=dry_run)
    if remaining := [problem for problem in run.problems if problem.severity != "advice"]:
        show(lambda page: page.problems(remaining))
    return int(any(problem.severity == "error" for problem in remaining))


@click.command()
@inputs_argument
@audit_options
@_dry_run_option
def prune(inputs: tuple[Path, ...], dry_run: bool, audit: AuditFlags) -> None:
    """Drop the exemptions that clear nothing.

    An entry whose `inputs` or `targets` put it outside this run stays.
    """
    from tensorcore_audit.model.problems import refusal
    from tensorcore_audit.policy.edit import PolicyEditor
    from tensorcore_audit.render.text import printable

    run = audit.run(inputs)
    if not run.policy.path:
        raise refusal(Code.UNREADABLE, "no exemptions.toml was found; name one with --exemptions")
    editor, removed = PolicyEditor(run.policy.path), 0
    for entry in run.unused:
        if other := entry.selectors.other_input(run.graphs):
            write(printable(f"{editor.path}:{entry.line}: kept, since it also covers {other}") + "\n")
        else:
            editor.remove(entry.position)
            removed += 1
    _finish(editor, "removed", removed, dry_run=dry_run)
