"""The GPU of a recording."""

from collections.abc import Iterable

from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.problems import Problem
from tensorcore_audit.model.targets import Target


def weakest(targets: Iterable[Target], label: str) -> tuple[Target | None, tuple[Problem, ...]]:
    """The one target that a recording is judged on."""
    distinct = sorted(set(targets), key=lambda target: (target.tensor_cores, target.sm, str(target)))
    if len(distinct) < 2:
        return next(iter(distinct), None), ()
    message = f"kernels ran on {' and '.join(map(str, distinct))}; all are judged as if on the first"
    return distinct[0], (Problem.of(Code.MIXED_DEVICES, message, label),)
