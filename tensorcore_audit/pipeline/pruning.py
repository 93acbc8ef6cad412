"""What `prune` changes."""

from pathlib import Path
from typing import NamedTuple

from tensorcore_audit.pipeline.run import AuditRun
from tensorcore_audit.policy.cover import Use
from tensorcore_audit.policy.entries import Exemption
from tensorcore_audit.policy.scopes import unaudited_inputs
from tensorcore_audit.readers.folders import is_named_like_input


class Pruning(NamedTuple):
    removed: list[Exemption]
    tightened: list[tuple[Exemption, dict[str, float]]]  # with its new caps
    kept: list[tuple[Exemption, Path]]  # with a file that was not audited, and may need it as it is


def _lower_caps(entry: Exemption, use: Use) -> dict[str, float]:
    caps = {"max_count": (entry.max_count, use.calls), "max_flops": (entry.max_flops, use.flops)}
    return {key: used for key, (cap, used) in caps.items() if cap and used and used < cap}


def _loose_entries(run: AuditRun) -> list[Exemption]:
    """What a refuted or outgrown entry would need is not known, nor what one needs in another run."""
    refuted = {match.exemption.position for op in run.ops for match in op.matches if match.refutation}
    outgrown = {entry.position for op in run.ops if op.uncovered for entry in op.exhausted}
    capped = (run.policy.exemptions[position] for position in sorted(run.use.keys() - refuted - outgrown))
    within = (each for each in capped if run.scopes.hold_all_of(each.selectors))
    return [
        each
        for each in within
        if not run.use[each.position].calls or _lower_caps(each, run.use[each.position])
    ]


def plan_pruning(run: AuditRun, *, tighten: bool) -> Pruning:
    entries = [*run.unused, *(_loose_entries(run) if tighten else ())]
    others, pruning = (
        unaudited_inputs(entries, run.policy, run.graphs, is_named_like_input),
        Pruning([], [], []),
    )
    for entry in entries:
        use = run.use.get(entry.position)
        if entry.position in others:
            pruning.kept.append((entry, others[entry.position]))
        elif use and use.calls:
            pruning.tightened.append((entry, _lower_caps(entry, use)))
        else:
            pruning.removed.append(entry)
    return pruning
