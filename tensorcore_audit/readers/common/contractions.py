"""From operand shapes to m, n, k, batch and FLOPs, for every framework."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from tensorcore_audit.model.graph import Shape, Size, Trait, product

Dims = tuple[Size, ...]


class Tensor(NamedTuple):
    dims: Dims | None = None
    dtype: str | None = None
    is_weight: bool = False
    is_strided: bool = False  # its last axis is not contiguous

    def dim(self, axis: int) -> Size:
        return self.dims[axis] if self.dims and -len(self.dims) <= axis < len(self.dims) else None

    def elements(self, start: int = 0, stop: int | None = None) -> Size:
        return None if self.dims is None else product(self.dims[start:stop])

    def transposed(self) -> "Tensor":
        return self._replace(dims=self.dims and (*self.dims[:-2], *self.dims[-2:][::-1]))


class Work(NamedTuple):
    shape: Shape = Shape()
    flops: Size = None
    traits: frozenset[Trait] = frozenset()


def work(m: Size, n: Size, k: Size, batch: Size = 1) -> Work:
    shape = Shape(m, n, k, batch)
    return Work(shape, shape.flops)


def either(*sizes: Size) -> Size:
    return next((size for size in sizes if size is not None), None)


def divide(size: Size, by: Size) -> Size:
    return size // by if size is not None and by else None


def total(*sizes: Size) -> Size:
    return None if None in sizes else sum(size or 0 for size in sizes)


def _broadcast(left: Size, right: Size) -> Size:
    return right if left == 1 else left if right == 1 else either(left, right)


def matmul(a: Tensor, b: Tensor) -> Work:
    """numpy's matmul. A weight on the left is turned round, so that `n` stays its output dimension."""
    a_is_matrix, b_is_vector = len(a.dims or ()) > 1, len(b.dims or ()) == 1
    if (a.is_weight or (a_is_matrix and b_is_vector)) and not b.is_weight:
        a, b = b.transposed(), a.transposed()
    if not b.dims:
        return work(None, None, a.dim(-1), None)
    k, n = (b.dims[0], 1) if len(b.dims) == 1 else b.dims[-2:]
    k = either(k, a.dim(-1))
    if len(b.dims) <= 2:
        return work(a.elements(0, -1) if a.dims else None, n, k)
    if not a.dims:
        return work(None, n, k, None)
    pairs = zip_longest(a.dims[-3::-1], b.dims[-3::-1], fillvalue=1)
    return work(a.dim(-2) if len(a.dims) > 1 else 1, n, k, product(_broadcast(*pair) for pair in pairs))


def linear(x: Tensor, weight: Tensor) -> Work:
    return matmul(x._replace(is_weight=False), weight.transposed()._replace(is_weight=True))


def convolution(x: Tensor, weight: Tensor, out: Tensor, groups: Size, *, transposed: bool = False) -> Work:
    """An implicit GEMM for each group."""
    if not weight.dims or len(weight.dims) < 3:
        return Work()
    spatial = len(weight.dims) - 2
    pixels = x if transposed else out
    m = product((pixels.elements(0, -spatial - 1), pixels.elements(-spatial))) if pixels.dims else None
    if not transposed:
        groups = either(groups, divide(x.dim(-spatial - 1), weight.dims[1]))
        return work(m, divide(weight.dims[0], groups), weight.elements(1), groups)
    # Each input pixel reaches every tap; `n` stays the output channels, so a depthwise one has no tile.
    return work(m, weight.dims[1], product((divide(weight.dims[0], groups), weight.elements(2))), groups)


def convolved(x: Tensor, weight: Tensor, *parameters: Sequence[int] | None) -> Tensor:
    """The output of a convolution, given its stride, padding and dilation."""
    if not x.dims or not weight.dims or not all(parameters):
        return Tensor()
    spatial = len(weight.dims) - 2
    stride, padding, dilation = ((list(each or ()) * spatial)[:spatial] for each in parameters)
    sizes = [
        (size + 2 * pad - gap * (taps - 1) - 1) // step + 1 if size and taps and step else None
        for size, taps, step, pad, gap in zip(
            x.dims[-spatial:], weight.dims[2:], stride, padding, dilation, strict=False
        )
    ]
    return Tensor((*x.dims[: -spatial - 1], weight.dims[0], *sizes))


def attention(heads: Size, queries: Size, keys: Size, head_size: Size, value_size: Size) -> Work:
    """`heads` counts every head of every sequence."""
    flops = product((2, heads, queries, keys, total(head_size, value_size)))
    return Work(Shape(queries, keys, head_size, heads), flops)


def recurrence(steps: Size, rows: Size, state_weight: Tensor, weight_elements: Size) -> Work:
    """Each step multiplies the state, `rows` of it, by the recurrent weight."""
    shape = Shape(rows, state_weight.dim(-2), state_weight.dim(-1), steps)
    return Work(shape, product((2, steps, rows, weight_elements)))


def _labelled(term: str, operand: Tensor) -> dict[str, Size]:
    dims = operand.dims or ()
    before, dots, after = term.partition("...")
    hidden = [f".{index}" for index in reversed(range(len(dims) - len(before) - len(after)))] if dots else []
    labels = [*before, *hidden, *after]
    if operand.dims is None or len(labels) != len(dims):
        return dict.fromkeys([*before, *after, *([".0"] if dots else [])])
    return dict(zip(labels, dims, strict=True))


def einsum(equation: str, operands: Sequence[Tensor]) -> list[Work]:
    """One matmul for each pair that sums over a shared index, from left to right."""
    inputs, arrow, output = re.sub(r"\s", "", equation).partition("->")
    terms = [_labelled(term, operand) for term, operand in zip(inputs.split(","), operands, strict=False)]
    if len(terms) != len(operands) or len(terms) != inputs.count(",") + 1:
        return [Work()]
    kept = set(output) if arrow else {label for label in inputs if inputs.count(label) == 1}
    if not arrow or "..." in output:
        kept |= {label for term in terms for label in term if label.startswith(".")}
    left, left_is_weight, steps = terms[0], operands[0].is_weight, []
    for index, right in enumerate(terms[1:], 1):
        needed = kept.union(*terms[index + 1 :])
        sizes = {label: _broadcast(left.get(label, 1), right.get(label, 1)) for label in left | right}
        shared = left.keys() & right.keys()
        if shared - needed:
            groups = ((left.keys() - shared) & needed, (right.keys() - shared) & needed, shared - needed)
            m, n, k, batch = (
                product(sizes[label] for label in group) for group in (*groups, shared & needed)
            )
            turned = left_is_weight and not operands[index].is_weight
            steps.append(work(n, m, k, batch) if turned else work(m, n, k, batch))
        left = {label: size for label, size in sizes.items() if label in needed}
        left_is_weight = left_is_weight and operands[index].is_weight
    return steps
