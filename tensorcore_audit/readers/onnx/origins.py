"""Follows weights, dequantised values and broadcast products from node to node."""

from tensorcore_audit.frameworks import onnxruntime, tensorrt
from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.readers.onnx.info import Info, Origin
from tensorcore_audit.readers.onnx.products import factors_of
from tensorcore_audit.readers.onnx.values import Attributes

_CASTS = frozenset({"Identity", "Cast", "CastLike"})
_VIEWS = frozenset({"Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Slice", "Split", "Expand"})
# Their other inputs only say how: a shape, indices, a scale.
_LIKE_FIRST = _CASTS | _VIEWS | {"Tile", *tensorrt.QUANTISERS, *tensorrt.DEQUANTISERS}
_KEEP_QUANTISATION = _CASTS | _VIEWS | {"MaxPool"}
_GATHERS = frozenset({"Gather", "GatherND", "GatherBlockQuantized"})
_ARITHMETIC = frozenset({"Add", "Sub", "Mul", "Div"})


def _gathers_matrices(op_type: str, operands: list[Info], attributes: Attributes) -> bool:
    data, indices = operands[0].tensor, operands[-1].tensor
    if op_type == "GatherND":
        return data.rank - int(attributes.get("batch_dims", 0)) - (indices.dim(-1) or data.rank) >= 2
    return data.rank >= 3


def _side(op_type: str, operands: list[Info], attributes: Attributes, out: Info) -> tuple[bool, bool]:
    """Whether the result is a weight, and whether it is rows that were looked up in one."""
    first = operands[0]
    if all(each.is_weight for each in operands):
        return True, False
    if op_type in _LIKE_FIRST:
        return first.is_weight, first.origin.is_lookup
    if op_type in _GATHERS and first.is_weight:
        is_expert = _gathers_matrices(op_type, operands, attributes)
        return is_expert, not is_expert
    if op_type in _ARITHMETIC and all(each.is_weight or each.origin.is_lookup for each in operands):
        is_scaled_weight = all(each.is_weight or each.dims != out.dims for each in operands)
        return is_scaled_weight, not is_scaled_weight
    return False, False


def _dequantised(op_type: str, operands: list[Info], attributes: Attributes) -> Origin:
    data, scale = operands[0], operands[min(1, len(operands) - 1)].tensor
    stored: Dtype | None = tensorrt.DEQUANTISERS[op_type] or data.tensor.dtype
    scale_rank = 0 if scale.elements() == 1 else scale.rank
    is_matrix = data.is_weight and data.tensor.rank == 2
    scales = onnxruntime.scales_of(scale_rank, attributes) if is_matrix else None
    return Origin(stored_as=stored, scales=scales)


def _origin(op_type: str, operands: list[Info], attributes: Attributes) -> Origin:
    first = operands[0]
    if op_type in tensorrt.DEQUANTISERS:
        return _dequantised(op_type, operands, attributes)
    if op_type == "Identity":
        return first.origin
    is_repeated = op_type == "Expand" and first.dims is not None
    kept_dims = first.origin.own_dims if op_type in _CASTS or is_repeated else None
    return Origin(
        stored_as=first.origin.stored_as if op_type in _KEEP_QUANTISATION else None,
        own_dims=kept_dims or (first.dims if is_repeated else None),
        factors=first.origin.factors if op_type in _CASTS else factors_of(op_type, operands, attributes),
    )


def traced(out: Info, op_type: str, operands: list[Info], attributes: Attributes) -> Info:
    """A node's result, with where it came from."""
    if not operands:
        return out
    is_weight, is_lookup = _side(op_type, operands, attributes, out)
    origin = _origin(op_type, operands, attributes)._replace(is_lookup=is_lookup)
    return out._replace(is_weight=is_weight or out.is_weight, origin=origin)
