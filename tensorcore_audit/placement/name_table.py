"""The naming schemes of GPU libraries. The first row that matches wins.

A pattern is searched in the kernel's function name without template arguments, since those often
mention other kernels. `whole` rows see the full name: some libraries launch everything through one
generic wrapper. No row trusts a bare word such as "wmma" or "copy", which any kernel may be called.
"""

from typing import NamedTuple

from tensorcore_audit.model.graph import Kind
from tensorcore_audit.model.units import UnitName


class NameRule(NamedTuple):
    library: str
    unit: UnitName
    pattern: str
    whole: bool = False
    family: str | None = None  # of the atom; NATIVE for the newest that the GPU has
    kind: Kind | None = None  # where the words of the name do not tell
    cause: str | None = None
    until_sm: int | None = None  # from this architecture on, the row does not hold


NATIVE = "native"
_ARCH = r"(?:^|_)(?:maxwell|pascal|volta|turing|ampere|hopper)_"
_TYPED = r"(?:\w+_)?"
_CUTLASS = r"cutlass\w*::(?:Kernel2?|device_kernel)<|^_ZN\d+cutlass|^cutlass\w*_(?:\d+|sm\d+|tensorop|simt)_"
_XMMA = r"(?:^|_)sm\d+a?_xmma_"

NAME_RULES = (
    # Helpers come first: they are often named after the matrix kernel that they serve.
    NameRule(
        "cuBLAS", "memory", rf"{_XMMA}\w*(?:split_k_kernel|kernel_split_k|helper_kernel|pre_execute_kernel)"
    ),
    NameRule(
        "cuDNN", "memory", rf"{_XMMA}pooling|^xmma\w*::.*(?:split_k_kernel|segment_k_reduction|helper_stage)"
    ),
    NameRule(
        "cuDNN", "memory", r"^(?:xmma|cask|cudnn)\w*::.*(?:reorder|Offsets|compress|Winograd|bn_stats::)"
    ),
    NameRule(
        "CUTLASS",
        "memory",
        r"cutlass\w*::Kernel2?<\w+::reduction::|^_ZN\d+cutlass\w+?6KernelINS_9reduction",
        True,
    ),
    NameRule(
        "FlashAttention",
        "memory",
        r"\bflash_(?:fwd_(?:splitkv_)?(?:mla_)?combine|bwd_(?:dot_do_o|convert_d\w+|clear_\w+))_kernel$",
    ),
    NameRule(
        "FlashAttention",
        "memory",
        r"FlashAttn(?:FwdCombine|BwdP(?:re|ost)process)|prepare_varlen_num_blocks",
        True,
    ),
    # Inductor writes a GEMV as a reduction. An addmm beside another reducing op is only a fused bias.
    NameRule(
        "Inductor",
        "unknown",
        r"^triton_(?:poi|red|per)_\w*_(?:b?mm|mv|dot|matmul|baddbmm|addmv)(?:_|$)",
        kind="matmul",
    ),
    NameRule(
        "Inductor",
        "unknown",
        r"^triton_(?:red|per)_(?!\w*(?:sum|mean|norm|softmax|max|min|var|any|prod|loss))\w*_(?:addmm|linear)(?:_|$)",
        kind="matmul",
    ),
    NameRule("Inductor", "memory", r"^triton_(?:poi|red|per|for|spl)_"),
    # Tensor cores. Volta's m8n8k4 is scalar code from sm_80 on.
    NameRule(
        "cuBLAS",
        "tensor_core",
        rf"(?:{_ARCH}|^cutlass\w*_){_TYPED}[sh]884[a-z]",
        family="mma.sync",
        until_sm=80,
    ),
    NameRule(
        "cuBLAS",
        "tensor_core",
        rf"{_ARCH}{_TYPED}[shid](?:884|1688|16816|8816|16832)[a-z]",
        family="mma.sync",
    ),
    NameRule("cuBLASLt", "tensor_core", r"^nvjet_(?!\w*_ker$)\w*\d+x\d+", family=NATIVE, kind="matmul"),
    NameRule("cuBLASLt", "tensor_core", r"^cublasLt_fused_imma_dgemm"),
    NameRule("cuBLAS", "cuda_core", rf"{_XMMA}\w*(?:ffma|dfma|hfma|idp|depthwise)"),
    NameRule("cuBLAS", "tensor_core", rf"{_XMMA}\w*f16f16\w*tensor8x8x4", family="mma.sync", until_sm=80),
    NameRule("cuBLAS", "tensor_core", rf"{_XMMA}\w*tensor\d+x\d+x\d+"),
    NameRule("cuBLAS", "tensor_core", rf"{_XMMA}\w*warpgroupsize", family="wgmma"),
    NameRule("cuDNN", "tensor_core", r"^xmma\w*::.*kernel\w*<.*_[hiq]gmma_\w*traits", True, "wgmma"),
    NameRule(
        "cuDNN",
        "tensor_core",
        r"^xmma\w*::.*kernel\w*<.*(?:Volta|Turing|Ampere|Ada)_[hidq]mma_",
        True,
        "mma.sync",
    ),
    NameRule("cuDNN", "cuda_core", r"^xmma\w*::gemm::kernel\w*<.*_(?:ffma|idp|dfma)_", True),
    NameRule(
        "cuDNN", "tensor_core", r"^cudnn_generated_\w*sm(?:8\d|9\d|1\d\d)\w*_flash_[fb]prop", kind="attention"
    ),
    NameRule("cuDNN", "tensor_core", r"^RNN_blockPersist_\w+_HMMA<__half", True, "mma.sync"),
    NameRule("cuDNN", "tensor_core", r"^ampere_lstm_", family="mma.sync"),
    NameRule("CUTLASS", "cuda_core", r"^cutlass\w*_simt_"),
    NameRule("CUTLASS", "tensor_core", r"^cutlass3x_sm90_tensorop", family="wgmma"),
    NameRule("CUTLASS", "tensor_core", r"^cutlass3x_sm1[01]\d_(?:bs)?(?:sp)?tensorop", family="tcgen05"),
    NameRule("CUTLASS", "tensor_core", r"^cutlass\w*_(?:bs)?(?:sp)?tensorop_", family="mma.sync"),
    NameRule("CUTLASS", "tensor_core", rf"(?:{_CUTLASS}).*MmaVoltaTensorOp", True, "mma.sync", until_sm=80),
    NameRule(
        "CUTLASS", "tensor_core", rf"(?:{_CUTLASS}).*(?:GMMA|Sm90TmaGmma|FlashAttn[FB]wdSm90)", True, "wgmma"
    ),
    NameRule("CUTLASS", "tensor_core", rf"(?:{_CUTLASS}).*(?:SM10\d_MMA_|Sm10\dTmaUmma)", True, "tcgen05"),
    NameRule(
        "CUTLASS",
        "tensor_core",
        rf"(?:{_CUTLASS}).*(?:MmaTensorOp|MmaWithReductionTensorOp|OpClassTensorOp|SM(?:75|80|89|120)_\d+x\d+x\d+)",
        True,
        "mma.sync",
    ),
    NameRule("CUTLASS", "cuda_core", rf"(?:{_CUTLASS}).*(?:MmaSimt|OpClassSimt|UniversalFMA)", True),
    NameRule(
        "FlashAttention",
        "tensor_core",
        r"^flash::(?:flash_fwd\w*_mla_kernel|compute_attn_ws)$",
        kind="attention",
    ),
    NameRule("FlashAttention", "tensor_core", rf"(?:{_CUTLASS}).*FlashAttn[FB]wdSm80<", True, "mma.sync"),
    NameRule("FlashAttention", "tensor_core", r"^fmha_[fb]wd_\w*kernel<FMHA_kernel_traits", True, "mma.sync"),
    NameRule(
        "FlashAttention",
        "tensor_core",
        r"\bflash_(?:fwd|bwd)\w*_kernel<\w*(?:::)?Flash_[fb]wd",
        True,
        "mma.sync",
    ),
    NameRule(
        "FlashAttention",
        "tensor_core",
        r"^(?:pytorch_|vllm_)?flash::flash_(?:fwd|bwd)\w*_kernel$",
        family="mma.sync",
    ),
    NameRule("ATen", "cuda_core", r"^fmha_cutlass[FB]_(?:f32\w*_sm[57]\d|\w*_sm50)$"),
    NameRule("ATen", "tensor_core", r"^fmha_cutlass[FB]_\w*_sm[78]\d$", family="mma.sync"),
    NameRule("ATen", "tensor_core", r"^at::native::tinygemm_m16n8k16", family="mma.sync"),
    NameRule("TensorRT", "tensor_core", r"^fmhaSm1[01]\d[af]?Kernel_", family="tcgen05"),
    NameRule("TensorRT", "tensor_core", r"^(?:bmm|gemm)_\w+_m\d+x\d+x\d+_\w*sm1[01]\d", family="tcgen05"),
    NameRule("TensorRT", "tensor_core", r"^fmha_v2_\w*sm(?:7[25]|8\d|9\d|1\d\d)|^_gemm_mha_v2|^kernel_mha$"),
    NameRule(
        "vLLM", "tensor_core", r"^(?:gptq_|awq_)?marlin\w*::Marlin\w*$", family="mma.sync", kind="matmul"
    ),
    NameRule("vLLM", "tensor_core", r"^vllm::awq::gemm_forward_4bit_cuda_m16n", family="mma.sync"),
    NameRule("DeepGEMM", "tensor_core", r"^deep_gemm::\w*gemm\w*$", family=NATIVE),
    NameRule(
        "FlashInfer",
        "tensor_core",
        r"^flashinfer::(?:\w*PrefillWith\w*|mla::BatchMLA\w*Attention\w*)Kernel$",
        kind="attention",
    ),
    NameRule("llama.cpp", "tensor_core", r"^flash_attn_ext_f16$", family="mma.sync"),
    # CUDA cores.
    NameRule(
        "cuBLAS",
        "cuda_core",
        r"(?:^|::)(?:gemvx::kernel|gemv2[NT]_kernel\w*|gemvNSP_kernel|dot_kernel)$",
        cause="gemv",
    ),
    NameRule("cuBLAS", "cuda_core", r"\bkernel<[^()]*cublasGemvParams", True, kind="matmul", cause="gemv"),
    NameRule("cuBLAS", "cuda_core", r"^gemmk1_kernel$", cause="no-tile"),
    NameRule("cuBLAS", "cuda_core", rf"{_ARCH}{_TYPED}g?[sdhczi](?:gemm|cudnn)"),
    NameRule(
        "cuBLAS",
        "cuda_core",
        r"^(?:gemmSN_|[sdcz]gemm(?:_largek|1x1)|magma_\w+(?:Ex|mm|addr)_kernel|batch_gemm_\w*(?:core|64addr)"
        r"|gemm_(?:kernel\dx\d_)?(?:tile_multiple_)?core|sy(?:hemm|herk)_kernel|syhemv[lu]_|symv_\w+_kernel"
        r"|trmm\w*_kernel_core|(?:batch_)?trs[mv]_(?:left|right|l[nt]|batch)_|[gt][bpr]mv\w*_kernel|sgemm_\d+x\d+x\d+_[NT]{2})",
        kind="matmul",
    ),
    NameRule(
        "cuDNN",
        "cuda_core",
        r"(?:^|::)(?:(?:implicit|explicit|precomputed)_convolve\w*gemm|convolve\w*_engine\w*|convolution_sm5x"
        r"|[wd]grad\w*_(?:engine\w*|alg1_1\w*)|\w*grouped_direct_kernel\w*|cudnn_depthwise_\w+|Kernel_dgrad_3d_\w+"
        r"|(?:conv|dgrad|wgrad)2d_c1_k1_nhwc\w*|pointwise_mult_and_sum_complex)$",
        kind="conv",
    ),
    NameRule(
        "cuDNN",
        "cuda_core",
        r"::winograd\dx\dKernel$|(?:^|::)[wd]grad2d_shmem_tiling_kernel$|^fermi(?:Plus)?Cgemm",
    ),
    NameRule("cuDNN", "cuda_core", r"^RNN_blockPersist_\w\w_(?:GRU|LSTM|RNN)(?:_FMA)?$"),
    NameRule("cuDNN", "cuda_core", r"^cudnn::fusion::dequant_gemv", cause="dequant-gemv"),
    NameRule("ATen", "cuda_core", r"(?:^|::)conv_depthwise[23]d_\w+$", cause="no-tile"),
    NameRule("vLLM", "cuda_core", r"^vllm::paged_attention_v[12]_kernel$", cause="gemv"),
    NameRule("vLLM", "cuda_core", r"^vllm::gptq::gemm_half_q_half", cause="dequant-gemv"),
    NameRule(
        "FlashInfer", "cuda_core", r"^flashinfer::\w*DecodeWith\w*Kernel$", kind="attention", cause="gemv"
    ),
    NameRule("TensorRT", "cuda_core", r"^tensorrt_llm::.*masked_multihead_attention_kernel$", cause="gemv"),
    NameRule(
        "TensorRT",
        "cuda_core",
        r"^tensorrt_llm::kernels::weight_only::kernel$",
        kind="matmul",
        cause="dequant-gemv",
    ),
    NameRule(
        "ONNX Runtime", "cuda_core", r"^onnxruntime::.*MatMulFloat(?:Int4|8b)Kernel\w*$", cause="dequant-gemv"
    ),
    NameRule("bitsandbytes", "cuda_core", r"^kgemm_4bit_inference_naive$", cause="dequant-gemv"),
    NameRule(
        "llama.cpp",
        "cuda_core",
        r"^(?:mul_mat_vec_q|dequantize_mul_mat_vec\w*)$",
        kind="matmul",
        cause="dequant-gemv",
    ),
    NameRule("llama.cpp", "cuda_core", r"^mul_mat_vec(?:_f)?$", kind="matmul", cause="gemv"),
    NameRule(
        "Mamba",
        "cuda_core",
        r"^_?selective_scan_(?:[fb]wd|update)_kernel$",
        kind="recurrence",
        cause="no-tile",
    ),
    NameRule("Mamba", "cuda_core", r"^_?causal_conv1d_\w+_kernel$", cause="no-tile"),
    # Memory.
    NameRule(
        "NCCL", "memory", r"^nccl(?:Dev|Sym)?Kernel|^nccl(?:AllReduce|Broadcast|AllGather|Reduce)\w*Kernel"
    ),
    NameRule("CUB", "memory", r"(?:^|::)(?:cub|thrust)::.*(?:Device|Kernel|_kernel_agent)|^Device\w+Kernel$"),
    NameRule(
        "cuBLAS",
        "memory",
        r"(?:^|::)(?:splitKreduce_kernel|epilogue::impl::globalKernel\w*|region_transform_ABC_\w+|reduce_1Block_kernel"
        r"|offsetPointerArray_kernel|transpose_readWrite_\w+|i(?:amax|amin)_kernel|(?:scal|axpy)\w*_kernel_(?:ref|val))$",
    ),
    NameRule(
        "cuBLAS",
        "memory",
        r"^(?:copy|swap|scal|scal_64addr|geam|asum|nrm2|ger)_kernel<.*cublas\w+Params",
        True,
    ),
    NameRule(
        "cuDNN",
        "memory",
        r"^(?:cudnn|xmma)\w*::.*(?:bn_|batchnorm_|pooling_|softmax_|dropout_|lrn|[sS]cale\w*Tensor|setTensor|im2col"
        r"|convertTensor|ConvertTensor|[tT]ranspose|reduce_wgrad|precompute_indices|splitk_reduce|compute_dot_do_o"
        r"|convert_dq|fmha_reduce_head|bilinear_sampler|divNorm|BNStats)(?!.*matmul)",
    ),
    NameRule(
        "cuDNN",
        "memory",
        r"(?:^|::)(?:(?:folded)?[nN](?:chw|hwc)(?:To\w+|AddPadding|SliceC)Kernel\w*|fft[123]d_(?:r2c|c2r)_\w+|flip_filter"
        r"|op_(?:generic_)?tensor_kernel\w*|tensorTransformGeneric|transpose(?:Block|Warp)_kernel|elemWiseRNNcell"
        r"|(?:LSTM|GRU|RNN|GENERIC)_elementWise_\w+|softmax_[fb]w_small_kernel|calc_bias_diff\w*|regular_fft_\w+|vector_fft)$",
    ),
    NameRule(
        "cuDNN",
        "memory",
        r"^cudnn::winograd\w*::(?:winograd(?:Forward|Wgrad)(?:Data|Filter|Output|Delta)|generateWinogradTiles)"
        r"|::init_device_workspace_kernel$|^(?:scalePackedTensor|pooling_fw_4d)_kernel$",
    ),
    NameRule(
        "ATen",
        "memory",
        r"^indexing_backward_kernel|^at::native::(?:kernel::(?:lstm|gru)_cell_|upsample_\w*linear)",
    ),
    NameRule(
        "Apex",
        "memory",
        r"^cu(?:Apply(?:Layer|RMS)Norm|Compute(?:Part)?Grad(?:Input|GammaBeta))$"
        r"|^scaled_(?:upper_triang_)?(?:masked_)?softmax_warp_(?:for|back)ward$|^layer_norm::ln_[fb]wd_\w*kernel$",
    ),
    NameRule("DeepEP", "memory", r"^deep_ep::\w+::(?:\w+_)?(?:dispatch|combine)$"),
    NameRule(
        "FBGEMM",
        "memory",
        r"(?:^|::)(?:split_embedding_\w+|bounds_check_indices_kernel\w*|linearize_index_\w*kernel|permute_pooled_embs_kernel)$"
        r"|^fbgemm_gpu::_?(?:permute_|\w*FP8\w*_cuda_kernel|\w*rowwise\w*_cuda_kernel|offsets_range)",
    ),
    NameRule(
        "TensorRT",
        "memory",
        r"^moe::dev::(?:routing|finalize|activation)|^tensorrt_llm::kernels::quantize_|^genericReformat::|^cuInt8::",
    ),
    NameRule("TensorRT", "memory", r"^__myl_(?!.*(?:Fc|Mat|Cor|Conv|Gem|Mha|Mul.*Sum))"),
    NameRule(
        "FlashInfer",
        "memory",
        r"^flashinfer::.*(?:Norm|act_and_mul|MergeStates|Rotary|Sampling|AppendPaged|Renorm|Softmax)\w*$",
    ),
    NameRule(
        "vLLM",
        "memory",
        r"^vllm::paged_attention_v2_reduce_kernel$|^vllm::merge_attn_states|^_copy_page_indices_kernel$",
    ),
)

