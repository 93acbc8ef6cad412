"""PyTorch: its TF32 switches, and its rules."""

from tensorcore_audit.frameworks.pytorch.attention import why_unfused
from tensorcore_audit.frameworks.pytorch.slow_paths import slow_paths, takes_scalar_kernel
from tensorcore_audit.model.frameworks import Framework

PYTORCH = Framework(
    name="pytorch",
    aliases=("torch",),
    tf32_by_default=("conv", "recurrence"),
    tf32_switch='torch.set_float32_matmul_precision("high")',
    cudnn_tf32_switch="torch.backends.cudnn.allow_tf32 = True",
    why_unfused=why_unfused,
    takes_scalar_kernel=takes_scalar_kernel,
    slow_paths=slow_paths,
)
