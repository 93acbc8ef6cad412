"""Shapes for ONNX, one node at a time.

onnx's whole-model inference copies the weights and loses shapes that the graph computes at run
time. Inferring node by node, with small tensors evaluated on the way, does neither.
"""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, TypeProto, defs, helper, numpy_helper, shape_inference

from tensorcore_audit.frameworks import tensorrt
from tensorcore_audit.model.sizes import Sizes, divide, product
from tensorcore_audit.readers.onnx import values as onnx_values
from tensorcore_audit.readers.onnx.info import Info, dtype_of
from tensorcore_audit.readers.onnx.values import Attributes, Value, as_value

MICROSOFT = "com.microsoft"
_FLOAT_ELEMENTS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16)
# What onnx raises for operands that are inconsistent, outside the op's schema, or of no known type.
_MOST_ANSWERS = 1 << 12
_ANSWERS: dict[object, list[Info]] = {}
_CANNOT_INFER = (shape_inference.InferenceError, onnx.checker.ValidationError, ValueError)


def from_type(proto: TypeProto, bindings: Mapping[str, int]) -> Info:
    if not proto.HasField("tensor_type"):
        return Info(other_type=proto if proto.WhichOneof("value") else None)
    tensor = proto.tensor_type
    sizes = (dim.dim_value if dim.dim_value > 0 else bindings.get(dim.dim_param) for dim in tensor.shape.dim)
    return Info(tensor.elem_type, tuple(sizes) if tensor.HasField("shape") else None)


def from_constant(tensor: TensorProto) -> Info:
    dims = tuple(size if size >= 0 else None for size in tensor.dims)
    return Info(tensor.data_type, dims, onnx_values.constant(tensor), is_weight=True)


def _constant_node(attributes: Attributes) -> Info:
    data = next(iter(attributes.values()), None)
    if isinstance(data, onnx.SparseTensorProto):
        return Info(data.values.data_type, tuple(data.dims), is_weight=True)
    if isinstance(data, TensorProto):
        return from_constant(data)
    array = np.asarray(data)
    if array.dtype.kind not in "if":
        return Info(is_weight=True)
    return from_constant(
        numpy_helper.from_array(array.astype(np.float32) if array.dtype.kind == "f" else array)
    )


def _reshaped(data: Info, wanted: Value, attributes: Attributes) -> Sizes:
    copies = not attributes.get("allowzero")
    dims = [data.tensor.dim(axis) if size == 0 and copies else size for axis, size in enumerate(wanted.flat)]
    rest = product(size for size in dims if size != -1)
    return tuple(divide(data.tensor.elements(), rest) if size == -1 else size for size in dims)


def _last_dim(info: Info, size: int | None) -> Info:
    return Info(info.element, (*info.dims[:-1], size) if info.dims else None)


def _fused_matmul(inputs: list[Info], attributes: Attributes) -> list[Info]:
    a, b = (
        each.tensor.transposed() if attributes.get(flag) else each.tensor
        for each, flag in zip(inputs, ("transA", "transB"), strict=False)
    )
    if not a.dims or not b.dims or len(a.dims) < len(b.dims) or attributes.get("transBatchA"):
        return [Info(inputs[0].element)]
    return [Info(inputs[0].element, (*a.dims[:-1], b.dim(-1)))]


def _like_first(inputs: list[Info], _: Attributes) -> list[Info]:
    return [Info(inputs[0].element, inputs[0].dims)]


def _embedded(inputs: list[Info], _: Attributes) -> list[Info]:
    ids, table = inputs[0], inputs[2]
    embedded = Info(table.element, ids.dims and (*ids.dims, table.tensor.dim(-1)))
    return [embedded, Info(TensorProto.INT32), embedded]


def _projected_attention(inputs: list[Info], attributes: Attributes) -> list[Info]:
    sizes = attributes.get("qkv_hidden_sizes") or [divide(inputs[1].tensor.dim(-1), 3)]
    return [_last_dim(inputs[0], sizes[-1])]


def _query_attention(inputs: list[Info], attributes: Attributes) -> list[Info]:
    query, heads = inputs[0], attributes.get("num_heads", 1)
    if inputs[1].element:
        return _like_first(inputs, attributes)
    if query.dims and len(query.dims) == 5:
        return [Info(query.element, (*query.dims[:2], product((heads, query.dims[-1]))))]
    key_heads = attributes.get("kv_num_heads") or heads
    head_size = divide(query.tensor.dim(-1), heads + 2 * key_heads)
    return [_last_dim(query, product((heads, head_size)))]


