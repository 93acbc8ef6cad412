"""Names for results that no two share, since CI services show only one of those that do."""

from collections import Counter
from collections.abc import Sequence

from tensorcore_audit.model.problems import Problem
from tensorcore_audit.model.report import OpRecord
from tensorcore_audit.render.text import dtype_text, shape_text

_LONGEST_SUBJECT = 80


def op_detail(op: OpRecord) -> str:
    """What tells the ops of one site apart. No time and no verdict, which change from run to run."""
    dims = (f"{name}={size}" for name, size in (op.dims or {}).items())
    return " ".join(filter(None, (op.op, dtype_text(op), shape_text(op), *dims)))


def problem_detail(problem: Problem) -> str:
    return problem.message.partition(": ")[0][:_LONGEST_SUBJECT]


def distinct(results: Sequence[tuple[str, str]]) -> list[str]:
    """From a name and a detail for each. A shared name gets its detail and, failing that, a number."""
    uses, last = Counter(name for name, _ in results), Counter[str]()
    found: dict[str, None] = {}
    for name, detail in results:
        unique = wanted = f"{name} [{detail}]" if uses[name] > 1 and detail else name
        while unique in found:
            last[wanted] += 1
            unique = f"{wanted} ({last[wanted] + 1})"
        found[unique] = None
    return list(found)
