"""torch.export archives. Only the JSON graph is read: no torch, no pickle."""

import re
from collections import Counter
from typing import Any, NamedTuple

from tensorcore_audit.files.text import decode_json
from tensorcore_audit.model import limits
from tensorcore_audit.model.expressions import evaluate
from tensorcore_audit.model.graph import Graph, Location, Op, Size
from tensorcore_audit.model.problems import Problem, refusal
from tensorcore_audit.readers.common.contractions import Tensor, Work
from tensorcore_audit.readers.options import ReadOptions
from tensorcore_audit.readers.torch import aten
from tensorcore_audit.readers.torch import exported_format as saved

GRAPH_MEMBER = re.compile(r"(?:[^/]+/)?(?:models/[^/]+|serialized_exported_program)\.json")
_SCHEMA_MAJOR = 8
_WHAT = "a torch.export graph"
_DTYPES = {
    **dict(
        enumerate(
            (None, "u8", "s8", "s16", "s32", "s64", "f16", "f32", "f64", None, "c64", "c128", "bool", "bf16")
        )
    ),
    **{28: "u16", 29: "e4m3", 30: "e5m2", 34: "u32", 35: "u64"},
}
_CONTAINERS = frozenset(
    f"higher_order::{name}"
    for name in (
        *("wrap_with_autocast", "wrap_with_set_grad_enabled", "cond", "while_loop", "map_impl", "scan"),
        *("invoke_subgraph", "hints_wrapper", "wrap", "tag_activation_checkpoint", "strict_mode"),
    )
)
# Arguments left at their default are omitted, so these are found by name, not by position.
_OPTIONAL = {"attn_mask": "mask"} | {
    key: key for key in ("stride", "padding", "dilation", "groups", "batch_first", "enable_gqa")
}
_SYMBOL = re.compile(r"Symbol\('(\w+)'")
_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
_TORCH_FILE = re.compile(r"(?:^|[/\\])torch[/\\]|^<")


class _Scope(NamedTuple):
    weights: set[str]
    autocast: str | None
    module: str = ""
    depth: int = 0
    in_region: bool = False


def _op_name(target: str) -> str | None:
    """None for arithmetic on sizes."""
    if not target.startswith("torch.ops."):
        return None if target.startswith(("_operator.", "math.", "torch.sym_")) else target
    return "::".join(target.split(".")[2:4])


def _location(stack_trace: str) -> Location | None:
    frames = [(file, line) for file, line in _FRAME.findall(stack_trace) if not _TORCH_FILE.search(file)]
    return Location(frames[-1][0], int(frames[-1][1])) if frames else None


def _expressions(graph: saved.Graph) -> list[saved.Expression]:
    inner = (each.arg.as_graph.graph for node in graph.nodes for each in node.inputs if each.arg.as_graph)
    own = [size.as_expr for meta in graph.tensor_values.values() for size in meta.sizes if size.as_expr]
    return own + [each for subgraph in inner for each in _expressions(subgraph)]


def _hint(expression: saved.Expression) -> Size:
    hint = (expression.hint or {}).get("as_int")
    return hint if isinstance(hint, int) else None


