"""ONNX ops that multiply no matrices."""

from tensorcore_audit.frameworks import tensorrt
from tensorcore_audit.readers.onnx.shapes import MICROSOFT, SHAPE_PRESERVING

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
# Its parser goes by the op's name, and exporters write either domain.
TENSORRT_OPS = frozenset(
    (domain, name)
    for domain in ("", tensorrt.DOMAIN)
    for name in (*tensorrt.QUANTISERS, *tensorrt.DEQUANTISERS)
)
