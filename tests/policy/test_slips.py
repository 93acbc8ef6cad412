"""A requirement cannot be slipped, and an exemption clears no more than it names."""

from pathlib import Path

import pytest

from tests.inputs.device_code import cubin
from tests.inputs.documents import backlog, declared, linear, plan, policy
from tests.inputs.recordings import HGEMM, SGEMM, call, mm, ncu_long, nsys_export, nsys_summary, trace
from tests.support import check, fields, only_op

HEALTHY = linear("up", dtype="f16")
MAGMA = "void magma_sgemmEx_kernel<float, __nv_bfloat16, __nv_bfloat16, true, false, 6, 4>(int, int)"
HOPPER = "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64_warpgroupsize1x1x1"


@pytest.mark.parametrize(
    ("shape", "rows", "violating"),
    [
        ("128x256x128", [2, 4096], [[128, 128]]),
        ("1*x256x128", [2, 30], [[10, 19]]),
        ("*x256x128", [2, 30], [[2, 30]]),
        ("*8x256x128", [2, 1 << 40], [[2, 1 << 40]]),
        ("128x256x128", None, None),
    ],
)
def test_a_required_shape_sees_every_row(shape, rows, violating):
    policy(require=[{"shapes": shape}])
    assert fields(only_op(plan(linear(rows=rows))), "verdict violating_rows") == ("violation", violating)


def test_a_required_shape_leaves_other_sizes_alone():
    policy(require=[{"shapes": "64x256x128"}])
    assert check(plan(HEALTHY, linear("a", rows=[65, 99]), linear("b", n=512, rows=None))).code == 0


@pytest.mark.parametrize(
    ("shape", "violating"),
    [("4096x256x128", [[2, 4095]]), ("64x256x128", [[2, 63], [65, 4096]]), ("*x256x128", None)],
)
def test_an_exempted_shape_clears_only_its_rows(shape, violating):
    policy(backlog(shapes=shape))
    assert only_op(plan(linear(rows=[2, 4096])))["violating_rows"] == violating


@pytest.mark.parametrize(
    ("selector", "kernel", "code"),
    [
        ({"dtypes": ["f16", "bf16"]}, MAGMA, 1),
        ({"dtypes": ["f16", "bf16"]}, "void gemv2T_kernel_val<int, int, float, float>(int)", 1),
        ({"dtypes": ["f16", "bf16"]}, SGEMM, 0),
        ({"weights": ["s4", "f16"]}, SGEMM, 1),
    ],
)
def test_a_dtype_that_is_only_guessed_satisfies_a_requirement(selector, kernel, code):
    policy(require=[selector])
    assert check(nsys_summary((HGEMM, 1, 10), (kernel, 1, 90))).code == code


@pytest.mark.parametrize(
    "recording",
    [
        lambda: nsys_summary((SGEMM, 1, 10), ("flash_attn_ext_f16", 1, 10)),
        lambda: ncu_long((SGEMM, {})),
        lambda: nsys_export((None, SGEMM)),
        lambda: trace(mm(SGEMM)),
        cubin,
    ],
)
def test_where_no_module_is_recorded_every_site_is_unknown(recording):
    policy(require=[{"sites": ["up*", "*attn*"]}])
    result = check(plan(HEALTHY), recording())
    (remedy,) = [op["remedy"] for op in result.json["ops"] if op["verdict"] == "violation"]
    assert "applies because this input does not tell `sites`" in remedy


@pytest.mark.parametrize(
    ("site", "recording"),
    [
        ("Mlp*", lambda: trace(mm(HGEMM, module="Mlp_0"), mm(SGEMM, module="Router_0"), mm(SGEMM))),
        ("prefill/*", lambda: nsys_export(("prefill", HGEMM), ("decode", SGEMM))),
        ("ampere_fp16*", lambda: nsys_summary((HGEMM, 1, 10), (SGEMM, 1, 10))),
        ("tile", cubin),
    ],
)
def test_sites_that_an_input_does_show_are_taken_at_their_word(site, recording):
    policy(require=[{"sites": site}])
    assert check(recording(), "--strict").code == 0


@pytest.mark.parametrize(
    ("pattern", "given"),
    [
        ("./bad.toml", "link/bad.toml"),
        ("link/bad.toml", "bad.toml"),
        ("link/b*", "bad.toml"),
        ("bad.toml", "alias.toml"),
    ],
)
def test_an_input_reached_through_a_link_is_the_same_input(pattern, given):
    plan(linear(), name="bad.toml")
    Path("link").symlink_to(".")
    Path("alias.toml").symlink_to("bad.toml")
    policy(require=[{"inputs": ["plan.toml", pattern]}])
    assert check(plan(HEALTHY), given).code == 1