def _weight_product(inputs: list[Info], _: Attributes) -> list[Info]:
    element = next(
        (each.element for each in inputs[:3] if each.element in _FLOAT_ELEMENTS), inputs[0].element
    )
    return [_last_dim(inputs[0], inputs[1].tensor.dim(-1))._replace(element=element)]


SHAPE_PRESERVING = (
    "Gelu FastGelu BiasGelu QuickGelu BiasAdd BiasSoftmax "
    "BiasDropout RotaryEmbedding GroupNorm SkipGroupNorm "
    "SimplifiedLayerNormalization LayerNormalization QLinearSigmoid QLinearLeakyRelu QLinearSoftmax Trilu"
)
# ONNX Runtime's own ops, for which onnx has no schema.
_RUNTIME_OPS: dict[str, Callable[[list[Info], Attributes], list[Info]]] = {
    **dict.fromkeys((*SHAPE_PRESERVING.split(), "MoE", "QMoE"), _like_first),
    **dict.fromkeys(
        ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"),
        lambda inputs, given: [*_like_first(inputs, given), Info(), Info(), *_like_first(inputs, given)],
    ),
    **dict.fromkeys(("FusedMatMul", "TransposeMatMul", "FusedGemm", "GemmFloat8"), _fused_matmul),
    **dict.fromkeys(("GemmFastGelu", "DynamicQuantizeMatMul", "MatMulIntegerToFloat"), _weight_product),
    **dict.fromkeys(("Attention", "QAttention"), _projected_attention),
    **dict.fromkeys(("MultiHeadAttention", "GroupQueryAttention"), _query_attention),
    **dict.fromkeys(
        ("MatMulNBits", "MatMulBnb4"), lambda inputs, given: [_last_dim(inputs[0], given.get("N"))]
    ),
    "BiasSplitGelu": lambda inputs, _: [_last_dim(inputs[0], divide(inputs[0].tensor.dim(-1), 2))],
    "EmbedLayerNormalization": _embedded,
}
_STANDARD_TWINS = {
    "FusedConv": "Conv",
    "QuantizeLinear": "QuantizeLinear",
    "DequantizeLinear": "DequantizeLinear",
}


def _tensorrt_op(op_type: str, inputs: list[Info], attributes: Attributes) -> list[Info]:
    data, scale, zero = inputs[:3]
    named = attributes.get("output_dtype") or attributes.get("output_type")
    if op_type in tensorrt.DEQUANTISERS:  # an exponent-only scale is no type to compute in
        by_scale = scale.element if scale.element in _FLOAT_ELEMENTS else TensorProto.FLOAT
        return [Info(named or by_scale, data.dims)]
    if op_type not in tensorrt.QUANTISERS:
        return []
    usual = next(
        each for each in TensorProto.DataType.values() if dtype_of(each) is tensorrt.QUANTISERS[op_type]
    )
    return [Info(named or zero.element or usual, data.dims)]


@cache
def find_schema(op_type: str, version: int, domain: str) -> defs.OpSchema | None:
    return defs.get_schema(op_type, version, domain) if defs.has(op_type, version, domain) else None


def _type_proto(info: Info) -> TypeProto:
    return info.other_type or helper.make_tensor_type_proto(info.element, info.dims)


def _small_tensor(name: str, info: Info) -> TensorProto | None:
    """A known value, for the ops whose output shape depends on one."""
    if info.value is None or info.value.size > 16 or not info.element:
        return None
    items = info.value.ravel().tolist()
    return None if None in items else helper.make_tensor(name, info.element, info.value.shape, items)


def _inferred(node: NodeProto, schema: defs.OpSchema, inputs: list[Info]) -> list[Info]:
    """Layers repeat, so onnx is asked once about each op with the same attributes and operand types."""
    given = inputs[: len(node.input)]
    if any(info.value is not None or info.other_type for info in given):
        return _ask_onnx(node, schema, inputs)
    question = (
        schema,
        tuple(each.SerializeToString() for each in node.attribute),
        tuple((bool(name), info.element, info.dims) for name, info in zip(node.input, given, strict=False)),
        tuple(map(bool, node.output)),
    )
    if question not in _ANSWERS:
        if len(_ANSWERS) >= _MOST_ANSWERS:
            _ANSWERS.clear()
        _ANSWERS[question] = _ask_onnx(node, schema, inputs)
    return list(_ANSWERS[question])


