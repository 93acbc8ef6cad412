"""cuBLAS and cuBLASLt."""

from tensorcore_audit.model.causes import Cause
from tensorcore_audit.placement.names.rules import GENERATION, NATIVE, XMMA, Library, NameRule

_TYPED = r"(?:\w+_)?"

LIBRARIES = (
    Library(
        "cuBLAS",
        helpers=(
            NameRule(
                "memory", rf"{XMMA}\w*(?:split_k_kernel|kernel_split_k|helper_kernel|pre_execute_kernel)"
            ),
        ),
        matrix=(
            # Volta's m8n8k4 is scalar code from sm_80 on.
            NameRule(
                "tensor_core",
                rf"(?:{GENERATION}|^cutlass\w*_){_TYPED}[sh]884[a-z]",
                family="mma.sync",
                until_sm=80,
            ),
            NameRule(
                "tensor_core",
                rf"{GENERATION}{_TYPED}[shid](?:884|1688|16816|8816|16832)[a-z]",
                family="mma.sync",
            ),
            NameRule("cuda_core", rf"{XMMA}\w*(?:ffma|dfma|hfma|idp|depthwise)"),
            # Volta's m8n8k4 is scalar code from sm_80 on.
            NameRule("tensor_core", rf"{XMMA}\w*f16f16\w*tensor8x8x4", family="mma.sync", until_sm=80),
            NameRule("tensor_core", rf"{XMMA}\w*tensor\d+x\d+x\d+"),
            NameRule("tensor_core", rf"{XMMA}\w*warpgroupsize", family="wgmma"),
            NameRule(
                "cuda_core",
                r"(?:^|::)(?:gemvx::kernel|gemv2[NT]_kernel\w*|gemvNSP_kernel|dot_kernel)$",
                cause=Cause.GEMV,
            ),
            NameRule(
                "cuda_core", r"\bkernel<[^()]*cublasGemvParams", whole=True, kind="matmul", cause=Cause.GEMV
            ),
            NameRule("cuda_core", r"^gemmk1_kernel$", cause=Cause.NO_TILE),
            NameRule("cuda_core", rf"{GENERATION}{_TYPED}g?[sdhczi](?:gemm|cudnn)"),
            NameRule(
                "cuda_core",
                r"^(?:gemmSN_|[sdcz]gemm(?:_largek|1x1)|magma_\w+(?:Ex|mm|addr)_kernel|batch_gemm_\w*(?:core|64addr)"
                r"|gemm_(?:kernel\dx\d_)?(?:tile_multiple_)?core|sy(?:hemm|herk)_kernel|syhemv[lu]_|symv_\w+_kernel"
                r"|trmm\w*_kernel_core|(?:batch_)?trs[mv]_(?:left|right|l[nt]|batch)_|[gt][bpr]mv\w*_kernel|sgemm_\d+x\d+x\d+_[NT]{2})",
                kind="matmul",
            ),
        ),
        memory=(
            NameRule(
                "memory",
                r"(?:^|::)(?:splitKreduce_kernel|epilogue::impl::globalKernel\w*|region_transform_ABC_\w+|reduce_1Block_kernel"
                r"|offsetPointerArray_kernel|transpose_readWrite_\w+|i(?:amax|amin)_kernel|(?:scal|axpy)\w*_kernel_(?:ref|val))$",
            ),
            NameRule(
                "memory",
                r"^(?:copy|swap|scal|scal_64addr|geam|asum|nrm2|ger)_kernel<.*cublas\w+Params",
                whole=True,
            ),
        ),
    ),
    Library(
        "cuBLASLt",
        matrix=(
            NameRule("tensor_core", r"^nvjet_(?!\w*_ker$)\w*\d+x\d+", family=NATIVE, kind="matmul"),
            NameRule("tensor_core", r"^cublasLt_fused_imma_dgemm"),
        ),
    ),
)
