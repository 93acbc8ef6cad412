"""`record()`, the Python API for code that runs."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from msgspec import structs

from tensorcore_audit.api import Audit, StrPath, audit
from tensorcore_audit.files.values import parse_choice
from tensorcore_audit.files.writing import write_atomically
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.dtypes import parse_autocast
from tensorcore_audit.model.graph import Graph
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.model.targets import parse_target
from tensorcore_audit.pipeline.custom_ops import with_custom_ops
from tensorcore_audit.policy.entries import LIKENESSES, CustomOp
from tensorcore_audit.readers.plan.writer import plan_text

Declared = Mapping[str, str | Callable[..., object]]


def _check_names(declare: Declared) -> None:
    for op, like in declare.items():
        if not isinstance(op, str) or "::" not in op or (callable(like) and "*" in op):
            raise ValueError(f'declare: name the op as a text such as "mylib::op", not {op!r}')


class Recording:
    """The ops of one `with record():` block."""

    def __init__(
        self, target: str | None, autocast: object, declare: Declared, mode: str | None, name: str
    ) -> None:
        try:
            _check_names(declare)
            self._target = None if target is None else parse_target(str(target))
            self._autocast = None if autocast is None else parse_autocast(str(autocast))
            self._customs = [
                CustomOp((op,), parse_choice("likeness", str(like), LIKENESSES))
                for op, like in declare.items()
                if not callable(like)
            ]
            if not name.replace("-", "_").replace(".", "_").isidentifier():
                raise ValueError("name takes letters, digits, dots, dashes and underscores")
        except ValueError as error:
            raise refusal(Code.BAD_VALUE, str(error)) from error
        self._references = {op: like for op, like in declare.items() if callable(like)}
        self._mode, self._name = mode, name
        self._graph: Graph | None = None
        self._open = ExitStack()

    def __enter__(self) -> Self:
        if not find_spec("torch"):
            raise refusal(Code.MISSING_TOOL, "record() needs PyTorch: pip install torch")
        if self._graph:
            raise refusal(Code.BAD_INPUT, "this recording is finished; call record() again")
        from tensorcore_audit.readers.torch.recorder.running import recording

        self._open.enter_context(
            recording(self._name, self._autocast, self._mode, self._references, self._keep)
        )
        return self

    def __exit__(self, *error: Any) -> None:
        self._open.__exit__(*error)

    def _keep(self, graph: Graph) -> None:
        self._graph = with_custom_ops(structs.replace(graph, target=self._target), self._customs)

    def _finished(self) -> Graph:
        if not self._graph:
            raise refusal(Code.BAD_INPUT, "the record() block has not run to its end")
        if all(op.kind == "memory" for op in self._graph.ops):
            message = "no matrix op ran in the record() block, on its thread, so there is nothing to audit"
            raise refusal(Code.NO_OPS, message, self._graph.input)
        return self._graph

    def audit(self, **options: Any) -> Audit:
        """Takes the options of `tensorcore_audit.audit`."""
        if options.get("autocast") is not None:
            raise refusal(Code.BAD_VALUE, "pass autocast to record(), which follows the regions as they run")
        return audit(self._finished(), **options)

    def save(self, path: StrPath) -> None:
        """Writes a plan: TOML if the name ends in .toml, else JSON."""
        is_toml = Path(path).suffix.lower() == ".toml"
        write_atomically(Path(path), plan_text(self._finished(), as_toml=is_toml))


def record(
    target: str | None = None,
    *,
    autocast: object = None,
    declare: Declared | None = None,
    mode: str | None = None,
    name: str = "recording",
) -> Recording:
    """Record every PyTorch op that runs in a `with` block, forward and backward.

    `autocast` stands for a CUDA autocast region around the forward pass. `declare` gives the work of custom
    ops. `mode` labels the block's ops, and `name` is how a policy's `inputs` know it: `<name>`.
    """
    return Recording(target, autocast, declare or {}, mode, name)