# Whole namespaces of element-wise kernels. These rows never take a name that speaks of a contraction.
CATCH_ALL_RULES = (
    NameRule("ATen", "memory", r"^at::(?:native|cuda)::|^at_cuda_detail::"),
    NameRule(
        "ATen",
        "memory",
        r"^(?:(?:vectorized_|unrolled_|index_)?elementwise_kernel(?:_with_index)?|softmax_warp_(?:for|back)ward"
        r"|cunn_\w+|CatArrayBatchedCopy\w*|multi_tensor_apply_kernel|vectorized_layer_norm_kernel|indexSelect\w+Index"
        r"|compute_cuda_kernel|(?:multimem|one_shot|two_shot)_all_(?:reduce|gather)\w*)$",
    ),
    NameRule("ATen", "memory", r"^reduce_kernel<.*ReduceOp<", True),
    NameRule(
        "vLLM",
        "memory",
        r"^(?:vllm|sglang)::.*(?:norm|rotary|cache|quant|act_and_mul|activation|topk|moe_align|moe_sum"
        r"|moeTopK|moeSoftmax|sort_expert_tokens|cross_device_reduce)",
    ),
    NameRule(
        "Transformer Engine",
        "memory",
        r"^transformer_engine::.*(?:norm|ln_[fb]wd|rope|gated_act|multi_tensor_apply|cast_|transpose|softmax|amax)",
    ),
    NameRule(
        "ONNX Runtime",
        "memory",
        r"^onnxruntime::.*(?:ElementWise|Norm|[sS]oftmax|Transpose|Gather|Concat|Slice|reduce_)",
    ),
)

