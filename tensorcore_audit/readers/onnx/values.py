"""Evaluates the small integer tensors from which ONNX models compute their shapes.

Values are object arrays in which None is a size that is not known, so one unbound dimension
does not hide the others.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

Value = NDArray[Any]
Attributes = dict[str, Any]
MAX_ELEMENTS = 1024
_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)


def as_value(data: object) -> Value:
    return np.asarray(data, dtype=object)


def constant(tensor: TensorProto) -> Value | None:
    if tensor.data_type == TensorProto.STRING:
        return None
    if tensor.data_location == TensorProto.EXTERNAL or math.prod(tensor.dims) > MAX_ELEMENTS:
        return None
    if tensor.data_type in _FLOATS and math.prod(tensor.dims) > 8:  # a weight, not a scale
        return None
    try:
        return numpy_helper.to_array(tensor).astype(object)
    except (ValueError, TypeError, KeyError):  # the data is absent
        return None


def _each(function: Callable[..., Any]) -> Callable[..., Value]:
    def known(*items: Any) -> Any:
        return None if None in items else function(*items)

    return lambda _, *values: as_value(np.frompyfunc(known, len(values), 1)(*values))


def _ints(value: Any) -> list[int]:
    return [int(item) for item in np.ravel(value)]


def _small(shape: list[int]) -> list[int]:
    if math.prod(shape) > MAX_ELEMENTS:
        raise ValueError("too large to be a shape")
    return shape


def _axes(attributes: Attributes, given: Value | None) -> tuple[int, ...] | None:
    axes = attributes.get("axes", given)
    return None if axes is None else tuple(_ints(axes))


def _slice(attributes: Attributes, data: Value, *inputs: Value | None) -> Value:
    given = dict(zip(("starts", "ends", "axes", "steps"), inputs, strict=False)) | attributes
    starts, ends = _ints(given["starts"]), _ints(given["ends"])
    axes = range(len(starts)) if given.get("axes") is None else _ints(given["axes"])
    steps = [1] * len(starts) if given.get("steps") is None else _ints(given["steps"])
    index = [slice(None)] * data.ndim
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        index[axis] = slice(*bounds)
    return data[tuple(index)]


def _cast(attributes: Attributes, data: Value) -> Value:
    to = attributes["to"]
    return _each(float if to in _FLOATS else bool if to == TensorProto.BOOL else int)(attributes, data)


def _filled(attributes: Attributes, shape: Value) -> Value:
    fill = constant(attributes["value"]) if "value" in attributes else as_value(0.0)
    return np.full(_small(_ints(shape)), None if fill is None else fill.item(), dtype=object)


def _range(_: Attributes, *bounds: Value) -> Value:
    numbers = range(*(bound.item() for bound in bounds))
    _small([len(numbers)])
    return as_value(list(numbers))


def _choose(condition: Any, if_true: Any, if_false: Any) -> Any:
    return None if condition is None else if_true if condition else if_false


def _equal(left: Any, right: Any) -> Any:
    # Exporters compare sizes with -1 to resolve `expand`, and an unknown size is never negative.
    if None in (left, right):
        return False if -1 in (left, right) else None
    return left == right


def _divide(top: Any, bottom: Any) -> Any:
    return int(top / bottom) if isinstance(top, int) else top / bottom


def _product(attributes: Attributes, data: Value, axes: Value | None = None) -> Value:
    if data.ndim != 1:
        raise ValueError("not a shape")
    result = None if None in data.tolist() else reduce(operator.mul, data, 1)
    return as_value([result] if attributes.get("keepdims", 1) else result)


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": _divide,
    "Mod": operator.mod,
    "Neg": operator.neg,
    "Abs": abs,
    "Min": lambda *items: min(items),
    "Max": lambda *items: max(items),
    "Floor": lambda item: float(math.floor(item)),
    "Ceil": lambda item: float(math.ceil(item)),
    "Sqrt": math.sqrt,
    "Less": operator.lt,
    "Greater": operator.gt,
    "Not": operator.not_,
    "And": operator.and_,
    "Or": operator.or_,
}
_EVALUATORS: dict[str, Callable[..., Any]] = {
    **{name: _each(function) for name, function in _ELEMENTWISE.items()},
    "Identity": lambda _, data: data,
    "Cast": _cast,
    "Slice": _slice,
    "Range": _range,
    "ConstantOfShape": _filled,
    "ReduceProd": _product,
    "Equal": lambda _, *values: np.frompyfunc(_equal, 2, 1)(*values),
    "Where": lambda _, *values: np.frompyfunc(_choose, 3, 1)(*values),
    "Gather": lambda given, data, indices: np.take(data, indices.astype(np.int64), given.get("axis", 0)),
    "Concat": lambda given, *parts: np.concatenate(parts, given.get("axis", 0)),
    "Unsqueeze": lambda given, data, axes=None: np.expand_dims(data, _axes(given, axes) or ()),
    "Squeeze": lambda given, data, axes=None: np.squeeze(data, _axes(given, axes)),
    "Reshape": lambda _, data, shape: data.reshape(_ints(shape)),
    "Transpose": lambda given, data: data.transpose(given.get("perm")),
    "Expand": lambda _, data, shape: np.broadcast_to(
        data, np.broadcast_shapes(data.shape, _small(_ints(shape)))
    ),
}


def evaluate(op_type: str, attributes: Attributes, inputs: list[Value | None]) -> Value | None:
    """The op's result, or None if it cannot be worked out."""
    if op_type not in _EVALUATORS:
        return None
    try:
        result = as_value(_EVALUATORS[op_type](attributes, *inputs))
    except (
        TypeError,
        ValueError,
        LookupError,
        ArithmeticError,
        AttributeError,
    ):  # an unknown or invalid operand
        return None
    is_sane = result.size <= MAX_ELEMENTS and all(abs(item or 0) < 1 << 64 for item in result.flat)
    return result if is_sane else None
