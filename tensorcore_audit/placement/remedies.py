"""What each cause means, and what to do about it."""

from collections.abc import Callable

from tensorcore_audit.model.graph import Trait
from tensorcore_audit.model.placed import PlacedOp
from tensorcore_audit.model.symbols import short_name
from tensorcore_audit.placement.rules import REQUIRED_MULTIPLE

_TF32_SWITCHES = {
    ("pytorch", "matmul"): 'torch.set_float32_matmul_precision("high")',
    ("pytorch", "conv"): "torch.backends.cudnn.allow_tf32 = True",
    ("onnxruntime", ""): "the CUDA provider's use_tf32=1",
    ("tensorrt", ""): "BuilderFlag.TF32",
    ("tensorflow", ""): "enable_tensor_float_32_execution(True)",
    ("triton", ""): 'input_precision="tf32"',
    ("cublas", ""): "CUBLAS_COMPUTE_32F_FAST_TF32",
}
_DECLARE = "or declare its unit in a [[kernel]] entry"


def _tf32_off(placed: PlacedOp) -> str:
    graph = placed.graph
    is_cudnn = placed.op.kind in ("conv", "recurrence") and Trait.MADE_OF_MATMULS not in placed.op.traits
    library = "conv" if is_cudnn else "matmul"
    switch = _TF32_SWITCHES.get((graph.framework, library)) or _TF32_SWITCHES[graph.framework, ""]
    after = "" if graph.recorded else " Then audit with --tf32."
    older = "" if graph.target else " TF32 and bf16 need sm_80 or newer."
    return (
        f"fp32 runs on CUDA cores unless TF32 is allowed. Use bf16 or f16, or allow TF32 with {switch}, "
        f"which rounds the operands to 10 mantissa bits and so costs accuracy.{after}{older}"
    )


def _dtype_unsupported(placed: PlacedOp) -> str:
    target, dtype = placed.graph.target, placed.op.dtype or ""
    choices = ("s8",) if dtype[0] in "su" else ("f16", "bf16", "tf32")
    usable = [each for each in choices if target and target.multiplies(each)] or ["f16"]
    return (
        f"The tensor cores of {target} do not multiply {dtype}. "
        f"Use {' or '.join(usable)} if its range and accuracy suffice."
    )


def _unknown_shape(placed: PlacedOp) -> str:
    if unbound := placed.graph.unbound_dims:
        return f"A size depends on a dimension that is not bound. Pass {dim_flags(unbound)}."
    return "A size or the dtype is known only at run time. Audit a profiler trace of the model."


def _no_kernel(placed: PlacedOp) -> str:
    if any(each.placement.basis == "declared" for each in placed.kernels):
        return (
            f"A {placed.op.kind} cannot be declared to be memory work. "
            "Drop the declaration and add an exemption."
        )
    if placed.graph.recorded:
        return (
            "The recording lacks the kernel that did this op's work. "
            "Record a whole step again, with CUDA activity on."
        )
    return (
        "The plan gives no kernel that does this op's work. List one, or drop `kernels` for a library call."
    )


def _first_kernel_fact(placed: PlacedOp) -> str:
    facts = (each.placement.evidence[0] for each in placed.kernels if each.placement.unit == "unknown")
    return next(facts, "")


def _built_for_older(placed: PlacedOp) -> str:
    built = next((each.code.built_for for each in placed.offending_kernels if each.code), None)
    arch = placed.graph.target.arch if placed.graph.target else ""
    return (
        f"The code was compiled for sm_{built}, so any path under a newer __CUDA_ARCH__ is missing. "
        f"Rebuild it with -arch={arch}. If it has no such path, it is a scalar kernel."
    )


def _emulated(placed: PlacedOp) -> str:
    asked = ", ".join(atom for each in placed.offending_kernels if each.code for atom in each.code.emulated)
    return (
        f"The source asks for {asked}, which this GPU emulates on CUDA cores. "
        "Use WMMA or a native shape such as m16n8k16."
    )


def _scalar(placed: PlacedOp) -> str:
    text = (
        "The kernel multiplies and accumulates on CUDA cores. "
        "Rewrite it with WMMA or CUTLASS, or call a library."
    )
    is_known_contraction = placed.op.kind != "unknown" and Trait.BARE_KERNEL not in placed.op.traits
    return text if is_known_contraction else f'{text} If it is only a reduction, declare it unit = "memory".'


