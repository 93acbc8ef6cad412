"""Ways in which matrix work can be out of sight. None of them may pass."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

import tensorcore_audit
from tests.support import tca, write

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")

HEAD = 'extern "C" __global__ void k(const float* a, const float* b, float* c, int n)'
DOT = HEAD + "{ float s = 0; for (int i = 0; i < n; i++) %s; *c = s; }"
PLAIN_DOT = DOT % "s += a[i] * b[i]"
COPY = 'extern "C" __global__ void copy(float* c) { c[0] = c[1]; }'
MAC = "__device__ __noinline__ float mac(float x, float y, float s) { return x * y + s; }"
FETCH = "__device__ __noinline__ float at(const float* p, int i) { return p[i]; }"
POINTER = (
    '#include <stdio.h>\nextern "C" __global__ void k(float '
    '(*f)(float*), float* c) { printf("x"); *c = f(c); }'
)
MMA = """#include <mma.h>
__global__ void k(const __half* a, float* c) {
#if __CUDA_ARCH__ >= 800
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, __half, row_major> x;
    fragment<matrix_b, 16, 16, 16, __half, row_major> y;
    fragment<accumulator, 16, 16, 16, float> z;
    load_matrix_sync(x, a, 16), load_matrix_sync(y, a, 16), fill_fragment(z, 0);
    mma_sync(z, x, y, z), store_matrix_sync(c, z, 16, mem_row_major);
#endif
}"""


def causes(*args):
    result = tca("check", *args, "--target", "A100", "--format", "json")
    assert result.code in (0, 1), result.err
    return [op["cause"] for op in result.json["ops"] if op["verdict"] == "violation"]


def nvcc(source, output, *flags):
    subprocess.run(["nvcc", "-w", *flags, write("built.cu", source), "-o", output], check=True)
    return output


def trace(*kernels, lost=()):
    events = []
    for index, (op, kernel) in enumerate((*kernels, *((op, None) for op in lost))):
        at = {"ph": "X", "pid": 1, "tid": 1, "ts": index * 100, "dur": 50, "args": {"correlation": index}}
        events += [
            at | {"cat": "cpu_op", "name": op},
            at | {"cat": "cuda_runtime", "name": "cudaLaunchKernel"},
        ]
        events += [at | {"cat": "kernel", "name": kernel}] if kernel else []
    return write("trace.json", json.dumps({"traceEvents": events}))


@pytest.mark.parametrize(
    ("source", "flags", "cause"),
    [
        (MAC + DOT % "s = mac(a[i], b[i], s)", [], "opaque-call"),
        (MAC + DOT % "s = mac(a[i], b[i], s)", ["-rdc=true"], "opaque-call"),
        (FETCH + DOT % "s += at(a, i) * at(b, i)", [], "opaque-call"),
        (POINTER, [], "opaque-call"),
        (POINTER, ["-rdc=true"], "opaque-call"),
        (MAC + DOT % "s = mac(a[i], b[i], s)", ["-G"], "debug-build"),
        ("#include <assert.h>\n" + DOT % "{ assert(a[i]); s += sinf(a[i]) / n; }", [], None),
    ],
)
def test_work_that_the_scan_cannot_follow_is_unknown(source, flags, cause):
    write("k.cu", source)
    kernel = f'[kernels.k]\nsource = "k.cu"\nflags = {json.dumps(flags)}\n'
    plan = write("plan.toml", kernel + '[[op]]\nsite = "s"\nop = "custom_thing"\nkernels = ["k"]')
    assert causes(plan) == ([cause] if cause else [])


@needs_nvcc
def test_a_kernel_that_an_older_build_left_empty_is_not_memory():
    assert causes(nvcc(MMA, "k.ptx", "-ptx", "-arch=compute_75")) == ["built-for-older-arch"]


@needs_nvcc
def test_an_object_that_only_the_linker_can_finish_is_unknown():
    objects = (
        nvcc(COPY, "a.o", "-c", "-arch=sm_80"),
        nvcc(PLAIN_DOT, "b.o", "-dc", "-gencode=arch=compute_80,code=lto_80"),
    )
    subprocess.run(["ar", "rc", "both.a", *objects], check=True)
    assert causes("both.a") == ["unreadable-code"]


@needs_nvcc
def test_ptx_is_skipped_only_beside_its_own_cubin():
    Path("out").mkdir()
    nvcc(COPY, "out/x.cubin", "-cubin", "-arch=sm_80")
    nvcc(PLAIN_DOT, "out/x.ptx", "-ptx", "-arch=sm_80")
    assert causes("out") == ["scalar-kernel"]


def test_a_linked_folder_is_read_once():
    write("top/copy.cu", COPY)
    write("elsewhere/dot.cu", PLAIN_DOT)
    Path("top/link").symlink_to("../elsewhere")
    Path("top/loop").symlink_to(".")
    assert causes("top") == ["scalar-kernel"]


def test_a_template_does_not_hide_behind_its_namesake():
    source = """
        namespace a { template <int N> __global__ void kernel(float* c) { c[N] = c[0]; } }
        namespace b { template <int N> __global__ void kernel(float* c) { c[N] = c[0]; } }
        template __global__ void a::kernel<1>(float*);"""
    assert causes(write("k.cu", source)) == ["uninstantiated-template"]


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [("__half const*, float*", []), ("float const*, float*", ["unrecognised-kernel"])],
)
def test_an_overload_is_not_placed_by_the_code_of_another(parameters, expected):
    assert causes(trace(("my::op", f"k({parameters})")), "--kernels", write("k.cu", MMA)) == expected


@pytest.mark.parametrize("kernel", ["fused_attn_qkv_gemm", "lstm_gate_sgemm"])
def test_a_word_in_an_unknown_name_does_not_excuse_it_from_a_requirement(kernel):
    write("exemptions.toml", '[[require]]\nops = ["matmul"]')
    assert causes(trace(("my::op", kernel))) == ["unrecognised-kernel"]


def test_a_custom_op_whose_kernel_was_not_recorded_is_unknown():
    relu = ("aten::relu", "void at::native::vectorized_elementwise_kernel<4>(int)")
    assert causes(trace(relu, lost=["my::gemm"])) == ["no-kernel"]
    assert causes(trace(relu, lost=["aten::add"])) == []


@pytest.mark.parametrize("op", ["selective_scan", "depthwise_conv"])
def test_a_plan_op_with_no_matrix_in_it_is_not_predicted_onto_tensor_cores(op):
    plan = write("plan.toml", f'[[op]]\nsite = "s"\nop = "{op}"\ndtype = "f16"\nrows = 64\nn = 64\nk = 16')
    assert causes(plan) == ["no-tile"]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def live_causes(torch, forward, *inputs, **options):
    module = (
        forward
        if isinstance(forward, torch.nn.Module)
        else type("M", (torch.nn.Module,), {"forward": forward})()
    )
    result = tensorcore_audit.audit(module, example_inputs=inputs, target="A100", **options)
    return [op.cause for op in result.ops if op.verdict == "violation"]


def test_a_recurrent_cell_follows_the_matmul_setting(torch):
    assert live_causes(torch, torch.nn.LSTMCell(64, 64), torch.ones(32, 64)) == ["tf32-off"]


def test_autocast_leaves_some_contractions_in_fp32(torch):
    x = torch.ones(64, 64)
    assert live_causes(torch, lambda _, a: a @ a, x, autocast="bf16") == []
    assert live_causes(torch, lambda _, a: torch.tensordot(a, a, 1), x, autocast="bf16") == ["tf32-off"]
    assert live_causes(torch, lambda _, a: torch.mm(a, a, out=a + 1), x, autocast="bf16") == ["tf32-off"]


def test_attention_that_no_fused_backend_takes_is_math(torch):
    attend, q = (
        torch.nn.functional.scaled_dot_product_attention,
        torch.ones(2, 4, 64, 64, dtype=torch.float16),
    )
    assert live_causes(torch, lambda _, x: attend(x, x[:, :2], x[:, :2], enable_gqa=True), q) == []
    for forward in (
        lambda _, x: attend(x, x[:1], x[:1]),
        lambda _, x: attend(x, x[:, :1], x[:, :1]),
        lambda _, x: attend(x, x.mT, x),
    ):
        assert live_causes(torch, forward, q) == ["attention-math"]
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        assert live_causes(torch, lambda _, x: attend(x, x, x), q) == ["attention-math"]


def test_a_live_module_is_audited_under_the_settings_of_the_process(torch, monkeypatch):
    conv, linear, x = torch.nn.Conv1d(64, 64, 3), torch.nn.Linear(64, 64), torch.ones(8, 64, 64)
    assert (live_causes(torch, conv, x), live_causes(torch, linear, x)) == ([], ["tf32-off"])
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.set_float32_matmul_precision("high")
    try:
        assert (live_causes(torch, conv, x), live_causes(torch, linear, x)) == (["tf32-off"], [])
    finally:
        torch.set_float32_matmul_precision("highest")
