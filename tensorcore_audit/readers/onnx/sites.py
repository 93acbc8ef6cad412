"""Sites for ONNX nodes, and the part of each that an unrelated edit leaves alone."""

import re
from collections import Counter
from functools import cache
from typing import NamedTuple

from msgspec import structs
from onnx import NodeProto, defs

from tensorcore_audit.model.graph import Op
from tensorcore_audit.readers.common.stack_traces import user_location

_METADATA = "pkg.torch.onnx."
_QUOTED = re.compile(r"'([^']*)'")
# The last part of a name that an exporter made from an op's: MatMul_3, Conv__12, MatMul_3_Q4, node_linear_1.
_NAMED_FOR_OP = re.compile(r"([A-Z][A-Za-z]*)(?:[_\d]\w*)?")
_NAMED_FOR_FX_NODE = re.compile(r"node_\w+")
_DIGITS = "0123456789"


class Place(NamedTuple):
    path: str  # the node's name, after those of the nodes that hold it
    stem: str | None = None
    module_site: str | None = None  # where the exporter recorded its module
    is_layer: bool = False  # that module is one of PyTorch's own
    stack_trace: str = ""


def _unnumbered(name: str) -> str:
    bare = name.rstrip(_DIGITS)
    return name if bare == name else bare.rstrip("_.")


@cache
def _is_standard_op(word: str) -> bool:
    return defs.has(word)


def _name_stem(name: str, op_type: str) -> str | None:
    """None for a name that someone chose."""
    scope, slash, last = name.rpartition("/")
    match = _NAMED_FOR_OP.fullmatch(last)
    if match and (match[1] == op_type or _is_standard_op(match[1])):
        return scope + slash + match[1]
    return _unnumbered(name) if _NAMED_FOR_FX_NODE.fullmatch(name) else None


def _with_module(place: Place, node: NodeProto) -> Place:
    """From what torch.onnx.export(dynamo=True) records: the modules around a node, and last its own op."""
    metadata = {each.key: str(each.value) for each in node.metadata_props}
    scopes, classes = (
        _QUOTED.findall(metadata.get(_METADATA + key, "")) for key in ("name_scopes", "class_hierarchy")
    )
    if len(scopes) != len(classes) or not scopes:
        return place
    module, owner = (scopes[-2], classes[-2]) if len(scopes) > 1 else ("", "")
    op = classes[-1].split(".")[1] if classes[-1].count(".") == 2 else _unnumbered(scopes[-1])
    return place._replace(
        module_site="/".join(filter(None, (module, op or str(node.op_type)))),
        is_layer=bool(module) and owner.startswith("torch.nn."),
        stack_trace=metadata.get(_METADATA + "stack_trace", ""),
    )


def place_of(node: NodeProto, prefix: str, outer: Place | None) -> Place:
    """`outer` is the call, loop or conditional that holds the node."""
    op_type = str(node.op_type)
    name = str(node.name or next(filter(None, node.output), op_type))
    stem = _name_stem(name, op_type) if node.name else _unnumbered(name)
    place = outer._replace(path=prefix + name) if outer else Place(name)
    if stem is not None and not place.stem:  # a stem ends before the first serial number
        place = place._replace(stem=prefix + stem)
    if place.stem == "":  # an output with only a number
        place = place._replace(stem=None, module_site=op_type)
    return _with_module(place, node) if node.metadata_props else place


class Sites:
    """Gathers a graph's ops, and names them as those of a .pt2 are where their modules are known."""

    def __init__(self) -> None:
        self._ops: list[Op] = []
        self._calls = Counter[str]()

    def add(self, op: Op, place: Place, suffix: str = "") -> None:
        path = place.path + suffix
        if place.module_site is None:
            self._ops.append(structs.replace(op, site=path, stem=place.stem))
            return
        is_layer = place.is_layer and op.kind not in ("memory", "unknown")
        stem = (place.module_site.rpartition("/")[0] if is_layer else place.module_site) + suffix
        self._calls[stem] += 1
        number = self._calls[stem]
        self._ops.append(
            structs.replace(
                op,
                site=stem if number == 1 else f"{stem}#{number}",
                stem=None if is_layer and number == 1 else stem,
                former_site=path,
                location=None if op.kind == "memory" else user_location(place.stack_trace),
            )
        )

    def ops(self) -> tuple[Op, ...]:
        """A module that is called again gives none of its calls a fixed name."""
        # TorchScript's exporter numbers the scope: /fc/MatMul, then /fc_1/MatMul.
        scopes = {op.site.rpartition("/")[0] for op in self._ops if op.stem and op.site.startswith("/")}
        repeated = {
            each: first for each in scopes if (first := _unnumbered(each)) in scopes and f"{first}_" in each
        }
        repeated |= {first: first for first in repeated.values()}
        stems = (
            op.site if self._calls[op.site] > 1 else op.stem and repeated.get(op.site.rpartition("/")[0])
            for op in self._ops
        )
        return tuple(
            structs.replace(op, stem=stem) if stem else op for op, stem in zip(self._ops, stems, strict=True)
        )
