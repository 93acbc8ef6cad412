"""Placement by rule and by kernel name."""

import pytest

from tests.inputs.documents import linear, plan
from tests.inputs.recordings import A100, HGEMM, RELU, SGEMM, call, mm, trace
from tests.support import check, fields, only_op

H100 = {"id": 0, "name": "NVIDIA H100 80GB HBM3", "computeMajor": 9, "computeMinor": 0}
GTX_1650 = {"id": 0, "name": "NVIDIA GeForce GTX 1650", "computeMajor": 7, "computeMinor": 5}


@pytest.mark.parametrize(
    ("op", "options", "cause"),
    [
        ({"dtype": "f16"}, "", None),
        ({"dtype": "f16", "rows": 2}, "", None),
        ({"dtype": "f16", "rows": 1}, "", "gemv"),
        ({"dtype": "f16", "n": 8, "k": 8}, "", None),
        ({"dtype": "f16", "n": 7}, "", "no-tile"),
        ({"dtype": "f16", "k": 7}, "", "no-tile"),
        ({"dtype": "f16", "weights": "s4", "rows": 16}, "", "dequant-gemv"),
        ({"dtype": "f16", "weights": "s4", "rows": 17}, "", None),
        ({}, "", "tf32-off"),
        ({}, "--tf32", None),
        ({}, "--tf32 --target V100", "dtype-unsupported"),
        ({"op": "conv"}, "", None),
        ({"op": "conv"}, "--no-tf32", "tf32-off"),
        ({"dtype": "bf16"}, "--target T4", "dtype-unsupported"),
        ({"dtype": "f64"}, "", None),
        ({"dtype": "f64"}, "--target RTX3090", "dtype-unsupported"),
        ({"dtype": "e4m3"}, "", "dtype-unsupported"),
        ({"dtype": "e4m3"}, "--target L4", None),
        ({"dtype": "s8", "k": 130}, "", "unaligned"),
        ({"op": "attention", "dtype": "bf16"}, "", None),
        ({"op": "attention", "dtype": "bf16"}, "--target T4", "attention-math"),
        ({"op": "attention", "k": 64}, "", None),
        ({"op": "attention", "k": 66}, "", "attention-math"),
        # Where several causes hold, the most basic one is given.
        ({"rows": 1, "n": 1}, "--target GTX1650", "no-tensor-cores"),
        ({"rows": 1, "n": 1}, "", "no-tile"),
        ({"rows": 1, "dtype": "f16", "weights": "s4"}, "", "dequant-gemv"),
        ({"rows": 1}, "--target V100", "gemv"),
    ],
)
def test_a_library_call_is_predicted_from_dtype_shape_and_target(op, options, cause):
    result = check(plan(linear(**op)), *options.split())
    (found,) = result.json["ops"]
    assert fields(found, "unit basis cause") == ("cuda_core" if cause else "tensor_core", "rule", cause)
    assert result.code == bool(found["remedy"]) == bool(cause)


@pytest.mark.parametrize(
    ("framework", "unit"),
    [("pytorch", "cuda_core"), ("onnxruntime", "tensor_core"), ("tensorrt", "tensor_core")],
)
def test_tf32_follows_the_frameworks_default(framework, unit):
    assert only_op(plan(linear(), framework=framework))["unit"] == unit


@pytest.mark.parametrize(
    ("op", "target", "said", "unsaid"),
    [
        ({}, "A100", ["set_float32_matmul_precision", "accuracy"], "shape"),
        ({"dtype": "bf16"}, "T4", ["Use f16"], "TF32"),
        ({"dtype": "f16"}, "GTX 1650", ["has no tensor cores", "try f32"], "Use f16"),
        ({"n": 4, "k": 4}, "A10", ["shape exemption"], "TF32"),
        ({"dtype": "bf16", "rows": 1}, "H100", ["bench"], "shape exemption"),
    ],
)
def test_the_remedy_offers_only_what_would_help(op, target, said, unsaid):
    remedy = only_op(plan(linear(**op), target=target))["remedy"]
    assert [words for words in said if words not in remedy] == []
    assert unsaid not in remedy