def _unrecognised(placed: PlacedOp) -> str:
    names = ", ".join(dict.fromkeys(short_name(each.name) for each in placed.offending_kernels))
    subject = "The kernel's name" if Trait.BARE_KERNEL in placed.op.traits else f"The name {names}"
    return (
        f"{subject} does not tell its unit. Pass its binary or the Triton cache with --kernels, {_DECLARE}."
    )


_MEASURE = "prove CUDA cores faster with `tensorcore-audit bench` and a measured exemption"
_REMEDIES: dict[str, str | Callable[[PlacedOp], str]] = {
    "no-tensor-cores": lambda placed: (
        f"{placed.graph.target} has no tensor cores, so no dtype or kernel helps. "
        "Run on another GPU, or add a backlog exemption with `targets`."
    ),
    "no-tile": (
        "There is no MMA tile to fill: n or k is under 8, or the op is element-wise. Add a shape exemption."
    ),
    "dequant-gemv": (
        "Packed weights at few rows take a fused CUDA-core GEMV. Batch more rows, use a tensor-core kernel "
        "for packed weights such as Marlin, or add a backlog exemption for these rows."
    ),
    "gemv": (
        "So few rows run as a GEMV on CUDA cores. "
        f"Batch more rows, pad them onto a tensor-core kernel, or {_MEASURE}."
    ),
    "attention-math": (
        "Attention fell back to the math backend, which computes in fp32. Use f16 (or bf16 from sm_80), "
        "four-dimensional inputs and a head size that is a multiple of 8."
    ),
    "dtype-unsupported": _dtype_unsupported,
    "tf32-off": _tf32_off,
    "unaligned": lambda placed: (
        f"Tensor-core kernels for {placed.op.dtype} need n and k in multiples of "
        f"{REQUIRED_MULTIPLE.get(placed.op.dtype or '')}. Pad them."
    ),
    "library-choice": (
        "Tensor cores could take this op, but the library chose a CUDA-core kernel. Try a 16-bit dtype, "
        f"aligned sizes or its autotuner (cudnn.benchmark and channels_last for convolutions), or {_MEASURE}."
    ),
    "scalar-kernel": _scalar,
    "built-for-older-arch": _built_for_older,
    "emulated-mma": _emulated,
    "host-fallback": (
        "ONNX Runtime's CUDA provider has no kernel for this op, so it runs on the CPU. "
        "Use an f16 model, or Q/DQ quantisation with TensorRT."
    ),
    "uncertain-path": "The library may run this op on either unit. Audit a profiler trace of the model.",
    "unknown-op": (
        "What this op computes is not known. Audit a profiler trace of the model, or add a backlog exemption."
    ),
    "unknown-shape": _unknown_shape,
    "unrecognised-kernel": _unrecognised,
    "ambiguous-kernel": lambda placed: (
        f"{_first_kernel_fact(placed)}. Pass only the one that ran with --kernels, {_DECLARE}."
    ),
    "no-kernel": _no_kernel,
    "opaque-call": lambda placed: (
        f"Part of the kernel is hidden: {_first_kernel_fact(placed)}. "
        f"Scan the linked, optimised build, {_DECLARE}."
    ),
    "debug-build": "A -G build hides the dataflow. Scan the optimised build; -lineinfo is harmless.",
    "uninstantiated-template": (
        'Nothing instantiates this template. Do so in the file, or give entry = "name<...>" in a plan.'
    ),
    "no-loadable-code": lambda placed: (
        f"The file cannot run: {_first_kernel_fact(placed)}. Rebuild it for the target."
    ),
    "unreadable-code": lambda placed: f"The file could not be scanned: {_first_kernel_fact(placed)}",
    "wrong-atom": (
        "It runs on tensor cores, but not with an atom that [[require]] allows. "
        "Use a kernel built on one of those."
    ),
    "atom-unknown": (
        "[[require]] asks for certain atoms, and this op's is not known. "
        f"Pass its binary with --kernels, {_DECLARE}."
    ),
}
CAUSES = tuple(_REMEDIES)


def dim_flags(names: tuple[str, ...]) -> str:
    return " ".join(f"--dim '{name}=N'" if " " in name else f"--dim {name}=N" for name in names)


def remedy(cause: str, placed: PlacedOp) -> str:
    found = _REMEDIES[cause]
    return found if isinstance(found, str) else found(placed)