@pytest.mark.parametrize(
    ("selector", "hint"),
    [
        ({"ops": ["matmuls", "attention"]}, 'did you mean "matmul"'),
        ({"ops": ["gemm", "attention"]}, 'write "matmul"'),
        ({"ops": ["mlp", "attention"]}, "the kinds are"),
        ({"ops": ["aten::linaer", "attention"]}, 'did you mean "aten::linear"'),
        ({"ops": ["matmuls*", "attention"]}, "is no kind or op"),
        ({"dtypes": ["float*", "f16"]}, "is no dtype"),
        ({"sites": ["attn", "u?"]}, "the only wildcard is *"),
        ({"sites": ["attn", "{up,down}"]}, "the only wildcard is *"),
        ({"sites": ["attn", " up"]}, "spaces count"),
        ({"inputs": ["models/**/*.toml", "plan.*"]}, "the only wildcard is *"),
        ({"shapes": ["064x256x128", "*x128x64"]}, "starts with 0"),
        ({"inputs": ["models/Plan.toml", "*.toml"]}, 'did you mean "models/plan.toml"'),
        ({"inputs": ["models\\plan.toml", "*.toml"]}, 'did you mean "models/plan.toml"'),
        ({"inputs": ["models", "*.toml"]}, 'write "models/*"'),
    ],
)
def test_an_item_that_could_never_match_is_a_warning(selector, hint):
    policy(require=[selector])
    path = plan(HEALTHY, linear("attn", op="attention", dtype="f16", n=128, k=64), name="models/plan.toml")
    result = check(path, "--strict")
    assert (result.code, result.codes) == (1, ["never-matches"])
    assert hint in result.json["problems"][0]["message"]


@pytest.mark.parametrize(
    "selector",
    [
        {
            "ops": [
                "matmul",
                "conv",
                "recurrence",
                "aten::bmm",
                "conv2d",
                "Gemm",
                "MatMulNBits",
                "*mm",
                "vllm::moe",
            ]
        },
        {"ops": ["linear", "sdpa"]},
        {"dtypes": ["f16", "e4m3", "s*"]},
        {"sites": ["up", "absent.*"], "modes": ["prefill", "decode"]},
        {"inputs": ["plan.toml", "built/later.onnx"]},
    ],
)
def test_an_item_that_this_model_merely_lacks_is_no_warning(selector):
    policy(require=[selector])
    assert check(plan(HEALTHY), "--strict").codes == []


def test_a_mistyped_cause_is_a_warning_and_a_plans_own_op_is_not():
    policy(backlog(sites="fc", causes=["tf32-off", "gemvv"], ops=["linear", "our_fusion"]))
    (problem,) = check(plan(linear())).json["problems"]
    assert problem["message"] == 'causes: "gemvv" is no cause; did you mean "gemv"?'


@pytest.mark.parametrize(
    "name",
    ["masked_attention", "masked_matmul", "scatter_gemm", "embedding_projection", "sliding_window", "bias"],
)
def test_an_op_with_n_and_k_is_never_memory_by_its_name(name):
    op = only_op(plan(linear(op=name)))
    assert fields(op, "cause verdict") == ("unknown-op", "violation")
    assert ("gives n and k" if name == "bias" else "is not known") in op["remedy"]


def test_an_op_can_still_be_memory_work():
    assert (
        check(
            plan(linear(op="norm", k=None), linear(op="memory"), linear(op="softmax", k=None)), "--strict"
        ).code
        == 0
    )


def test_a_long_op_name_is_judged_at_once():
    assert only_op(plan({"site": "a", "op": "x" + "_backward" * 20 + ".y"}))["cause"] == "unknown-op"


@pytest.mark.parametrize(
    ("target", "dtype", "kernel", "unit", "why"),
    [
        ("T4", "f16", "k", "tensor_core:wgmma", "needs wgmma"),
        ("B200", "f16", "k", "tensor_core:wgmma", "needs wgmma"),
        ("RTX 5090", "f16", "k", "tensor_core:tcgen05", "needs tcgen05"),
        ("T4", "bf16", "k", "tensor_core", "multiply bf16"),
        ("A100", "f16", "k", "tensor_core:mma.sync.e4m3", "multiply e4m3"),
        ("T4", "f16", HGEMM, None, "written for sm_80"),
        ("A100", "bf16", HOPPER, None, "needs wgmma"),
        ("A100", "e4m3", "k", "tensor_core:mma.sync.f16", None),
        ("H100", "f16", HGEMM, None, None),
        ("H100", "bf16", HOPPER, None, None),
    ],
)
def test_a_unit_that_the_gpu_cannot_run_fails(target, dtype, kernel, unit, why):
    kernels = {kernel: {"unit": unit}} if unit else {}
    op = only_op(plan(linear(dtype=dtype, kernels=[kernel]), target=target, kernels=kernels))
    assert op["cause"] == (why and "cannot-run")
    assert not why or why in op["remedy"]


def test_a_summary_cannot_be_from_a_gpu_that_lacks_its_kernels():
    assert only_op(nsys_summary((HOPPER, 1, 10)), "--target", "T4")["cause"] == "cannot-run"


def test_an_idle_declaration_is_a_warning_only_where_there_are_kernels():
    policy(kernel=[declared("nothing*", "memory"), declared("ours", "memory")])
    assert check(trace(call(None, "ours"))).codes == ["unused-kernel"]
    assert check(plan(HEALTHY)).codes == []


def test_a_mistyped_mode_or_input_is_a_warning():
    policy(require=[{"modes": ["decode", "prefil"]}, {"inputs": ["plan.toml", "second.tmol"]}])
    paths = plan(HEALTHY | {"mode": "decode"}), plan(linear(mode="prefill"), name="second.toml")
    assert check(*paths).codes == ["never-matches"] * 2


def test_attention_in_a_quantised_type_is_not_taken_to_be_fused():
    assert only_op(plan(linear(op="attention", dtype="s8")))["cause"] == "uncertain-path"
