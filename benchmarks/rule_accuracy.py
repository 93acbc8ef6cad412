"""Checks the rule against the kernels that really ran, on the corpus traces that recorded shapes."""

import argparse
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import structs

from benchmarks.corpus import Unavailable, corpus_file, corpus_trace
from benchmarks.table import Finding, conclude, judged, not_run, print_table, share
from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.graph import Op
from tensorcore_audit.model.kinds import Dispatch
from tensorcore_audit.model.placed import PlacedOp
from tensorcore_audit.model.symbols import short_name
from tensorcore_audit.model.targets import parse_target
from tensorcore_audit.model.units import UnitName
from tensorcore_audit.model.work import Gemm
from tensorcore_audit.placement.kernels import KernelIndex
from tensorcore_audit.placement.place import place_graph
from tensorcore_audit.placement.rules import Setting, predict
from tensorcore_audit.readers.common.options import ReadOptions
from tensorcore_audit.readers.inputs import read_input

_GOAL = 0.95


class Trace(NamedTuple):
    """What a user would know of the run, but the trace does not always record."""

    name: str
    target: str
    tf32: bool
    dtype: Dtype | None = None


_TRACES = (
    Trace("v100_resnet50_train_jun2021", "V100", tf32=False),
    # It records neither its GPU nor dtypes. Its kernels are Volta's, in fp32.
    Trace("resnet50_dec2020_bare_list", "V100", tf32=False, dtype=Dtype.F32),
    # It does not record its GPU. Its kernels are Ampere's, and most use TF32.
    Trace("a100_recsys_nodeviceprops", "A100", tf32=True),
    Trace("h100_bert_small_bf16", "H100", tf32=False),
    Trace("h100_qwen05b_bf16", "H100", tf32=False),
    Trace("b200_llm_fp8", "B200", tf32=False),
)


# The traces with convolutions or attention on tensor cores. The A100's recorded no shapes.
_OTHER_KINDS = {
    "recordings/kineto/a100_alexnet_tf32": Trace("AlexNet", "A100", tf32=True, dtype=Dtype.F32),
    "recordings/kineto/a100_conv_train_nccl": Trace("convnet training", "A100", tf32=True, dtype=Dtype.F32),
    "serving/kineto/h100_vit_conv_flash_shapes": Trace("ViT", "H100", tf32=False),
    "recordings/kineto/h100_bert_small_bf16": Trace("BERT-small", "H100", tf32=False),
    "recordings/kineto/h100_qwen05b_bf16": Trace("Qwen1.5-0.5B", "H100", tf32=False),
}
_ANY_TILE = Gemm(64, 64, 64, 1)


class Case(NamedTuple):
    op: Op
    predicted: UnitName
    ran: PlacedOp

    @property
    def observed(self) -> UnitName:
        return self.ran.routes[0].placement.unit


class Tally(NamedTuple):
    cases: list[Case]
    left_out: int  # calls with no shape, or whose kernels say nothing

    @property
    def calls(self) -> int:
        return sum(case.op.count for case in self.cases)

    @property
    def misses(self) -> list[Case]:
        return [case for case in self.cases if case.predicted != case.observed]

    @property
    def agreed(self) -> int:
        return self.calls - sum(case.op.count for case in self.misses)

    @property
    def cells(self) -> tuple[object, ...]:
        return self.calls, self.agreed, share(self.agreed, self.calls), self.left_out


def _tally(trace: Trace) -> Tally:
    (graph,) = read_input(corpus_trace(trace.name), ReadOptions())
    setting = Setting(graph, parse_target(trace.target), trace.tf32)
    placed, _ = place_graph(setting, lambda kernel: None, KernelIndex())
    cases, left_out = [], 0
    # The rule gets the op as it was read: placement fills in dtypes from the kernels' names.
    for op, ran in zip(graph.ops, placed, strict=True):
        if op.kind not in ("matmul", "conv"):
            continue
        blind = structs.replace(op, kernels=None, dtype=op.dtype or trace.dtype)
        case = Case(blind, predict(blind, setting)[0].placement.unit, ran)
        if op.gemm.k is None or case.observed == "unknown":
            left_out += op.count
        else:
            cases.append(case)
    return Tally(cases, left_out)


def _by_kind(file: str, trace: Trace) -> Iterator[tuple[object, ...]]:
    """The rule chooses attention's backend anew. A convolution with no shape is taken to have a tile."""
    (graph,) = read_input(corpus_file(f"{file}.json.gz"), ReadOptions())
    setting = Setting(graph, parse_target(trace.target), trace.tf32)
    placed, _ = place_graph(setting, lambda kernel: None, KernelIndex())
    for kind, dispatch in (("conv", Dispatch.BY_SHAPE), ("attention", Dispatch.BEST_BACKEND)):
        cases = []
        for op, ran in zip(graph.ops, placed, strict=True):
            if op.kind == kind:
                work = op.work if op.gemm.k else _ANY_TILE
                blind = structs.replace(
                    op, kernels=None, dtype=op.dtype or trace.dtype, work=work, dispatch=dispatch
                )
                cases.append(Case(blind, predict(blind, setting)[0].placement.unit, ran))
        if cases:
            yield trace.name, trace.target, kind, *Tally(cases, 0).cells[:3]


def _print_misses(tallies: dict[Trace, Tally]) -> None:
    misses = Counter[tuple[object, ...]]()
    for trace, tally in tallies.items():
        for case in tally.misses:
            shape = "×".join(map(str, structs.astuple(case.op.gemm)[:4]))
            kernels = " ".join(short_name(kernel.name) for kernel in case.ran.offending_kernels)
            key = (trace.name, case.op.name, case.op.dtype, shape, case.predicted, case.observed, kernels)
            misses[key] += case.op.count
    print_table(
        ("calls", "trace", "op", "dtype", "m×n×k×batch", "rule", "ran on", "kernels"),
        ((count, *key) for key, count in misses.most_common()),
    )


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    try:
        tallies = {trace: _tally(trace) for trace in _TRACES}
    except Unavailable as error:
        return conclude([not_run("pooled", str(error))])
    pooled = Tally(
        [case for each in tallies.values() for case in each.cases],
        sum(each.left_out for each in tallies.values()),
    )
    rows = [
        (trace.name, trace.target, "on" if trace.tf32 else "off", *tally.cells)
        for trace, tally in tallies.items()
    ]
    header = ("trace", "target", "TF32", "calls", "agree", "share", "left out")
    print_table(header, [*rows, ("pooled", "", "", *pooled.cells)])
    _print_misses(tallies)
    by_kind = [row for file, trace in _OTHER_KINDS.items() for row in _by_kind(file, trace)]
    print_table(("trace", "target", "kind", "calls", "agree", "share"), by_kind)
    # Without TF32, or on a GPU that lacks it, fp32 leaves the rule nothing to get wrong.
    contested = Tally([case for case in pooled.cases if "tensor_core" in (case.predicted, case.observed)], 0)
    met = pooled.calls > 0 and pooled.agreed >= _GOAL * pooled.calls
    return conclude(
        [
            judged("pooled", share(pooled.agreed, pooled.calls), f">= {_GOAL:.0%}", met),
            Finding(
                "calls predicted or seen on tensor cores",
                f"{share(contested.agreed, contested.calls)} of {contested.calls:,}",
            ),
        ]
    )


if __name__ == "__main__":
    raise SystemExit(main())
