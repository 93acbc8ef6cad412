"""The JSON of TensorRT's engine inspector, with times from the profile beside it."""

import re
from pathlib import Path

from msgspec import Struct, field

from tensorcore_audit.files.text import decode_json, map_file
from tensorcore_audit.frameworks import TENSORRT
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.graph import Graph, Kernel, Op
from tensorcore_audit.model.kinds import Kind
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.model.sizes import divide
from tensorcore_audit.model.work import Layout, Work
from tensorcore_audit.readers.common import contractions
from tensorcore_audit.readers.common.contractions import ConvSettings
from tensorcore_audit.readers.common.operands import Tensor
from tensorcore_audit.readers.common.options import ReadOptions
from tensorcore_audit.readers.common.reader import InputFile
from tensorcore_audit.readers.tensorrt import LAYERS, profile_of

# By the words of a layer's type. Myelin, kgen and plugin layers may hold anything.
_KINDS: tuple[tuple[str, Kind], ...] = (
    (r"convolution|conv(act|$)|correlation", "conv"),
    (r"gemm|matrixmultiply|fullyconnected", "matmul"),
    (r"rnn", "recurrence"),
    (
        r"^(?:cask|cuda|cudnn|tiled|fused)?(?:reformat|noop|pool(?:ing)?|pointwise|elementwise|activation|scale|shuffle"
        r"|softmax|reduce|resize|slice|concat(?:enation)?|constant|gather|scatter|padding|unary|topk|lrn|identity"
        r"|cast|(?:de)?quantize|shape_?(?:call|hosttodevice)?|normalization|signal|wait|copy)(?:v\d)?$",
        "memory",
    ),
)
# By the words of a tensor's format.
_DTYPES = (
    (Dtype.BF16, "bf16|bfloat"),
    (Dtype.F16, "fp16|half"),
    (Dtype.F32, "fp32|float$"),
    (Dtype.S8, "int8"),
    (Dtype.E4M3, "fp8"),
)
_LAYOUTS: tuple[tuple[Layout, str], ...] = (
    ("channels_last", "channel major"),
    ("channels_first", "row major linear"),
)


class _Tensor(Struct, rename="pascal"):
    dimensions: list[int] = []
    format: str = field(name="Format/Datatype", default="")

    @property
    def tensor(self) -> Tensor:
        dtype = next((name for name, words in _DTYPES if re.search(words, self.format.lower())), None)
        return Tensor(tuple(size if size > 0 else None for size in self.dimensions) or None, dtype)


class _Layer(Struct, rename="pascal"):
    name: str
    layer_type: str = ""
    parameter_type: str = ""
    inputs: list[_Tensor] = []
    outputs: list[_Tensor] = []
    tactic_name: str = ""
    kernel: list[int] = []
    out_maps: int | None = None
    groups: int = 1
    stride: list[int] = []
    dilation: list[int] = []
    pre_padding: list[int] = []
    post_padding: list[int] = []


class _Engine(Struct, rename="pascal"):
    layers: list[_Layer | str]


class _LayerTime(Struct, rename="camel"):
    name: str = ""
    average_ms: float | None = None


def _convolution(layer: _Layer, x: Tensor, out: Tensor) -> Work | None:
    is_transposed = "deconv" in (layer.layer_type + layer.parameter_type).lower()
    outer, inner = (x.dim(1), layer.out_maps) if is_transposed else (layer.out_maps, x.dim(1))
    weight = Tensor((outer, divide(inner, layer.groups), *layer.kernel))
    written = layer.inputs[0].format.lower() if layer.inputs else ""
    layout = next((layout for layout, words in _LAYOUTS if words in written), None)
    padding = layer.pre_padding if layer.pre_padding == layer.post_padding else None
    settings = ConvSettings(layer.groups, layer.stride, padding, layer.dilation, is_transposed, layout)
    return contractions.convolution(x, weight, out, settings)


def _work(layer: _Layer, kind: Kind) -> Work | None:
    x, other = (*(each.tensor for each in layer.inputs), Tensor(), Tensor())[:2]
    out = layer.outputs[0].tensor if layer.outputs else Tensor()
    if kind == "conv" and layer.kernel:
        return _convolution(layer, x, out)
    # The inspector does not say which operand is transposed, so sizes are taken only where they agree.
    if kind == "matmul" and x.dim(-1) and (x.dim(-1), out.dim(-1)) == (other.dim(-2), other.dim(-1)):
        return contractions.matmul(x, other)
    return None


def _op(layer: _Layer, time_us: float | None) -> Op:
    words = (layer.layer_type or layer.parameter_type).lower()
    kind: Kind = next((kind for pattern, kind in _KINDS if re.search(pattern, words)), "unknown")
    dtype = layer.inputs[0].tensor.dtype if layer.inputs and kind != "memory" else None
    if kind == "memory" and not layer.tactic_name:  # like a memcpy in a trace, it is no named kernel
        return Op(layer.name, layer.layer_type, kind, time_us=time_us)
    kernels = (Kernel(layer.tactic_name or f"{layer.layer_type} layer", 1, time_us),)
    work, is_bare = _work(layer, kind), kind == "unknown"
    return Op(layer.name, layer.layer_type, kind, dtype, work, kernels=kernels, is_bare_kernel=is_bare)


def _times(profile: Path) -> dict[str, float]:
    rows = (
        decode_json(map_file(profile), list[_LayerTime], profile, "a TensorRT profile")
        if profile.is_file()
        else []
    )
    return {
        row.name: row.average_ms * 1000
        for row in rows
        if row.average_ms is not None and 0 <= row.average_ms < 1e12
    }


def read(file: InputFile, options: ReadOptions) -> list[Graph]:
    path = file.path
    layers = decode_json(file.data, _Engine, path, "TensorRT engine information").layers
    detailed = [
        layer for layer in layers if isinstance(layer, _Layer) and (layer.layer_type or layer.parameter_type)
    ]
    if len(detailed) < len(layers):
        message = (
            "the engine lists only layer names. Rebuild it with `trtexec --profilingVerbosity=detailed "
            "--exportLayerInfo=X.graph.json`, or with ProfilingVerbosity.DETAILED in the builder config"
        )
        raise refusal(Code.NEEDS_EXPORT, message, path)
    times = _times(profile_of(path))
    ops = tuple(_op(layer, times.get(layer.name)) for layer in detailed)
    return [Graph(file.label, LAYERS.format, TENSORRT, ops, sidecars=(profile_of(path),))]