class _Walker:
    def __init__(
        self, label: str, hints: dict[str, int], overrides: dict[str, int], autocast: str | None
    ) -> None:
        self.label, self.sizes, self.overrides, self.autocast = label, hints | overrides, overrides, autocast
        self.ops: list[Op] = []
        self.problems: list[Problem] = []
        self.sites = Counter[str]()

    def size(self, size: saved.Size) -> Size:
        if not size.as_expr:
            return size.as_int
        if not self.overrides.keys() & _SYMBOL.findall(size.as_expr.expr_str):
            return _hint(size.as_expr)
        try:
            return max(evaluate(size.as_expr.expr_str, self.sizes), 0)
        except ValueError:
            return None

    def value(self, argument: saved.Argument, graph: saved.Graph, scope: _Scope) -> Any:
        metas = ((name, graph.tensor_values.get(name)) for name in argument.tensor_names)
        tensors = [
            Tensor(
                tuple(map(self.size, meta.sizes)),
                _DTYPES.get(meta.dtype),
                name in scope.weights,
                meta.is_strided,
            )
            if meta
            else Tensor()
            for name, meta in metas
        ]
        plain = (argument.as_int, argument.as_ints, argument.as_bool, argument.as_string)
        return (
            tensors[0]
            if argument.as_tensor
            else tensors or next((each for each in plain if each is not None), None)
        )

    def walk(self, graph: saved.Graph, scope: _Scope) -> None:
        if scope.depth > limits.NESTING:
            raise refusal("limit-exceeded", f"subgraphs nest over {limits.NESTING} deep", self.label)
        for node in graph.nodes:
            name = _op_name(node.target)
            _, module, module_type = [*node.metadata.nn_module_stack.rpartition(";")[2].split(","), "", ""][
                :3
            ]
            here = scope._replace(module=module or scope.module)
            operands = [each for given in node.inputs for each in given.arg.tensor_names]
            if operands and scope.weights.issuperset(operands):
                scope.weights.update(each for output in node.outputs for each in output.tensor_names)
            for subgraph in filter(None, (given.arg.as_graph for given in node.inputs)):
                self.walk(subgraph.graph, self.inner_scope(node, subgraph.graph, operands, here))
            if name and name not in _CONTAINERS:
                self.record(node, name, graph, here, is_layer=module_type.startswith("torch.nn."))

    def inner_scope(self, node: saved.Node, graph: saved.Graph, operands: list[str], scope: _Scope) -> _Scope:
        parameters = [name for each in graph.inputs for name in each.tensor_names]
        passed = zip(reversed(parameters), reversed(operands), strict=False)
        inner = scope._replace(
            weights={name for name, operand in passed if operand in scope.weights}, depth=scope.depth + 1
        )
        if not node.target.endswith("wrap_with_autocast") or len(node.inputs) < 3:
            return inner
        device, dtype, enabled = (each.arg for each in node.inputs[:3])
        region_dtype = _DTYPES.get(dtype.as_scalar_type or 0)
        # Exported without a GPU, a CUDA region is saved as disabled. It then looks like one that the
        # model disabled itself, except that those are nested or keep CUDA's default of f16.
        may_be_lost = not enabled.as_bool and device.as_string == "cuda" and not scope.in_region
        if may_be_lost and self.autocast == region_dtype == "f16":
            message = (
                "a disabled CUDA autocast region is taken as enabled; "
                "if the model disables it, export on a GPU"
            )
            self.problems.append(Problem("warning", "autocast-ambiguous", message, self.label))
        elif may_be_lost and region_dtype == "bf16" and not self.autocast:
            message = (
                "a CUDA autocast region is saved as disabled when exported without a GPU; "
                "pass --autocast bf16"
            )
            self.problems.append(Problem("advice", "autocast-ambiguous", message, self.label))
        is_on = enabled.as_bool or (may_be_lost and region_dtype == self.autocast)
        return inner._replace(autocast=region_dtype if is_on else None, in_region=True)

    def site(self, module: str, name: str, *, is_whole_layer: bool) -> str:
        site = (
            module
            if module and is_whole_layer
            else "/".join(filter(None, (module, name.removeprefix("aten::"))))
        )
        self.sites[site] += 1
        return site if self.sites[site] == 1 else f"{site}#{self.sites[site]}"

    def record(
        self, node: saved.Node, name: str, graph: saved.Graph, scope: _Scope, *, is_layer: bool
    ) -> None:
        known = aten.find_contraction(name)
        if not known:
            kind = aten.kind_of(name)
            location = None if kind == "memory" else _location(node.metadata.stack_trace)
            self.ops.append(
                Op(self.site(scope.module, name, is_whole_layer=False), name, kind, location=location)
            )
            return
        values = [(each.name, self.value(each.arg, graph, scope)) for each in node.inputs]
        out = self.value(node.outputs[0], graph, scope) if node.outputs else None
        call = aten.bind(known, [value for _, value in values], out)
        call.update(
            dict.fromkeys(_OPTIONAL.values())
            | {_OPTIONAL[key]: value for key, value in values if key in _OPTIONAL}
        )
        dtype = aten.operand_dtype(call)
        is_cast = aten.is_autocast(name) and not node.target.endswith(".out")
        if scope.autocast and is_cast and dtype in ("f32", "f16", "bf16"):
            dtype = scope.autocast
        location = _location(node.metadata.stack_trace)
        steps = known.size(call)
        for shape, flops, traits in steps or [Work()]:
            site, kind = (
                self.site(scope.module, name, is_whole_layer=is_layer),
                known.kind if steps else "memory",
            )
            self.ops.append(
                Op(
                    site,
                    name,
                    kind,
                    dtype,
                    shape,
                    flops,
                    weights=known.weights,
                    traits=traits,
                    location=location,
                )
            )


def read_program(data: memoryview, label: str, options: ReadOptions) -> list[Graph]:
    version = decode_json(data, saved.Header, label, _WHAT).schema_version
    if not isinstance(version, saved.Version) or version.major != _SCHEMA_MAJOR:
        found = f"{version.major}.{version.minor}" if isinstance(version, saved.Version) else version
        raise refusal(
            "unknown-version",
            f"torch.export schema {found} is not known; this release reads {_SCHEMA_MAJOR}.x",
            label,
        )
    program = decode_json(data, saved.Program, label, _WHAT)
    graph, specs = program.graph_module.graph, program.graph_module.signature.input_specs
    constants = (each for each, spec in zip(graph.inputs, specs, strict=False) if "user_input" not in spec)
    weights = {name for each in constants for name in each.tensor_names}
    expressions = {each.expr_str: each for each in _expressions(graph)}
    names = {name for text in expressions for name in _SYMBOL.findall(text)}
    symbols = ((_SYMBOL.match(text), _hint(each)) for text, each in expressions.items())
    hints = {symbol[1]: hint for symbol, hint in symbols if symbol and hint is not None}
    hinted = {
        name
        for text, each in expressions.items()
        if _hint(each) is not None
        for name in _SYMBOL.findall(text)
    }
    graphs = []
    for overrides in options.bindings(names):
        walker = _Walker(label, hints, overrides, options.autocast)
        walker.walk(graph, _Scope(set(weights), options.autocast))
        if "ATEN" in program.verifiers:
            message = (
                "run_decompositions has rewritten attention as fp32 bmm, which is not what runs; "
                "audit the export before it"
            )
            walker.problems.append(Problem("advice", "decomposed-graph", message, label))
        graphs.append(
            Graph(
                label,
                "torch.export",
                tuple(walker.ops),
                framework_version=tuple(map(int, re.findall(r"\d{1,4}", program.torch_version)[:2])),
                dims=tuple(sorted((hints | overrides).items())),
                dim_names=tuple(sorted(names)),
                unbound_dims=tuple(sorted(names - hinted - overrides.keys())),
                problems=tuple(walker.problems),
            )
        )
    return graphs
