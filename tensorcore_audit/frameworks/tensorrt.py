"""TensorRT: the ops that its ONNX parser adds or lacks, and the type in which it runs a Q/DQ layer."""

from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.frameworks import Framework
from tensorcore_audit.model.kinds import CONTRACTIONS

DOMAIN = "trt"
# From onnxOpImporters.cpp in onnx-tensorrt 10. Each quantiser has the type that it gives by default.
QUANTISERS = {
    "QuantizeLinear": Dtype.S8,
    "TRT_FP8QuantizeLinear": Dtype.E4M3,
    "TRT_INT4QuantizeLinear": Dtype.S4,
    "TRT_MXFP8QuantizeLinear": Dtype.E4M3,
    "TRT_MXFP8DynamicQuantize": Dtype.E4M3,
    "TRT_FP4DynamicQuantize": Dtype.E2M1,
    "TRT_BlockQuantize": Dtype.E4M3,
    "TRT_DynamicQuantize": Dtype.E4M3,
}
# Each dequantiser has the type that it reads, where exporters store that as plain bytes.
DEQUANTISERS = {
    "DequantizeLinear": None,
    "TRT_FP8DequantizeLinear": Dtype.E4M3,
    "TRT_INT4DequantizeLinear": Dtype.S4,
    "TRT_MXFP8DequantizeLinear": Dtype.E4M3,
    "TRT_BlockDequantize": None,
}
_NOT_IMPORTED = ("ConvInteger", "MatMulInteger", "QLinearConv", "QLinearMatMul")

# From "Explicit Quantization" and "Working with Quantized Types" in the guide of TensorRT 10.11.
_QUANTISED_LAYERS = ("MatMul", "Gemm", "Einsum", "Conv", "ConvTranspose")
_LAYER_TYPES = (Dtype.S8, Dtype.E4M3, Dtype.E2M1)
_WEIGHT_ONLY_LAYERS = ("MatMul", "Gemm")
_WEIGHT_ONLY_BITS = 4


def why_not_imported(name: str) -> str | None:
    if name not in _NOT_IMPORTED and not name.startswith("com.microsoft::"):
        return None
    return (
        f"TensorRT cannot import {name} without a plugin. "
        "Export the model with standard ops, and quantise it as Q/DQ."
    )


def layer_type(name: str, first: Dtype | None, second: Dtype | None) -> Dtype | None:
    """From the types that its operands were dequantised from. None where the layer stays in floats."""
    return first if name in _QUANTISED_LAYERS and first is second and first in _LAYER_TYPES else None


def keeps_packed(name: str, weights: Dtype) -> bool:
    """Whether a layer that stays in floats reads this weight as it is stored."""
    return name in _WEIGHT_ONLY_LAYERS and weights.bits == _WEIGHT_ONLY_BITS


TENSORRT = Framework(name="tensorrt", tf32_by_default=CONTRACTIONS, tf32_switch="BuilderFlag.TF32")
