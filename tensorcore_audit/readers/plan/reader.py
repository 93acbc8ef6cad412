"""Plan files: the op graph of an engine with its own kernels."""

import re
from functools import partial
from pathlib import Path

from msgspec import structs

from tensorcore_audit.files.document import Document
from tensorcore_audit.files.lines import KeyPath
from tensorcore_audit.files.values import parse_choice, parse_rows
from tensorcore_audit.model.dtypes import parse_dtype
from tensorcore_audit.model.graph import CONTRACTIONS, FRAMEWORKS, Graph, Kernel, Kind, Op, Shape, Trait
from tensorcore_audit.model.problems import Problem, did_you_mean, refusal
from tensorcore_audit.model.targets import parse_target
from tensorcore_audit.readers.options import ReadOptions
from tensorcore_audit.readers.plan import kernels as plan_kernels
from tensorcore_audit.readers.plan.keys import PlanFile, PlanOp
from tensorcore_audit.readers.torch import aten

_OPS: dict[Kind, str] = {
    "matmul": "linear matmul gemm gemv dense",
    "conv": "conv depthwise_conv",
    "attention": "attention sdpa",
    "recurrence": "recurrence rnn scan selective_scan",
    "memory": "memory elementwise norm layernorm rmsnorm activation reduce reduction rope rotary pool "
    "pooling quantize cast sampling allreduce all_reduce allgather collective swiglu kv_cache residual bias",
}
_KINDS = {name: kind for kind, names in _OPS.items() for name in names.split()}
_FRAMEWORK_ALIASES = {
    "torch": "pytorch",
    "ort": "onnxruntime",
    "onnx": "onnxruntime",
    "onnx runtime": "onnxruntime",
}


def _op(document: Document, at: KeyPath, entry: PlanOp, framework: str, warnings: list[Problem]) -> Op:
    name = re.sub(r"[\s-]", "_", (entry.op or "memory").strip().lower())
    kind = (
        _KINDS.get(name)
        or _KINDS.get(name.replace("_", ""))
        or aten.kind_of(f"aten::{name.removeprefix('aten::')}")
    )
    dtype, weights = (
        document.parsed((*at, key), parse_dtype, getattr(entry, key)) for key in ("dtype", "weights")
    )
    rows = document.parsed((*at, "rows"), parse_rows, entry.rows)
    file, line = str(document.path), document.line(at)
    if kind == "unknown" and (hint := did_you_mean(name, _KINDS)):
        warnings.append(
            Problem("warning", "unknown-op", f'the op "{entry.op}" is not known{hint}', file, line)
        )
    if kind in CONTRACTIONS and entry.kernels is None and not rows:
        message = f"{entry.site} gives no rows, so it is taken to have many; one row would be a GEMV"
        warnings.append(Problem("warning", "unbound-dimension", message, file, line))
    facts = {
        Trait.ELEMENTWISE: name.replace("_", "") in ("selectivescan", "depthwiseconv")
        or (name in ("recurrence", "scan") and not (entry.n and entry.k)),
        Trait.MADE_OF_MATMULS: name.endswith("_cell"),
        Trait.CHOOSES_BACKEND: kind == "attention" and entry.kernels is None and framework == "pytorch",
    }
    shape = Shape(rows and rows.last, entry.n, entry.k, entry.batch if kind != "memory" else None)
    flops = shape.flops and shape.flops * (2 if kind == "attention" else 1)
    return Op(
        entry.site,
        entry.op,
        kind,
        dtype,
        shape,
        flops,
        entry.count,
        None if weights == dtype else weights,
        entry.mode,
        rows if rows and rows.first < rows.last else None,
        traits=frozenset(trait for trait, holds in facts.items() if holds),
        location=document.location(at),
    )


def read_plan(path: Path, text: str, options: ReadOptions) -> Graph:
    document, warnings = Document(path, text), list[Problem]()
    if document.data.keys() & {"exempt", "require"}:
        raise refusal("unknown-format", "this is an exemptions file; pass it with --exemptions", path)
    head = document.table((), PlanFile, document.data, nested=("kernels", "op"))
    own_target = document.parsed(("target",), parse_target, head.target)
    framework = _FRAMEWORK_ALIASES.get(head.framework.lower(), head.framework)
    framework = (
        document.parsed(("framework",), partial(parse_choice, "framework", choices=FRAMEWORKS), framework)
        or ""
    )
    table = document.data.get("kernels", {})
    if not isinstance(table, dict):
        document.complain(("kernels",), "write one [kernels.NAME] table for each kernel")
        table = {}
    declared = [plan_kernels.declare(document, name, data) for name, data in table.items()]
    entries = document.tables("op", PlanOp)
    ops = [_op(document, at, entry, framework, warnings) for at, entry in entries]
    document.raise_if_invalid()

    target = options.target or own_target
    if ops and not target:
        raise refusal("missing-target", 'the plan names no GPU: add target = "H100", or pass --target', path)
    kernels = plan_kernels.resolve(document, declared, target, options)
    document.raise_if_invalid()
    used = {name for _, entry in entries for name in entry.kernels or ()}
    for name in (name for name in kernels if name not in used):
        message = f'no op uses the kernel "{name}"{did_you_mean(name, used - kernels.keys())}'
        warnings.append(
            Problem("warning", "unused-kernel", message, str(path), document.line(("kernels", name)))
        )
    for index, (_, entry) in enumerate(entries):
        if entry.kernels is not None:
            routed = tuple(kernels.get(name) or Kernel(name) for name in entry.kernels)
            ops[index] = structs.replace(ops[index], kernels=routed)
    return Graph(str(path), "plan", tuple(ops), target, framework=framework, problems=tuple(warnings))
