"""What each ONNX op multiplies."""

from collections.abc import Callable
from typing import NamedTuple

from tensorcore_audit.model.graph import Kind, Size, Trait, product
from tensorcore_audit.readers.common import contractions as shapes
from tensorcore_audit.readers.common.contractions import Tensor, Work, divide, total, work
from tensorcore_audit.readers.onnx.shapes import MICROSOFT, SHAPE_PRESERVING
from tensorcore_audit.readers.onnx.values import Attributes


class Node(NamedTuple):
    inputs: list[Tensor]  # padded, so that an optional input can be indexed
    given: int
    out: Tensor
    attributes: Attributes


class Part(NamedTuple):
    kind: Kind
    work: Work
    weights: str | None = None
    suffix: str = ""


Describe = Callable[[Node], list[Part]]


def _with(found: Work, trait: Trait) -> Work:
    return found._replace(traits=found.traits | {trait})


def _matmul(node: Node, right: int = 1) -> list[Part]:
    a, b = (
        operand.transposed() if node.attributes.get(f"trans{side}") else operand
        for side, operand in (("A", node.inputs[0]), ("B", node.inputs[right]))
    )
    if node.attributes.get("transBatchA") or node.attributes.get("transBatchB"):
        return [Part("matmul", Work())]
    return [Part("matmul", shapes.matmul(a, b), b.dtype if b.dtype != a.dtype else None)]


def _integer_matmul(node: Node) -> list[Part]:
    (part,) = _matmul(node)
    signed = node.inputs[0].dtype == node.inputs[1].dtype == "s8"  # all that the CUDA provider takes
    return [part._replace(work=_with(part.work, Trait.UNCERTAIN_PATH if signed else Trait.HOST_FALLBACK))]


def _packed_matmul(node: Node) -> list[Part]:
    x, given = node.inputs[0], node.attributes
    rows = x.elements(0, -1) if x.dims else None
    return [Part("matmul", work(rows, given.get("N"), given.get("K")), f"s{given.get('bits', 4)}")]


def _conv(node: Node, weight: int = 1, *, transposed: bool = False) -> list[Part]:
    groups = node.attributes.get("group", 1)
    found = shapes.convolution(node.inputs[0], node.inputs[weight], node.out, groups, transposed=transposed)
    return [Part("conv", found)]


def _einsum(node: Node) -> list[Part]:
    equation = node.attributes.get("equation", b"").decode(errors="replace")
    steps = shapes.einsum(equation, node.inputs[: node.given]) if node.given else []
    parts = [Part("matmul", step, suffix=f"/{index}" * (len(steps) > 1)) for index, step in enumerate(steps)]
    return parts or [Part("memory", Work())]


def _recurrence(node: Node) -> list[Part]:
    x, weight, state_weight = node.inputs[:3]
    steps, rows = (x.dim(1), x.dim(0)) if node.attributes.get("layout") else (x.dim(0), x.dim(1))
    elements = total(weight.elements(), state_weight.elements())
    return [Part("recurrence", shapes.recurrence(steps, rows, state_weight, elements))]


def _heads(tensor: Tensor, count: Size) -> tuple[Size, Size, Size]:
    """Heads, sequence length and head size of a (B, S, H*D) or a (B, H, S, D) tensor."""
    if len(tensor.dims or ()) == 4:
        return tensor.dim(1), tensor.dim(2), tensor.dim(3)
    return count, tensor.dim(1), divide(tensor.dim(2), count)


def _with_past(keys: Size, past: Tensor) -> Size:
    return total(keys, past.dim(-2)) if past.dtype else keys


def _attention(node: Node, past: int) -> list[Part]:
    query, key, value = node.inputs[:3]
    given = node.attributes
    query_heads = given.get("q_num_heads", given.get("num_heads"))
    key_heads = given.get("kv_num_heads", query_heads)
    heads, queries, head_size = _heads(query, query_heads)
    if len(query.dims or ()) == 5:  # (B, S, H, 3, D)
        keys, head_size, value_size = queries, query.dim(4), query.dim(4)
    elif not key.dtype:  # Q, K and V packed along the last axis
        head_size = value_size = divide(query.dim(2), total(query_heads, key_heads, key_heads))
        keys = queries
    else:
        keys = _heads(key, key_heads)[1]
        value_size = _heads(value, key_heads)[2] if value.dtype else head_size
    keys = _with_past(keys, node.inputs[past])
    return [
        Part(
            "attention",
            shapes.attention(product((query.dim(0), heads)), queries, keys, head_size, value_size),
        )
    ]


def _projected_attention(node: Node, past: int = 4) -> list[Part]:
    x, weight = node.inputs[:2]
    heads = node.attributes.get("num_heads")
    sizes = node.attributes.get("qkv_hidden_sizes") or [divide(weight.dim(-1), 3)]
    core = shapes.attention(
        product((x.dim(0), heads)),
        x.dim(1),
        _with_past(x.dim(1), node.inputs[past]),
        divide(sizes[0], heads),
        divide(sizes[-1], heads),
    )
    return [Part("matmul", shapes.matmul(x, weight), suffix="/qkv"), Part("attention", core)]


def _marked(describe: Describe, trait: Trait) -> Describe:
    return lambda node: [part._replace(work=_with(part.work, trait)) for part in describe(node)]


def _on_host(describe: Describe) -> Describe:
    return _marked(describe, Trait.HOST_FALLBACK)


def _uncertain(kind: Kind) -> Describe:
    return _marked(lambda node: [Part(kind, Work())], Trait.UNCERTAIN_PATH)


