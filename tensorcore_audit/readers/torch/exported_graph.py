"""Walks the nodes of an exported graph, and gives its ops."""

import re
from collections import Counter
from typing import Any, NamedTuple

from msgspec import structs

from tensorcore_audit.model import limits
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.dtypes import AUTOCAST_INPUTS, HALF_PRECISION, Dtype
from tensorcore_audit.model.expressions import evaluate
from tensorcore_audit.model.graph import Op, Operand
from tensorcore_audit.model.problems import Problem, refusal
from tensorcore_audit.model.sizes import Size
from tensorcore_audit.readers.aten import devices, lineage
from tensorcore_audit.readers.aten import ops as aten
from tensorcore_audit.readers.aten.lineage import PLAIN, Lineage
from tensorcore_audit.readers.common.operands import Tensor
from tensorcore_audit.readers.common.stack_traces import user_location
from tensorcore_audit.readers.torch import exported_format as saved

_NOT_FINITE = ("Infinity", "-Infinity", "NaN")
_STRIDED = 7  # among the schema's layouts
_DTYPES = {dtype.facts.torch_code: dtype for dtype in Dtype if dtype.facts.torch_code}
_CONTAINERS = frozenset(
    f"higher_order::{name}"
    for name in (
        *("wrap_with_autocast", "wrap_with_set_grad_enabled", "cond", "while_loop", "map_impl", "scan"),
        *("invoke_subgraph", "hints_wrapper", "wrap", "tag_activation_checkpoint", "strict_mode"),
    )
)
SYMBOL = re.compile(r"Symbol\('(\w+)'")


class Scope(NamedTuple):
    lineage: dict[str, Lineage]
    autocast: Dtype | None
    module: str = ""
    depth: int = 0
    in_region: bool = False


def _op_name(target: str) -> str | None:
    """None for arithmetic on sizes."""
    if not target.startswith("torch.ops."):
        return None if target.startswith(("_operator.", "math.", "torch.sym_")) else target
    return "::".join(target.split(".")[2:4])


def _innermost_module(stack: str) -> tuple[str, str]:
    """Its path and its type. The stack is `key,path,type` for each module, joined by semicolons."""
    _, path, module_type, *_ = [*stack.rpartition(";")[2].split(","), "", ""]
    return path, module_type


def hint_of(expression: saved.Expression) -> Size:
    hint = (expression.hint or {}).get("as_int")
    return hint if isinstance(hint, int) else None


