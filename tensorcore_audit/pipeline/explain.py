"""Everything that is known about one op."""

import difflib
from collections.abc import Callable
from typing import NamedTuple

from tensorcore_audit.model import globs
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.graph import Op
from tensorcore_audit.model.placed import PlacedOp
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.model.symbols import short_name
from tensorcore_audit.model.views import ExplainedEntry, ExplainedKernel, Explanation
from tensorcore_audit.pipeline.records import op_record
from tensorcore_audit.pipeline.run import AuditRun
from tensorcore_audit.pipeline.source_advice import SourceAdvisor
from tensorcore_audit.policy.entries import Exemption
from tensorcore_audit.policy.judge import JudgedOp
from tensorcore_audit.policy.selectors import shape_name

_MOST_NEARBY = 8


class _Nearness(NamedTuple):
    misses: int
    entry: ExplainedEntry


def _value(selector: str, placed: PlacedOp) -> object:
    op = placed.op
    return {
        "inputs": placed.graph.input,
        "targets": placed.graph.target,
        "sites": op.site,
        "ops": " or ".join(dict.fromkeys(filter(None, (op.kind, op.name)))),
        "kernels": ", ".join(short_name(kernel.name) for kernel in placed.offending_kernels),
        "dtypes": op.dtype,
        "weights": op.weights or op.dtype,
        "modes": op.mode,
        "rows": op.rows,
        "shapes": shape_name(op),
    }[selector]


def _why_not(entry: Exemption, judged: JudgedOp) -> _Nearness:
    placed, selectors = judged.placed, entry.selectors
    answers = selectors.scope(placed.graph) | selectors.answers(placed)
    reasons = [
        f"{key} = {list(getattr(selectors, key))}, but "
        + ("this op's value is not known" if answer is None else f"this op has {_value(key, placed)}")
        for key, answer in answers.items()
        if not answer
    ]
    causes = [route.placement.cause or "" for route in judged.violations]
    if (
        selectors.causes
        and causes
        and not any(globs.matches(one, each) for one in selectors.causes for each in causes)
    ):
        reasons.append(f"causes = {list(selectors.causes)}, but this op has {causes[0]}")
    misses = len(reasons)
    for match in (match for match in judged.matches if match.exemption is entry):
        rows = f" over rows {match.route.rows}" if match.route.rows and placed.op.row_range else ""
        cap = f", for up to {entry.max_count} calls in all" if entry.max_count else ""
        refuted = match.refutation
        reasons.append(
            f"matches, but {refuted.code}: {refuted.message}" if refuted else f"applies{rows}{cap}"
        )
    reasons = reasons or ["matches, but the op breaks no requirement there"]
    return _Nearness(misses, ExplainedEntry(entry.kind.value, entry.line, entry.reason, reasons))


def _explain(run: AuditRun, judged: JudgedOp) -> Explanation:
    placed = judged.placed
    nearness = sorted(
        (_why_not(entry, judged) for entry in run.policy.exemptions), key=lambda each: each.misses
    )
    routes = [
        (f"rows {route.rows}: " if len(placed.routes) > 1 else "")
        + " ".join(
            filter(None, (route.placement.unit, route.placement.cause and f"({route.placement.cause})"))
        )
        + "".join(f"; {each}" for each in route.placement.evidence)
        for route in placed.routes
    ]
    kernels = [
        ExplainedKernel(
            each.kernel.name,
            list(each.placement.evidence),
            each.kernel.code.file if each.kernel.code else None,
        )
        for each in placed.kernels
    ]
    nearby = [each.entry for each in nearness if each.misses <= 2][:_MOST_NEARBY]
    return Explanation(op_record(judged, SourceAdvisor()), routes, kernels, nearby)


def explain(run: AuditRun, site: str) -> list[Explanation]:
    """`site` is a site, a pattern, or a part of either a site or a kernel's name."""
    tests: tuple[Callable[[Op], bool], ...] = (
        lambda op: op.site == site,
        lambda op: globs.matches(site, op.site),
        lambda op: site in op.site or any(site in kernel.name for kernel in op.kernels or ()),
    )
    for test in tests:
        if found := [judged for judged in run.ops if test(judged.placed.op)]:
            return [_explain(run, judged) for judged in found]
    close = difflib.get_close_matches(site, {judged.placed.op.site for judged in run.ops}, cutoff=0.4)
    hint = f"; did you mean {' or '.join(close)}?" if close else "; `report --all` lists them"
    raise refusal(Code.UNKNOWN_SITE, f'no op has the site "{site}"{hint}')
