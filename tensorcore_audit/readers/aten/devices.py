"""Work that stays on the CPU in a model that otherwise runs on a GPU."""

from msgspec import structs

from tensorcore_audit.model.graph import Op
from tensorcore_audit.model.kinds import CONTRACTIONS, Dispatch

_REMEDY = "Its operands are on the CPU, and the rest of the model is not. Move them to the GPU."


def shows_gpu(device: str, op: Op) -> bool:
    """Meta tensors stand for a GPU's where they are multiplied. Any model may be built on them first."""
    return device == "cuda" or (device == "meta" and op.kind in CONTRACTIONS)


def on_host(op: Op) -> Op:
    return structs.replace(op, dispatch=Dispatch.ON_HOST, gap=_REMEDY) if op.kind in CONTRACTIONS else op
