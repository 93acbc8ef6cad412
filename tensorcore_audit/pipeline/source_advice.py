from tensorcore_audit.model.placed import PlacedOp


def source_advice(placed: PlacedOp) -> str | None:
    return None