_ROWS: tuple[tuple[str, str, Describe], ...] = (
    ("", "MatMul Gemm", _matmul),
    ("", "Conv", _conv),
    ("", "ConvTranspose", lambda node: _conv(node, transposed=True)),
    ("", "DeformConv", _marked(_conv, Trait.UNCERTAIN_PATH)),
    ("", "Einsum", _einsum),
    ("", "Attention", lambda node: _attention(node, past=4)),
    ("", "RNN LSTM GRU", _recurrence),
    ("", "MatMulInteger", _integer_matmul),
    ("", "QLinearMatMul", _on_host(lambda node: _matmul(node, right=3))),
    ("", "QLinearConv", _on_host(lambda node: _conv(node, weight=3))),
    ("", "ConvInteger", _on_host(_conv)),
    (MICROSOFT, "FusedMatMul TransposeMatMul FusedGemm GemmFloat8 GemmFastGelu", _matmul),
    (MICROSOFT, "MatMulNBits", _packed_matmul),
    (MICROSOFT, "MatMulBnb4", lambda node: [part._replace(weights="nf4") for part in _packed_matmul(node)]),
    (MICROSOFT, "DynamicQuantizeMatMul MatMulIntegerToFloat MatMulInteger16", _on_host(_matmul)),
    (MICROSOFT, "QGemm", _on_host(lambda node: _matmul(node, right=3))),
    (MICROSOFT, "FusedConv", _conv),
    (MICROSOFT, "Attention", _projected_attention),
    (MICROSOFT, "QAttention", _marked(lambda node: _projected_attention(node, past=8), Trait.UNCERTAIN_PATH)),
    (MICROSOFT, "MultiHeadAttention", lambda node: _attention(node, past=6)),
    (MICROSOFT, "GroupQueryAttention", _marked(lambda node: _attention(node, past=3), Trait.PADS_ROWS)),
    (MICROSOFT, "MoE QMoE", _uncertain("matmul")),
    (MICROSOFT, "NhwcConv QLinearConv", _uncertain("conv")),
    (MICROSOFT, "DynamicQuantizeLSTM", _on_host(_uncertain("recurrence"))),
    (
        MICROSOFT,
        "DecoderMaskedMultiHeadAttention DecoderMaskedSelfAttention DecoderAttention PackedAttention "
        "PackedMultiHeadAttention LongformerAttention SparseAttention PagedAttention",
        _uncertain("attention"),
    ),
)
CONTRACTION_OPS = {(domain, name): describe for domain, names, describe in _ROWS for name in names.split()}

_RUNTIME_MEMORY_OPS = (
    f"{SHAPE_PRESERVING} SkipLayerNormalization SkipSimplifiedLayerNormalization EmbedLayerNormalization "
    "BiasSplitGelu QuantizeLinear DequantizeLinear QLinearAdd QLinearMul QLinearConcat QLinearAveragePool "
    "QLinearGlobalAveragePool QLinearWhere GatherBlockQuantized RemovePadding RestorePadding "
    "RelativePositionBias GemmaRotaryEmbedding GridSample Pad Range NGramRepeatBlock"
)
# An allow-list, so that an op added to the standard later is unknown until someone has looked at it.
_STANDARD_MEMORY_OPS = """
    Abs Acos Acosh Add AffineGrid And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization
    Bernoulli BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor BlackmanWindow Cast CastLike Ceil
    Celu CenterCropPad Clip Col2Im Compress Concat ConcatFromSequence Constant ConstantOfShape Cos Cosh
    CumProd CumSum DepthToSpace DequantizeLinear Div Dropout DynamicQuantizeLinear Elu Equal Erf Exp Expand
    EyeLike Flatten Floor Gather GatherElements GatherND Gelu GlobalAveragePool GlobalLpPool GlobalMaxPool
    Greater GreaterOrEqual GridSample GroupNormalization HammingWindow HannWindow HardSigmoid HardSwish
    Hardmax Identity If InstanceNormalization IsInf IsNaN LRN LayerNormalization LeakyRelu Less LessOrEqual
    Log LogSoftmax Loop LpNormalization LpPool Max MaxPool MaxRoiPool MaxUnpool Mean
    MeanVarianceNormalization MelWeightMatrix Min Mish Mod Mul Multinomial Neg NegativeLogLikelihoodLoss
    NonMaxSuppression NonZero Not OneHot Optional OptionalGetElement OptionalHasElement Or PRelu Pad Pow
    QuantizeLinear RMSNormalization RandomNormal RandomNormalLike RandomUniform RandomUniformLike Range
    Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd
    ReduceSum ReduceSumSquare Relu Reshape Resize ReverseSequence RoiAlign RotaryEmbedding Round Scan
    Scatter ScatterElements ScatterND Selu SequenceAt SequenceConstruct SequenceEmpty SequenceErase
    SequenceInsert SequenceLength SequenceMap Shape Shrink Sigmoid Sign SimplifiedLayerNormalization Sin
    Sinh Size Slice Softmax SoftmaxCrossEntropyLoss Softplus Softsign SpaceToDepth Split SplitToSequence
    Sqrt Squeeze Sub Sum Swish Tan Tanh TensorScatter ThresholdedRelu Tile TopK Transpose Trilu Unique
    Unsqueeze Upsample Where Xor MemcpyFromHost MemcpyToHost DequantizePacked Expm1 GeGLU Log1p LogCumSumExp
    Pack SwiGLU Unpack
"""
MEMORY_OPS = frozenset(
    [("", name) for name in _STANDARD_MEMORY_OPS.split()]
    + [(MICROSOFT, name) for name in _RUNTIME_MEMORY_OPS.split()]
)
