"""The registry of frameworks. One with rules of its own has a module; the others are a row here."""

import re

from tensorcore_audit.frameworks.pytorch import PYTORCH
from tensorcore_audit.model.frameworks import Framework
from tensorcore_audit.model.kinds import CONTRACTIONS
from tensorcore_audit.model.problems import did_you_mean

__all__ = ["FRAMEWORKS", "ONNX_RUNTIME", "PYTORCH", "TENSORRT", "parse_framework"]

ONNX_RUNTIME = Framework(
    name="onnxruntime",
    aliases=("ort", "onnx", "onnx_runtime"),
    tf32_by_default=CONTRACTIONS,
    tf32_switch="the CUDA provider's use_tf32=1",
)
TENSORRT = Framework(name="tensorrt", tf32_by_default=CONTRACTIONS, tf32_switch="BuilderFlag.TF32")
FRAMEWORKS = (
    PYTORCH,
    ONNX_RUNTIME,
    TENSORRT,
    Framework(
        name="tensorflow", tf32_by_default=CONTRACTIONS, tf32_switch="enable_tensor_float_32_execution(True)"
    ),
    Framework(name="triton", tf32_by_default=CONTRACTIONS, tf32_switch='input_precision="tf32"'),
    Framework(name="cublas", tf32_by_default=(), tf32_switch="CUBLAS_COMPUTE_32F_FAST_TF32"),
)


def parse_framework(text: str) -> Framework:
    """Raises ValueError."""
    spelling = re.sub(r"[\s-]", "_", text.strip().lower())
    for framework in FRAMEWORKS:
        if spelling in (framework.name, *framework.aliases):
            return framework
    names = [framework.name for framework in FRAMEWORKS]
    hint = did_you_mean(spelling, names) or f"; use one of {', '.join(names)}"
    raise ValueError(f'unknown framework "{text}"{hint}')
