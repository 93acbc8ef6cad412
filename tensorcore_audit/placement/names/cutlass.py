"""CUTLASS."""

from tensorcore_audit.placement.names.rules import CUTLASS_KERNEL, Library, NameRule

LIBRARIES = (
    Library(
        "CUTLASS",
        helpers=(
            NameRule(
                "memory",
                r"cutlass\w*::Kernel2?<\w+::reduction::|^_ZN\d+cutlass\w+?6KernelINS_9reduction",
                whole=True,
            ),
            NameRule("memory", r"^cutlass3x_\w+_[12]sm_(?:stream_k_)?assistant$"),
            NameRule(
                "memory",
                rf"(?:{CUTLASS_KERNEL})\w+::transform::kernel::SM90StructuredSparseCompressor<",
                whole=True,
            ),
        ),
        matrix=(
            NameRule("cuda_core", r"^cutlass\w*_simt_"),
            NameRule("tensor_core", r"^cutlass3x_sm90_tensorop", family="wgmma"),
            NameRule("tensor_core", r"^cutlass3x_sm1[01]\d_(?:bs)?(?:sp)?tensorop", family="tcgen05"),
            NameRule("tensor_core", r"^cutlass\w*_(?:bs)?(?:sp)?tensorop_", family="mma.sync"),
            # Volta's m8n8k4 is scalar code from sm_80 on.
            NameRule(
                "tensor_core",
                rf"(?:{CUTLASS_KERNEL}).*MmaVoltaTensorOp",
                whole=True,
                family="mma.sync",
                until_sm=80,
            ),
            NameRule(
                "tensor_core",
                rf"(?:{CUTLASS_KERNEL}).*(?:GMMA|Sm90TmaGmma|FlashAttn[FB]wdSm90)",
                whole=True,
                family="wgmma",
            ),
            NameRule(
                "tensor_core",
                rf"(?:{CUTLASS_KERNEL}).*(?:SM10\d_MMA_|Sm10\dTmaUmma)",
                whole=True,
                family="tcgen05",
            ),
            NameRule(
                "tensor_core",
                rf"(?:{CUTLASS_KERNEL}).*(?:MmaTensorOp|MmaWithReductionTensorOp|OpClassTensorOp|SM(?:75|80|89|120)_\d+x\d+x\d+)",
                whole=True,
                family="mma.sync",
            ),
            NameRule("cuda_core", rf"(?:{CUTLASS_KERNEL}).*(?:MmaSimt|OpClassSimt|UniversalFMA)", whole=True),
        ),
    ),
)
