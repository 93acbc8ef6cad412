"""Typed work as the products and bytes that the formula takes. The work's FLOPs must be known."""

import math

from tensorcore_audit.cost.formula import Products
from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.sizes import product
from tensorcore_audit.model.work import Attention, Conv, Gemm, Recurrence

_CHANNEL_MULTIPLE = 8  # a convolution on tensor cores pads its input channels to it


def _sizes(gemm: Gemm) -> tuple[int, int, int, int]:
    return gemm.batch or 0, gemm.m or 0, gemm.n or 0, gemm.k or 0


def _result_bytes(dtype: Dtype) -> float:
    """Narrow operands give a wider result."""
    return max(dtype.bits, 32 if dtype.is_integer else 16) / 8


def of_gemm(work: Gemm, dtype: Dtype) -> Products:
    batch, m, n, k = _sizes(work)
    if work.groups and m:  # the rows are shared out among as many weights, or as many as there are rows
        batch, m = batch * min(work.groups, m), math.ceil(m / min(work.groups, m))
    bits = k * (m * dtype.bits + n * (work.weights or dtype).bits)
    return Products(batch, m, n, k, batch * bits / 8, batch * m * n * _result_bytes(dtype))


def of_conv(work: Conv, dtype: Dtype, *, on_tensor_cores: bool) -> Products:
    groups, m, n, k = _sizes(work.gemm)
    taps = product(work.filter or ()) or 1
    # A strided filter may skip some of the input, and a wide one reads each element for several outputs.
    whole_input = product((work.batch, work.in_channels, *(work.size or (None,))))
    inputs = min(whole_input or groups * m * k / taps, groups * m * k)
    outputs = product((work.batch, work.out_channels, *(work.out_size or (None,)))) or groups * m * n
    read = (inputs * dtype.bits + groups * n * k * (work.weights or dtype).bits) / 8
    if on_tensor_cores and groups == 1:
        k = math.ceil(k / taps / _CHANNEL_MULTIPLE) * _CHANNEL_MULTIPLE * taps
    is_plain = set(work.stride or (1,)) == set(work.dilation or (1,)) == {1} and groups == 1
    suits_winograd = not on_tensor_cores and is_plain and work.filter == (3, 3)
    return Products(groups, m, n, k, read, outputs * dtype.bits / 8, suits_winograd)


def of_attention(work: Attention, dtype: Dtype) -> Products:
    """Heads that share their keys are rows of one product, whose k loop covers both of attention's."""
    all_heads, query, key, head_dim = _sizes(work.gemm)
    value_dim, heads = work.value_dim or head_dim, work.heads or 1
    sharing = heads / min(work.kv_heads or heads, heads)
    seen = key - (min(query, key) - 1) / 2 if work.causal else key
    cache = all_heads / sharing * key * (head_dim + value_dim) * (work.weights or dtype).bits / 8
    rows = all_heads * query * dtype.bits / 8
    width = (head_dim + value_dim) / 2
    return Products(
        all_heads / sharing, query * sharing, width, 2 * seen, rows * head_dim + cache, rows * value_dim
    )


def as_matmuls(work: Attention) -> tuple[Gemm, Gemm]:
    """Unfused: the scores, then the values that they weigh."""
    scores = work.gemm
    return scores, Gemm(work.query, work.value_dim, work.key, scores.batch)


def one_step(work: Recurrence) -> Gemm:
    """All of a step's weights, as if they were one."""
    return Gemm(work.batch, math.ceil((work.parameters or 0) / (work.hidden or 1)), work.hidden, 1)
