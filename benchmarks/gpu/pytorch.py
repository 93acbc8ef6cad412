"""torch, for the checks that borrow the machine's own copy."""

from typing import Any

from benchmarks.corpus import Unavailable


def cuda_torch() -> Any:
    try:
        import torch
    except ImportError as error:
        raise Unavailable("torch is not installed") from error
    if not torch.cuda.is_available():
        raise Unavailable(f"torch {torch.__version__} sees no GPU")
    return torch
