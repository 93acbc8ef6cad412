"""PyTorch's contraction ops, as traces and exported programs both record them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tensorcore_audit.model.graph import Kind, Shape, Trait, product
from tensorcore_audit.readers.common import contractions as shapes
from tensorcore_audit.readers.common.contractions import Tensor, Work, divide, either, work
from tensorcore_audit.readers.torch.aten_memory import is_memory_op


class Call(dict[str, Any]):
    """Arguments by name. `out` is the first result, where it was recorded."""

    def tensor(self, name: str) -> Tensor:
        value = self.get(name)
        return value if isinstance(value, Tensor) else Tensor()

    def tensors(self, name: str) -> list[Tensor]:
        value = self.get(name)
        return [each for each in value if isinstance(each, Tensor)] if isinstance(value, list) else []

    def integers(self, name: str) -> list[int] | None:
        value = self.get(name)
        return value if isinstance(value, list) and all(isinstance(each, int) for each in value) else None

    def integer(self, name: str) -> int | None:
        value = self.get(name)
        return value if isinstance(value, int) else None


def _matmul(call: Call) -> list[Work]:
    return [shapes.matmul(call.tensor("a"), call.tensor("b"))]


def _linear(call: Call) -> list[Work]:
    return [shapes.linear(call.tensor("a"), call.tensor("b"))]


def _int4_linear(call: Call) -> list[Work]:
    a = call.tensor("a")
    n = either(call.tensor("out").dim(-1), call.tensor("scales").dim(1))
    return [work(a.dim(0), n, a.dim(-1))._replace(traits=frozenset({Trait.PADS_ROWS}))]


def _int8_linear(call: Call) -> list[Work]:
    return [_linear(call)[0]._replace(traits=frozenset({Trait.UNCERTAIN_PATH}))]


def _grouped_matmul(call: Call) -> list[Work]:
    a, b = call.tensor("a"), call.tensor("b")
    # A two-dimensional operand holds the rows of all groups, each of which meets one matrix.
    ragged = len(a.dims or ()) == 2 or len(b.dims or ()) == 2
    return [work(a.dim(-2), b.dim(-1), a.dim(-1), 1 if ragged else a.dim(0))]


def _bilinear(call: Call) -> list[Work]:
    weight = call.tensor("weight")
    return [work(call.tensor("a").elements(0, -1), weight.dim(0), weight.elements(1))]


def _einsum(call: Call) -> list[Work]:
    equation, operands = call.get("equation"), call.tensors("a")
    return shapes.einsum(equation, operands) if isinstance(equation, str) and operands else [Work()]


def _tensordot(call: Call) -> list[Work]:
    a, b, axes = call.tensor("a"), call.tensor("b"), call.integers("a_axes")
    k = None if axes is None else product(map(a.dim, axes))
    left, right = (divide(a.elements(), k), k), (k, divide(b.elements(), k))
    return [shapes.matmul(a._replace(dims=left), b._replace(dims=right))]


def _convolution(call: Call, *, transposed: bool = False) -> list[Work]:
    x, weight, out = call.tensor("a"), call.tensor("b"), call.tensor("out")
    transposed = transposed or call.get("transposed") is True
    if not out.dims:
        dilation = call.integers("dilation") if "dilation" in call else [1]
        out = shapes.convolved(x, weight, call.integers("stride"), call.integers("padding"), dilation)
    channels = -len(weight.dims or ()) + 1
    groups = either(call.integer("groups"), divide(out.dim(channels), weight.dim(1)) if transposed else None)
    return [shapes.convolution(x, weight, out, groups, transposed=transposed)]


def _transposed_convolution(call: Call) -> list[Work]:
    return _convolution(call, transposed=True)


def _weight_gradient(call: Call) -> list[Work]:
    out, size = call.tensor("out"), call.integers("weight_size")
    if size:
        return _convolution(Call(call, b=Tensor(tuple(size))))
    return [Work(Shape(product((out.dim(0), out.elements(2)))))]


def _attention(call: Call, head_axis: int = -3) -> list[Work]:
    q, k, v = call.tensor("a"), call.tensor("b"), call.tensor("value")
    sequence_axis = -2 if head_axis == -3 else -3
    heads = divide(q.elements(0, -1), q.dim(sequence_axis))
    found = shapes.attention(heads, q.dim(sequence_axis), k.dim(sequence_axis), q.dim(-1), v.dim(-1))
    facts = {
        Trait.MASKED: isinstance(call.get("mask"), Tensor),
        Trait.GROUPED_HEADS: q.dim(head_axis) != k.dim(head_axis),
        Trait.UNEQUAL_HEAD_SIZES: q.dim(-1) != v.dim(-1),
    }
    return [found._replace(traits=frozenset(trait for trait, holds in facts.items() if holds))]


def _attention_with(trait: Trait, head_axis: int = -3) -> Callable[[Call], list[Work]]:
    return lambda call: [each._replace(traits=each.traits | {trait}) for each in _attention(call, head_axis)]


def _sdpa(call: Call) -> list[Work]:
    """The fused backends take four dimensions, dense rows, and no broadcasting."""
    operands = [call.tensor(name) for name in ("a", "b", "value")]
    alike = (0,) if call.get("enable_gqa") is True else (0, 1)
    fits = all(len(each.dims or (0,) * 4) == 4 and not each.is_strided for each in operands) and all(
        len({each.dim(axis) for each in operands} - {None}) < 2 for axis in alike
    )
    return _attention_with(Trait.CHOOSES_BACKEND if fits else Trait.MATH_BACKEND)(call)


def _sdpa_on_cpu(call: Call) -> list[Work]:
    return _sdpa(Call(call, enable_gqa=True))  # the flag is dropped once the CPU's backend is chosen


def _recurrence(call: Call) -> list[Work]:
    x = call.tensor("a")
    matrices = [each for each in call.tensors("params") if len(each.dims or ()) == 2]
    if len(matrices) < 2 or not x.dims:
        return [Work()]
    elements = shapes.total(*(each.elements() for each in matrices))
    steps, rows = x.dims[1::-1] if call.get("batch_first") is True else (x.dim(0), x.dim(1))
    return [shapes.recurrence(steps, rows if len(x.dims) == 3 else 1, matrices[1], elements)]


def _cell(call: Call) -> list[Work]:
    weight = call.tensor("state_weight")
    elements = shapes.total(call.tensor("b").elements(), weight.elements())
    found = shapes.recurrence(1, call.tensor("a").elements(0, -1), weight, elements)
    return [found._replace(traits=frozenset({Trait.MADE_OF_MATMULS}))]


def _unsized(call: Call) -> list[Work]:
    return [Work(traits=frozenset({Trait.UNCERTAIN_PATH}))]


class AtenOp(NamedTuple):
    kind: Kind
    parameters: list[str]  # in schema order; the operands are renamed `a` and `b`
    size: Callable[[Call], list[Work]]
    weights: str | None


_CONV = "stride padding dilation"
_FUSED = _attention_with(Trait.PADS_ROWS)
_FUSED_SEQUENCE_FIRST = _attention_with(Trait.PADS_ROWS, head_axis=-2)
_SDPA = "_scaled_dot_product"
_ROWS: tuple[tuple[Kind, str, str, Callable[[Call], list[Work]]], ...] = (
    ("matmul", "mm bmm matmul linalg_matmul mv dot vdot _int_mm _scaled_mm _scaled_mm_v2", "a b", _matmul),
    ("matmul", "addmm baddbmm addbmm addmv _addmm_activation", "_ a b", _matmul),
    ("matmul", "linear inner", "a b", _linear),
    ("matmul", "_weight_int4pack_mm", "a b _ scales", _int4_linear),
    ("matmul", "_weight_int8pack_mm", "a b", _int8_linear),
    ("matmul", "_grouped_mm _scaled_grouped_mm _scaled_grouped_mm_v2", "a b", _grouped_matmul),
    ("matmul", "bilinear", "a b weight", _bilinear),
    ("matmul", "einsum", "equation a", _einsum),
    ("matmul", "tensordot", "a b a_axes", _tensordot),
    ("matmul", "_trilinear _cslt_sparse_mm _sparse_semi_structured_mm _mixed_dtypes_linear", "a", _unsized),
    ("matmul", "linalg_multi_dot chain_matmul", "a", _unsized),
    ("conv", "conv1d conv2d conv3d", f"a b _ {_CONV} groups", _convolution),
    ("conv", "convolution _convolution", f"a b _ {_CONV} transposed _ groups", _convolution),
    ("conv", "cudnn_convolution", "a b padding stride dilation groups", _convolution),
    ("conv", "cudnn_convolution_relu", f"a b _ {_CONV} groups", _convolution),
    ("conv", "cudnn_convolution_add_relu", f"a b _ _ _ {_CONV} groups", _convolution),
    ("conv", "_conv_depthwise2d conv_depthwise3d slow_conv_dilated2d", f"a b _ _ {_CONV}", _convolution),
    ("conv", "_slow_conv2d_forward thnn_conv_depthwise2d_forward", "a b _ _ stride padding", _convolution),
    (
        "conv",
        "conv_transpose1d conv_transpose2d conv_transpose3d",
        "a b _ _ _ _ groups",
        _transposed_convolution,
    ),
    ("conv", "cudnn_convolution_transpose", "a b _ _ _ _ groups", _transposed_convolution),
    ("conv", "convolution_backward", f"out a b _ {_CONV} transposed _ groups", _convolution),
    ("conv", "cudnn_convolution_backward_input", "_ out b _ _ _ groups", _convolution),
    ("conv", "cudnn_convolution_backward_weight", "weight_size out a _ _ _ groups", _weight_gradient),
    ("attention", "scaled_dot_product_attention", "a b value mask", _sdpa),
    ("attention", f"{_SDPA}_attention_math", "a b value", _attention_with(Trait.MATH_BACKEND)),
    ("attention", f"{_SDPA}_flash_attention_for_cpu", "a b value", _sdpa_on_cpu),
    ("attention", f"{_SDPA}_flash_attention {_SDPA}_efficient_attention", "a b value", _FUSED),
    ("attention", f"{_SDPA}_cudnn_attention _cudnn_attention_forward", "a b value", _FUSED),
    ("attention", f"{_SDPA}_cudnn_attention_backward _cudnn_attention_backward", "_ a b value", _FUSED),
    (
        "attention",
        "_flash_attention_forward _efficient_attention_forward",
        "a b value",
        _FUSED_SEQUENCE_FIRST,
    ),
    (
        "attention",
        "_flash_attention_backward _efficient_attention_backward",
        "_ a b value",
        _FUSED_SEQUENCE_FIRST,
    ),
    ("attention", "_native_multi_head_attention _transformer_encoder_layer_fwd", "a", _unsized),
    ("recurrence", "lstm gru rnn_tanh rnn_relu", "a _ params _ _ _ _ _ batch_first", _recurrence),
    ("recurrence", "_cudnn_rnn _cudnn_rnn_backward", "a params _ _ _ _ _ _ _ _ batch_first", _recurrence),
    ("recurrence", "lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell", "a _ b state_weight", _cell),
)
_WEIGHT_FORMATS = {"_weight_int4pack_mm": "s4", "_weight_int8pack_mm": "s8"}
_NEVER_NARROWED = ("dot", "vdot", "inner", "tensordot", "bilinear", "_addmm_activation", "_grouped_mm")
CONTRACTION_OPS = {
    f"aten::{name}": AtenOp(kind, parameters.split(), size, _WEIGHT_FORMATS.get(name))
    for kind, names, parameters, size in _ROWS
    for name in names.split()
}


def find_contraction(name: str) -> AtenOp | None:
    return CONTRACTION_OPS.get(name) or CONTRACTION_OPS.get(name.removesuffix("_"))


def is_autocast(name: str) -> bool:
    """In-place ops keep their dtype, and a few others take the widest among their operands."""
    return not name.endswith("_") and name.removeprefix("aten::") not in _NEVER_NARROWED


def kind_of(name: str) -> Kind:
    known = find_contraction(name)
    return known.kind if known else "memory" if is_memory_op(name) else "unknown"


def bind(op: AtenOp, positional: Sequence[Any], out: Tensor | None = None) -> Call:
    return Call({"out": out} | dict(zip(op.parameters, positional, strict=False)))


def operand_dtype(call: Call) -> str | None:
    operands = (call.tensor("a"), *call.tensors("a"), call.tensor("b"))
    return next((each.dtype for each in operands if each.dtype), None)