@pytest.mark.parametrize(
    ("name", "unit", "atom"),
    [
        (HGEMM, "tensor_core", "mma.sync.m16n8k16.f16"),
        ("nvjet_tst_128x256_64x4_2x1_v_bz_coopA_TNT", "tensor_core", "wgmma"),
        ("sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_warpgroupsize1x1x1", "tensor_core", "wgmma.bf16"),
        ("sm80_xmma_gemm_f32f32_f32f32_f32_nn_n_tilesize32x32x8_stage3_ffma", "cuda_core", None),
        (
            "void cutlass::Kernel2<cutlass_80_tensorop_s1688gemm_64x64_32x6_tn_align4>(Params)",
            "tensor_core",
            "mma.sync.m16n8k8.tf32",
        ),
        ("void cutlass::Kernel2<cutlass_80_simt_sgemm_256x128_8x4_nn_align1>(Params)", "cuda_core", None),
        (SGEMM, "cuda_core", None),
        ("void gemv2T_kernel_val<int, int, float, 128, 16>(cublasGemvParams<float>)", "cuda_core", None),
        ("void cublasLt::splitKreduce_kernel<32, 16, int, float>(cublasSplitKParams<float>)", "memory", None),
        ("ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevComm*)", "memory", None),
        ("triton_poi_fused_add_gelu_0", "memory", None),
        (RELU, "memory", None),
        ("void cudnn::winograd::winograd3x3Kernel<float, float, 4, 1, 8, false>(P)", "cuda_core", None),
        ("void cudnn::winograd_nonfused::winogradForwardData4x4<float, float>(P)", "memory", None),
        ("void flash::flash_fwd_mla_combine_kernel<cutlass::bfloat16_t, 512>(P)", "memory", None),
        ("void flashinfer::AppendPagedKVCacheKernel<128u>(P)", "memory", None),
        ("void cuApplyLayerNorm<c10::Half, float, c10::Half>(c10::Half*)", "memory", None),
        ("cutlass3x_sm120_bstensorop_gemm_block_scaled_ue4m3xe2m1_f32", "tensor_core", "mma.sync.e2m1"),
        # Anyone may call a kernel anything.
        ("my_wmma_gemm", "unknown", None),
        ("fast_copy", "unknown", None),
        ("triton_tem_fused_mm_0", "unknown", None),
    ],
)
def test_a_kernel_is_placed_by_its_librarys_naming_scheme(name, unit, atom):
    (op,) = check(trace(call(None, name), device=H100)).json["ops"]
    assert fields(op, "unit atom basis") == (unit, atom, None if unit == "unknown" else "name")


@pytest.mark.parametrize(
    ("kernels", "unit", "cause"),
    [
        ([HGEMM, RELU], "tensor_core", None),
        ([HGEMM, SGEMM], "cuda_core", "library-choice"),
        ([HGEMM, "mystery"], "unknown", "unrecognised-kernel"),
        ([SGEMM, "mystery"], "cuda_core", "library-choice"),
        ([RELU], "unknown", "no-kernel"),
    ],
)
def test_an_op_is_only_as_good_as_its_worst_kernel(kernels, unit, cause):
    assert fields(only_op(trace(mm(*kernels, dtype="c10::Half"))), "unit cause") == (unit, cause)


@pytest.mark.parametrize(
    ("op", "kernel", "unit", "basis"),
    [
        ("aten::relu", "mystery", "memory", "rule"),
        ("aten::relu", SGEMM, "cuda_core", "name"),
        ("aten::relu", "my_gemm", "unknown", None),
        ("ours::fused", "mystery", "unknown", None),
    ],
)
def test_only_a_known_memory_op_excuses_an_unrecognised_kernel(op, kernel, unit, basis):
    (found,) = check(trace(call(op, kernel))).json["ops"]
    assert fields(found, "unit basis") == (unit, basis)


def test_an_mma_kernel_is_not_tensor_core_on_a_card_without_them():
    path = trace(call("aten::mm", "turing_fp16_s1688gemm_fp16_128x128_ldg8_f2f_tn"), device=GTX_1650)
    assert fields(only_op(path), "unit cause") == ("cuda_core", "no-tensor-cores")


@pytest.mark.parametrize(
    ("kernel", "device", "code", "words"),
    [
        (
            "cutlass_80_tensorop_f16_s16816gemm_f16_64x64_tn_align1",
            A100,
            "slow-alignment",
            "n from 257 to 264",
        ),
        ("turing_fp16_s1688gemm_fp16_128x128_ldg8_f2f_tn", H100, "old-generation", "sm_75"),
    ],
)
def test_a_slow_tensor_core_path_is_advice_and_never_fails(kernel, device, code, words):
    result = check(trace(mm(kernel, n=257, dtype="c10::Half"), device=device), "--strict")
    (problem,) = result.json["problems"]
    assert (result.code, *fields(problem, "severity code")) == (0, "advice", code)
    assert words in problem["message"]
