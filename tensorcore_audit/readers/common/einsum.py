"""An einsum as the matmuls that it takes."""

import re
from collections.abc import Sequence

from tensorcore_audit.model.sizes import Size, product
from tensorcore_audit.model.work import Gemm
from tensorcore_audit.readers.common.operands import Tensor, broadcast

_Term = dict[str, Size]  # by label; those of an ellipsis start with a dot


def _labelled(term: str, operand: Tensor) -> _Term:
    dims = operand.dims or ()
    before, dots, after = term.partition("...")
    hidden = [f".{index}" for index in reversed(range(len(dims) - len(before) - len(after)))] if dots else []
    labels = [*before, *hidden, *after]
    if operand.dims is None or len(labels) != len(dims):
        return dict.fromkeys([*before, *after, *([".0"] if dots else [])])
    return dict(zip(labels, dims, strict=True))


def _output_labels(equation: str, terms: list[_Term]) -> set[str]:
    inputs, arrow, output = equation.partition("->")
    kept = set(output) if arrow else {label for label in inputs if inputs.count(label) == 1}
    if not arrow or "..." in output:
        kept |= {label for term in terms for label in term if label.startswith(".")}
    return kept


def _pair(left: _Term, right: _Term, sizes: _Term, needed: set[str]) -> Gemm | None:
    """None where the pair sums over no shared index."""
    shared = left.keys() & right.keys()
    if not shared - needed:
        return None
    groups = (
        (left.keys() - shared) & needed,
        (right.keys() - shared) & needed,
        shared - needed,
        shared & needed,
    )
    m, n, k, batch = (product(sizes[label] for label in group) for group in groups)
    return Gemm(m, n, k, batch)


def einsum(equation: str, operands: Sequence[Tensor]) -> list[Gemm]:
    """One matmul for each pair that sums over a shared index, from left to right."""
    equation = re.sub(r"\s", "", equation)
    written = equation.partition("->")[0].split(",")
    if len(written) != len(operands):
        return [Gemm()]
    terms = list(map(_labelled, written, operands))
    kept = _output_labels(equation, terms)
    left, left_is_weight, steps = terms[0], operands[0].is_weight, []
    for index, right in enumerate(terms[1:], 1):
        needed = kept.union(*terms[index + 1 :])
        sizes = {label: broadcast(left.get(label, 1), right.get(label, 1)) for label in left | right}
        is_turned = left_is_weight and not operands[index].is_weight
        if step := _pair(right, left, sizes, needed) if is_turned else _pair(left, right, sizes, needed):
            steps.append(step)
        left = {label: size for label, size in sizes.items() if label in needed}
        left_is_weight = left_is_weight and operands[index].is_weight
    return steps
