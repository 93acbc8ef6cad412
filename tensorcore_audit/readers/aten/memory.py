"""PyTorch ops that multiply no matrices. It is an allow-list: an op that is not here is unknown."""

import re
from functools import cache

_LONGEST_NAME = 200
_COLLECTIVES = ("c10d::", "_c10d_functional::", "c10d_functional::", "record_param_comms")
_QUANTISERS = re.compile(r"quantized_decomposed::((de)?quantize|choose_qparams)")
_DECORATION = re.compile(
    r"^(?:(?:foreach|special|native|cudnn|unsafe|fused|thnn|new|functional|amp)_)+"
    r"|(?:_forward|_copy|_like|_out|_with_indices|_impl|_functional){0,4}(?:_backward\w*+)?$"
    r"|(?<=[a-z_])[123]d"
)
_FAMILIES = re.compile(
    r"(?:batch_norm|bitwise|logical|embedding|upsample|fake_quantize|quantize_per|index|masked|unique|sym"
    r"|assert|is|empty|hist|pad|view|reshape|weight_norm|scatter|clamp|rand|bessel|modified_bessel|nll_loss"
    r"|ctc_loss|grid_sampler|autocast_to|moving_avg_obs|as_strided|binary_cross_entropy)(?:_\w+|n|int|perm|c)?"
    r"|(?:adaptive_|fractional_)?(?:avg|max)_(?:un)?pool|(?:reflection|replication)_pad|\w+_window"
    r"|(?:arc|a)?(?:sin|cos|tan)h?2?"
)
_NAMES = frozenset(
    """
    abs absolute add add_relu addcdiv addcmul addr and angle ceil celu clip complex conj conj_physical
    copysign cross deg2rad digamma div divide elu entr eq erf erfc erfcx erfinv exp exp2 expit expm1 fix
    float_power floor floor_divide fmax fmin fmod frac frexp gammaln gcd ge gelu ger glu greater
    greater_equal gt hardshrink hardsigmoid hardswish hardtanh heaviside hypot i0 i0e i1 i1e iand igamma
    igammac ilshift imag ior irshift isclose isfinite isin isinf isnan isneginf isposinf isreal ixor kron
    lcm ldexp le leaky_relu lerp less less_equal lgamma log log10 log1p log2 log_sigmoid logaddexp
    logaddexp2 logit lshift lt maximum minimum mish mul multiply nan_to_num ndtr ndtri ne neg negative
    nextafter not_equal or outer polar polygamma positive pow prelu prelu_kernel rad2deg real reciprocal
    relu relu6 remainder round rrelu rrelu_with_noise rshift rsqrt rsub s_where sgn sigmoid sign signbit
    silu sinc softplus softshrink sqrt square sub subtract threshold true_divide trunc where xlog1py xlogy
    xor linalg_cross

    all allclose amax amin aminmax any argmax argmin argsort argwhere bincount bucketize cosine_similarity
    count_nonzero cummax cummax_helper cummin cummin_helper cumprod cumsum diff equal frobenius_norm
    kthvalue linalg_vector_norm logcumsumexp logsumexp max mean median min mode msort nanmean nanmedian
    nanquantile nansum nonzero nonzero_static norm norm_except_dim pairwise_distance powsum prod quantile
    renorm searchsorted segment_reduce sort std std_mean sum sum_to_size topk trace var var_mean

    softmax log_softmax safe_softmax layer_norm rms_norm group_norm instance_norm dropout alpha_dropout
    feature_dropout feature_alpha_dropout lstm_cell gru_cell cross_entropy_loss mse_loss l1_loss
    smooth_l1_loss huber_loss kl_div adam adamw adagrad sgd non_finite_check_and_unscale update_scale
    dequantize transform_bias_rescale_qkv rnn_flatten_weight init_dropout_state convert_weight_to_int4pack

    adjoint alias atleast block_diag broadcast_tensors broadcast_to cartesian_prod cat channel_shuffle chunk
    chunk_cat clone col2im column_stack concat concatenate constant_pad_nd contiguous copy copy_from detach
    diag diag_embed diagflat diagonal diagonal_scatter dsplit dstack expand expand_as flatten
    flatten_dense_tensors flip fliplr flipud gather hsplit hstack im2col item lift lift_fresh
    local_scalar_dense mH mT matrix_H meshgrid moveaxis movedim narrow numpy_T one_hot pack_padded_sequence
    permute pin_memory pixel_shuffle pixel_unshuffle put ravel record_stream repeat repeat_interleave resize
    resize_as resolve_conj resolve_neg roll rot90 select select_scatter set slice slice_scatter split
    split_with_sizes squeeze stack swapaxes swapdims t take take_along_dim tensor_split tile to transpose
    tril triu type_as unbind unflatten unfold unsqueeze vsplit vstack

    arange bernoulli binomial cauchy efficientzerotensor exponential eye fill fill_diagonal full geometric
    linspace log_normal logspace multinomial normal numel ones poisson random range scalar_tensor selu
    shape_as_tensor size tril_indices triu_indices uniform zero zeros
    """.split()  # noqa: SIM905
)


@cache
def is_memory_op(name: str) -> bool:
    if name.startswith(_COLLECTIVES) or _QUANTISERS.match(name):
        return True
    if len(name) > _LONGEST_NAME:
        return False
    namespace, _, bare = name.partition("::")
    plain = _DECORATION.sub("", bare.strip("_")).strip("_")
    return namespace in ("aten", "prims") and (plain in _NAMES or bool(_FAMILIES.fullmatch(plain)))