def _ask_onnx(node: NodeProto, schema: defs.OpSchema, inputs: list[Info]) -> list[Info]:
    named = {name: info for name, info in zip(node.input, inputs, strict=False) if name}
    data = {name: tensor for name, info in named.items() if (tensor := _small_tensor(name, info))}
    types = {name: _type_proto(info) for name, info in named.items()}
    try:
        found = shape_inference.infer_node_outputs(schema, node, types, data)
    except _CANNOT_INFER:
        # The sizes stay unknown, so every contraction that depends on them fails the gate.
        if node.op_type == "DequantizeLinear":  # quantisers write types that the model's opset lacks
            return _tensorrt_op(node.op_type, inputs, {})
        same_type = schema.inputs and schema.outputs[0].type_str == schema.inputs[0].type_str
        return [Info(inputs[0].element)] if same_type else []
    return [from_type(found[name], {}) if name in found else Info() for name in node.output]


def _folded(op_type: str, inputs: list[Info], given: list[bool], attributes: Attributes) -> Info | None:
    """A small tensor worked out here, which spares a call into onnx."""
    first = inputs[0]
    if op_type in ("Shape", "Size") and first.dims is not None:
        dims = first.dims[attributes.get("start", 0) : attributes.get("end")]
        value: Value | None = as_value(list(dims) if op_type == "Shape" else product(dims))
    elif all(info.value is not None for info, present in zip(inputs, given, strict=False) if present):
        value = onnx_values.evaluate(op_type, attributes, [info.value for info in inputs[: len(given)]])
    else:
        return None
    if value is None:
        return None
    fill = attributes.get("value")
    element = {
        **dict.fromkeys(("Shape", "Size"), TensorProto.INT64),
        **dict.fromkeys(("Equal", "Less", "Greater"), TensorProto.BOOL),
        "Cast": attributes.get("to"),
        "Where": inputs[1].element,
        "ConstantOfShape": fill.data_type if isinstance(fill, TensorProto) else TensorProto.FLOAT,
    }.get(op_type)
    return Info(element or first.element, value.shape, value)


def _as_standard_op(node: NodeProto, inputs: list[Info], attributes: Attributes) -> list[Info]:
    operands = node.input[:2] if node.op_type == "FusedConv" else node.input
    kept = {name: value for name, value in attributes.items() if not name.startswith("activation")}
    twin = helper.make_node(_STANDARD_TWINS[node.op_type], operands, node.output, **kept)
    return infer(twin, "", 21, inputs, kept)


def _without_schema(domain: str, op_type: str, inputs: list[Info], attributes: Attributes) -> list[Info]:
    if domain in ("", MICROSOFT) and op_type in _RUNTIME_OPS:
        return _RUNTIME_OPS[op_type](inputs, attributes)
    return _tensorrt_op(op_type, inputs, attributes) if domain in ("", tensorrt.DOMAIN) else []


def infer(
    node: NodeProto, domain: str, version: int, inputs: list[Info], attributes: Attributes
) -> list[Info]:
    """The node's outputs, as many as can be told. `inputs` is padded past the node's own."""
    op_type = node.op_type
    if domain == MICROSOFT and op_type in _STANDARD_TWINS:
        return _as_standard_op(node, inputs, attributes)
    schema = find_schema(op_type, version, domain)
    if not schema:
        return _without_schema(domain, op_type, inputs, attributes)
    if op_type == "Constant":
        return [_constant_node(attributes)]
    if folded := _folded(op_type, inputs, [bool(name) for name in node.input], attributes):
        return [folded]
    if op_type == "Reshape" and inputs[1].value is not None:
        return [Info(inputs[0].element, _reshaped(inputs[0], inputs[1].value, attributes))]
    if op_type == "ConstantOfShape" and inputs[0].value is not None:
        return [each._replace(dims=tuple(inputs[0].value.flat)) for each in _inferred(node, schema, inputs)]
    return _inferred(node, schema, inputs)
