"""From operands to work, for every framework."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from tensorcore_audit.model.sizes import Size, Sizes, divide, either, product
from tensorcore_audit.model.work import Conv, Gemm, Layout, Recurrence
from tensorcore_audit.readers.common.operands import Tensor, broadcast


def matmul(a: Tensor, b: Tensor) -> Gemm:
    """numpy's matmul. A weight on the left is turned round, so that `n` stays its output dimension."""
    if (a.is_weight or (a.rank > 1 and b.rank == 1)) and not b.is_weight:
        a, b = b.transposed(), a.transposed()
    if not b.dims:
        return Gemm(k=a.dim(-1))
    k, n = (b.dims[0], 1) if b.rank == 1 else b.dims[-2:]
    k = either(k, a.dim(-1))
    if b.rank <= 2:
        return Gemm(a.elements(0, -1) if a.dims else None, n, k, 1)
    if not a.dims:
        return Gemm(None, n, k)
    pairs = zip_longest(a.dims[-3::-1], b.dims[-3::-1], fillvalue=1)
    return Gemm(a.dim(-2) if a.rank > 1 else 1, n, k, product(broadcast(*pair) for pair in pairs))


def linear(x: Tensor, weight: Tensor) -> Gemm:
    return matmul(x._replace(is_weight=False), weight.transposed()._replace(is_weight=True))


def recurrence(steps: Size, batch: Size, state_weight: Tensor, parameters: Size) -> Recurrence:
    return Recurrence(steps, batch, state_weight.dim(-2), state_weight.dim(-1), parameters)


class ConvSettings(NamedTuple):
    """One number stands for every axis."""

    groups: Size = None
    stride: Sequence[int] | None = None
    padding: Sequence[int] | None = None
    dilation: Sequence[int] | None = None
    transposed: bool = False
    layout: Layout | None = None


def _for_each_axis(values: Sequence[int] | None, axes: int) -> tuple[int, ...] | None:
    return (tuple(values) * axes)[:axes] if values else None


def _out_size(size: Sizes | None, taps: Sizes, *settings: tuple[int, ...] | None) -> Sizes | None:
    stride, padding, dilation = settings
    if not (size and stride and padding and dilation):
        return None
    axes = zip(size, taps, stride, padding, dilation, strict=False)
    return tuple(
        (length + 2 * pad - gap * (width - 1) - 1) // step + 1 if length and width and step else None
        for length, width, step, pad, gap in axes
    )


def convolution(x: Tensor, weight: Tensor, out: Tensor, settings: ConvSettings) -> Conv | None:
    """The dimensions are in channels-first order, whatever the layout in memory."""
    if not weight.dims or weight.rank < 3:
        return None
    outer, group_channels, taps = weight.dims[0], weight.dims[1], weight.dims[2:]
    axes, transposed = len(taps), settings.transposed
    stride, padding, dilation = (
        _for_each_axis(each, axes) for each in (settings.stride, settings.padding, settings.dilation)
    )
    size, out_size = (each.dims[-axes:] if each.dims else None for each in (x, out))
    if not transposed:
        out_size = out_size or _out_size(size, taps, stride, padding, dilation)
    # The weight's first axis spans one side's channels. The other side's are split among the groups.
    whole_side, split_side = (x, out) if transposed else (out, x)
    groups = either(settings.groups, divide(split_side.dim(-axes - 1), group_channels))
    split_channels = product((groups, group_channels))
    batched = whole_side if whole_side.dims else split_side
    return Conv(
        batch=batched.elements(0, -axes - 1) if batched.dims else None,
        in_channels=outer if transposed else split_channels,
        out_channels=split_channels if transposed else outer,
        size=size,
        filter=taps,
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
        layout=settings.layout,
        out_size=out_size,
        transposed=transposed,
        group_channels=group_channels,
    )
