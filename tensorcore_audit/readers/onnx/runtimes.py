"""An op as ONNX Runtime or TensorRT would run it."""

from typing import NamedTuple

from msgspec import structs

from tensorcore_audit.frameworks import TENSORRT, onnxruntime, tensorrt
from tensorcore_audit.frameworks.onnxruntime import Call
from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.frameworks import Framework, Version
from tensorcore_audit.model.graph import Op
from tensorcore_audit.model.kinds import Dispatch
from tensorcore_audit.readers.onnx.info import Info
from tensorcore_audit.readers.onnx.memory_ops import MEMORY_OPS, TENSORRT_OPS

_IF_FOR_TENSORRT = "If the model is for TensorRT, pass --framework tensorrt."


def _with_weights(op: Op, weights: Dtype) -> Op:
    return structs.replace(op, work=op.work and structs.replace(op.work, weights=weights))


def _on_onnx_runtime(op: Op, call: Call, first: Info, second: Info, version: Version) -> Op:
    if gap := onnxruntime.why_on_host(call, version):
        return structs.replace(op, dispatch=Dispatch.ON_HOST, gap=gap)
    weights, scales = second.origin.stored_as, second.origin.scales
    if first.origin.stored_as or weights:
        op = structs.replace(op, aside=f"ONNX Runtime multiplies Q/DQ layers in floats. {_IF_FOR_TENSORRT}")
    if first.origin.stored_as or not weights or not scales:
        return op
    is_fused = onnxruntime.fuses_dequantisation(call, weights, scales, version)
    return _with_weights(op, weights) if is_fused else op


def _on_tensorrt(op: Op, call: Call, first: Info, second: Info) -> Op:
    if gap := tensorrt.why_not_imported(call.name):
        return Op(op.site, op.name, "unknown", count=op.count, gap=gap)
    if dtype := tensorrt.layer_type(call.name, first.origin.stored_as, second.origin.stored_as):
        return structs.replace(op, dtype=dtype)
    weights = next((each.origin.stored_as for each in (second, first) if each.is_weight), None)
    return _with_weights(op, weights) if weights and tensorrt.keeps_packed(call.name, weights) else op


class Runtime(NamedTuple):
    framework: Framework
    version: Version

    def contraction(self, op: Op, call: Call, inputs: list[Info]) -> Op:
        if op.kind == "memory":
            return op
        if self.framework == TENSORRT:
            return _on_tensorrt(op, call, inputs[0], inputs[1])
        return _on_onnx_runtime(op, call, inputs[0], inputs[1], self.version)

    def other(self, key: tuple[str, str], name: str, count: int) -> Op:
        """An op that is not known to multiply."""
        if key in MEMORY_OPS or (key in TENSORRT_OPS and self.framework == TENSORRT):
            return Op("", name, "memory", count=count)
        gap = f"ONNX Runtime's CUDA provider has no such op. {_IF_FOR_TENSORRT}"
        return Op("", name, "unknown", count=count, gap=gap if key in TENSORRT_OPS else None)
