"""What is known about an op that may multiply and accumulate."""

from collections.abc import Callable
from typing import NamedTuple

from tensorcore_audit.model.graph import Op
from tensorcore_audit.model.kinds import Dispatch, Kind
from tensorcore_audit.readers.aten.call import Call
from tensorcore_audit.readers.aten.sizing import Sizing

Choice = Dispatch | Callable[[Call], Dispatch]


class AtenOp(NamedTuple):
    kind: Kind
    names: str  # in the aten namespace, unless they give another
    parameters: str  # in schema order, with `_` for one that is not needed
    size: Sizing
    dispatch: Choice = Dispatch.BY_SHAPE
    narrows: bool = True  # under autocast
    passes: float | None = None  # where its name does not tell how many times it does its work
    # Its name alone does not make it a contraction. A plan must not take it for a plain matmul, and in a
    # recording each of its kernels speaks for itself.
    needs_arguments: bool = False
    annotate: Callable[[Op, Call], Op] | None = None  # adds what else decides its kernel