# The kind of work that a name speaks of, whoever wrote the kernel.
KIND_WORDS: tuple[tuple[Kind, str], ...] = (
    ("attention", r"attention|attn|fmha|flash_?(?:fwd|bwd)|sdpa|(?<![a-z])mha"),
    ("conv", r"conv(?!er)|fprop|dgrad|wgrad|winograd|[a-z\d]cudnn_(?!.*gemm)"),
    ("recurrence", r"lstm|(?<![a-z])gru|(?<![a-z])rnn|recurren|selective_scan"),
    (
        "matmul",
        r"gemm|gemv|matmul|matvec|mul_mat|(?<![a-z])(?:b?mm|addmm|mv|dot|linear|cdist|pdist|spmm|spmv)(?![a-z])",
    ),
)

# The operand type that a name gives, most specific first.
DTYPE_WORDS = (
    ("tf32", r"tf32|tensorop_s168[48][a-z]+_(?!b?f16)"),
    ("s8", r"int8|_i8i\d|_i(?:8816|16832)|_s8_"),
    ("e2m1", r"e2m1|E2m1"),
    ("e4m3", r"(?<!u)e4m3|E4m3"),
    ("bf16", r"bf16|[bB][fF]loat16"),
    ("f16", r"fp16|(?<![a-z])c?f16|_h(?:884|1688|16816|gemm|cudnn)|__half|Half|half_t"),
    ("f64", r"f64|_g?[dz](?:884|gemm)|^[dz]gemm|<(?:int, )*double"),
    ("f32", r"sgemm|scudnn|cgemm|f32f32|_f32_|ffma_fp32|<(?:int, )*float"),
)