class Walker:
    def __init__(
        self, label: str, hints: dict[str, int], overrides: dict[str, int], autocast: Dtype | None
    ) -> None:
        self.label, self.sizes, self.overrides, self.autocast = label, hints | overrides, overrides, autocast
        self.ops: list[Op] = []
        self.problems: list[Problem] = []
        self.sites = Counter[str]()
        self.on_cpu: set[int] = set()  # positions in `ops`
        self.uses_gpu = False
        self._dataless: set[tuple[int, str]] = set()  # tensors made from sizes alone
        self._described: dict[tuple[int, str], Tensor] = {}

    def size(self, size: saved.Size) -> Size:
        if not size.as_expr:
            return size.as_int
        if not self.overrides.keys() & SYMBOL.findall(size.as_expr.expr_str):
            return hint_of(size.as_expr)
        try:
            return max(evaluate(size.as_expr.expr_str, self.sizes), 0)
        except ValueError:
            return None

    def tensor(self, name: str, graph: saved.Graph, scope: Scope) -> Tensor:
        if (id(graph), name) not in self._described:
            self._described[id(graph), name] = self.describe(graph.tensor_values.get(name))
        tensor = self._described[id(graph), name]
        return scope.lineage[name].marked(tensor) if name in scope.lineage else tensor

    def describe(self, meta: saved.TensorMeta | None) -> Tensor:
        if not meta:
            return Tensor()
        dims, strides = tuple(map(self.size, meta.sizes)), tuple(map(self.size, meta.strides))
        is_sparse = meta.layout not in (None, _STRIDED)
        return Tensor(dims, _DTYPES.get(meta.dtype), strides=strides or None, is_sparse=is_sparse)

    def value(self, argument: saved.Argument, graph: saved.Graph, scope: Scope) -> Any:
        if tensors := [self.tensor(name, graph, scope) for name in argument.tensor_names]:
            return tensors[0] if argument.as_tensor else tensors
        if argument.as_float is not None:
            return float(argument.as_float) if argument.as_float in _NOT_FINITE else argument.as_float
        plain = (argument.as_int, argument.as_ints, argument.as_bool, argument.as_string)
        return next((each for each in plain if each is not None), None)

    def walk(self, graph: saved.Graph, scope: Scope) -> None:
        if scope.depth > limits.NESTING:
            raise refusal(Code.LIMIT_EXCEEDED, f"subgraphs nest over {limits.NESTING} deep", self.label)
        for node in graph.nodes:
            name = _op_name(node.target)
            module, module_type = _innermost_module(node.metadata.nn_module_stack)
            here = scope._replace(module=module or scope.module)
            operands = node.operand_names
            self.follow(node, name or "", operands, graph, scope)
            for subgraph in filter(None, (given.arg.as_graph for given in node.inputs)):
                self.walk(subgraph.graph, self.inner_scope(node, subgraph.graph, operands, here))
            if name and name not in _CONTAINERS:
                first = len(self.ops)
                self.record(node, name, graph, here, is_layer=module_type.startswith("torch.nn."))
                self.note_device(operands, graph, first)

    def follow(
        self, node: saved.Node, name: str, operands: list[str], graph: saved.Graph, scope: Scope
    ) -> None:
        if all((id(graph), each) in self._dataless for each in operands):
            self._dataless.update((id(graph), each) for each in node.result_names)
        sources = [scope.lineage.get(each, PLAIN) for each in operands]
        if name not in lineage.STARTS and not any(map(any, sources)):
            return
        tensors = [self.tensor(each, graph, scope) for each in operands]
        for result in node.result_names:
            scope.lineage[result] = lineage.derive(name, tensors, sources, self.tensor(result, graph, scope))

    def note_device(self, operands: list[str], graph: saved.Graph, first: int) -> None:
        metas = (graph.tensor_values.get(each) for each in operands)
        types = {meta.device.type for meta in metas if meta and meta.device}
        self.uses_gpu |= any(devices.shows_gpu(each, self.ops[first]) for each in types)
        if types == {"cpu"}:
            self.on_cpu.update(range(first, len(self.ops)))

    def inner_scope(self, node: saved.Node, graph: saved.Graph, operands: list[str], scope: Scope) -> Scope:
        parameters = [name for each in graph.inputs for name in each.tensor_names]
        passed = zip(reversed(parameters), reversed(operands), strict=False)
        inner = scope._replace(
            lineage={name: scope.lineage.get(operand, PLAIN) for name, operand in passed},
            depth=scope.depth + 1,
        )
        if not node.target.endswith("wrap_with_autocast") or len(node.inputs) < 3:
            return inner
        return inner._replace(autocast=self.region_dtype(node, scope), in_region=True)

    def region_dtype(self, node: saved.Node, scope: Scope) -> Dtype | None:
        """What an autocast region casts to; None where it is disabled."""
        device, scalar_type, enabled = (each.arg for each in node.inputs[:3])
        dtype = _DTYPES.get(scalar_type.as_scalar_type or 0)
        # Nobody names f32 to disable a region. Without a GPU, PyTorch disables it.
        if enabled.as_bool or dtype is Dtype.F32:
            return dtype
        # Exported without a GPU, a CUDA region is saved as disabled. It then looks like one that the
        # model disabled itself, except that those are nested or keep CUDA's default of f16.
        if device.as_string != "cuda" or scope.in_region:
            return None
        if dtype is self.autocast is Dtype.F16:
            message = (
                "a disabled CUDA autocast region is taken as enabled; if the model disables it, "
                "export on a GPU"
            )
            self.problems.append(Problem.of(Code.AUTOCAST_AMBIGUOUS, message, self.label))
        elif dtype is Dtype.BF16 and not self.autocast:
            message = (
                "a CUDA autocast region is saved as disabled when exported without a GPU; "
                "pass --autocast bf16"
            )
            problem = Problem.of(Code.AUTOCAST_AMBIGUOUS, message, self.label)
            self.problems.append(structs.replace(problem, severity="advice"))
        return dtype if dtype is self.autocast else None

    def located(self, op: Op, module: str, *, is_whole_layer: bool) -> Op:
        """Calls at one place are numbered in their order."""
        is_layer = bool(module) and is_whole_layer
        stem = aten.site_of(module, op.name or "", is_whole_layer=is_layer)
        self.sites[stem] += 1
        if self.sites[stem] == 1:
            return structs.replace(op, site=stem, stem=None if is_layer else stem)
        return structs.replace(op, site=f"{stem}#{self.sites[stem]}", stem=stem)

    def finished_ops(self) -> tuple[Op, ...]:
        """A layer's first call has no fixed name either, if the layer is called again."""
        on_host = self.on_cpu if self.uses_gpu else set()
        ops = (devices.on_host(op) if at in on_host else op for at, op in enumerate(self.ops))
        return tuple(
            op if op.stem or self.sites[op.site] < 2 else structs.replace(op, stem=op.site) for op in ops
        )

    def tensors(self, node: saved.Node, graph: saved.Graph, scope: Scope) -> list[Tensor]:
        return [self.tensor(each, graph, scope) for each in node.operand_names]

    def summed_product(self, node: saved.Node, name: str, graph: saved.Graph, scope: Scope) -> Op | None:
        if name not in lineage.SUMS or not node.operand_names:
            return None
        axes = next((self.value(each.arg, graph, scope) for each in node.inputs if each.name == "dim"), None)
        sources = [scope.lineage.get(each, PLAIN) for each in node.operand_names]
        return lineage.summed_product(name, self.tensors(node, graph, scope), sources, axes)

    def unlisted(self, node: saved.Node, name: str, graph: saved.Graph, scope: Scope) -> Op:
        """An op that has no row: memory work, or unknown."""
        kind = aten.kind_of(name)
        tensors = self.tensors(node, graph, scope) if kind == "unknown" else []
        return Op("", name, kind, operands=tuple(Operand(each.dims, each.dtype) for each in tensors))

    def has_placeholder_mask(self, node: saved.Node, graph: saved.Graph, scope: Scope) -> bool:
        """Under export, transformers makes a mask that hides no key, where the running model passes none."""
        given = (each.arg.as_tensor for each in node.inputs if each.name == "attn_mask")
        named = next(filter(None, given), None)
        if not named or (id(graph), named.name) not in self._dataless:
            return False
        mask = self.tensor(named.name, graph, scope)
        return mask.dtype is Dtype.BOOL and (mask.strides or ())[-1:] == (0,)

    def record(
        self, node: saved.Node, name: str, graph: saved.Graph, scope: Scope, *, is_layer: bool
    ) -> None:
        known, summed = aten.find_contraction(name), self.summed_product(node, name, graph, scope)
        if summed or not known:
            op = summed or self.unlisted(node, name, graph, scope)
            if op.kind != "memory":
                op = structs.replace(op, location=user_location(node.metadata.stack_trace))
            self.ops.append(self.located(op, scope.module, is_whole_layer=False))
            return
        arguments = {each.name: self.value(each.arg, graph, scope) for each in node.inputs}
        if self.has_placeholder_mask(node, graph, scope):
            arguments["attn_mask"] = arguments["attn_mask"]._replace(strides=None)
        out = self.value(node.outputs[0], graph, scope) if node.outputs else None
        autocast = scope.autocast if aten.is_autocast(name) and not node.target.endswith(".out") else None
        location = user_location(node.metadata.stack_trace)
        for op in aten.build_ops("", name, known, aten.bind_named(known, arguments, out)):
            dtype = autocast if autocast and op.dtype in AUTOCAST_INPUTS else op.dtype
            is_widened = op.is_widened or (dtype is Dtype.F32 and op.dtype in HALF_PRECISION)
            op = structs.replace(op, dtype=dtype, location=location, is_widened=is_widened)
            self.ops.append(self.located(op, scope.module, is_whole_layer=is_layer))
