"""FlashInfer."""

from tensorcore_audit.model.causes import Cause
from tensorcore_audit.placement.names.rules import Library, NameRule

LIBRARIES = (
    Library(
        "FlashInfer",
        matrix=(
            NameRule(
                "tensor_core",
                r"^flashinfer::(?:\w*PrefillWith\w*|mla::BatchMLA\w*Attention\w*)Kernel$",
                kind="attention",
            ),
            NameRule(
                "cuda_core", r"^flashinfer::\w*DecodeWith\w*Kernel$", kind="attention", cause=Cause.GEMV
            ),
        ),
        memory=(
            NameRule(
                "memory",
                r"^flashinfer::.*(?:Norm|act_and_mul|MergeStates|Rotary|Sampling|AppendPaged|Renorm|Softmax)\w*$",
            ),
        ),
    ),
)
