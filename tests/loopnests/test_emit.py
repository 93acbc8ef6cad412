import ctypes
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from tests.doubles.cpu import HAVE_COMPILER, compile_cuda
from tests.support import ROOT, tca, write

SCALAR = ROOT / "examples/int8/scalar.cu"
ARRAYS = {
    "int8_t": np.int8,
    "uint8_t": np.uint8,
    "short": np.int16,
    "int": np.int32,
    "unsigned": np.uint32,
    "int64_t": np.int64,
    "__half": np.float16,
    "__nv_bfloat16": ml_dtypes.bfloat16,
    "float": np.float32,
    "double": np.float64,
}


def original(a, b, total, c, store="=", before="", sizes=", int M, int N, int K"):
    source = f"""
        #include <cuda_bf16.h>
        #include <cuda_fp16.h>
        #include <stdint.h>
        {before}
        extern "C" __global__ void mm(const {a}* A, const {b}* B, {c}* C{sizes}) {{
            int i = blockIdx.x, j = threadIdx.x;
            if (i >= M || j >= N) return;
            {total} s = 0;
            for (int k = 0; k < K; k++) s += ({total})A[i * K + k] * ({total})B[k * N + j];
            C[i * N + j] {store} s;
        }}"""
    return write("mm.cu", source).resolve()


def random_matrix(rng, spelling, shape):
    kind = ARRAYS[spelling]
    if np.issubdtype(kind, np.integer):
        return rng.integers(np.iinfo(kind).min, np.iinfo(kind).max, shape, kind, endpoint=True)
    return rng.uniform(-1, 1, shape).astype(kind)


# The tolerance is absolute, for operands in [-1, 1] and k up to 48.
@pytest.mark.skipif(not HAVE_COMPILER, reason="needs g++")
@pytest.mark.parametrize(
    ("types", "precision", "units", "tolerance"),
    [
        (("int8_t", "int8_t", "int", "int", "+="), "auto", ["tensor_core", "cuda_core"], 0),
        (("uint8_t", "uint8_t", "unsigned", "unsigned"), "auto", ["tensor_core", "cuda_core"], 0),
        (("short", "int", "int64_t", "int64_t", "+="), "auto", ["cuda_core"], 0),
        (("__half", "__half", "float", "float"), "auto", ["tensor_core"], 1e-5),
        (("__nv_bfloat16", "__nv_bfloat16", "float", "float", "+="), "auto", ["tensor_core"], 1e-5),
        (("double", "float", "double", "double"), "fp16-hmma", ["tensor_core"], 5e-3),
        (("float", "float", "float", "float"), "bf16-hmma", ["tensor_core"], 4e-2),
    ],
)
def test_the_emitted_launcher_matches_the_original(types, precision, units, tolerance):
    source = original(*types)
    result = tca("recognize", source, "--precision", precision, "--emit", "new.cu", "--format", "json")
    assert [each["unit"] for each in result.json["emitted"]["kernels"]] == units
    old, new = compile_cuda(source), compile_cuda(Path("new.cu").resolve())
    rng = np.random.default_rng(0)
    for m, n, k in ((32, 144, 48), (1, 37, 21), (19, 5, 0)):
        a, b = random_matrix(rng, types[0], (m, k or 1)), random_matrix(rng, types[1], (k or 1, n))
        expected = random_matrix(rng, types[3], (m, n))
        found = expected.copy()
        old.launch("mm", (m,), (n,), a, b, expected, m, n, k)
        assert new.call("mm_launch", a, b, found, *map(np.int64, (m, n, k)), None) == 0
        assert np.array_equal(found, expected) or np.abs(found - expected).max() <= tolerance > 0


@pytest.mark.skipif(not HAVE_COMPILER, reason="needs g++")
@pytest.mark.parametrize(("rows", "kernel"), [(16, "mm_wmma"), (3, "mm_dp4a")])
def test_fixed_sizes_get_one_primitive_and_widen_into_the_output(rows, kernel):
    source = original(
        "int8_t", "int8_t", "int", "int64_t", before=f"enum {{ M = {rows}, N = 32, K = 64 }};", sizes=""
    )
    assert tca("recognize", source, "--target", "T4", "--emit", "new.cu").code == 0
    new, rng = compile_cuda(Path("new.cu").resolve()), np.random.default_rng(1)
    a, b = random_matrix(rng, "int8_t", (rows, 64)), random_matrix(rng, "int8_t", (64, 32))
    found = np.ones((rows, 32), np.int64)
    new.call("mm_launch", a, b, found, None)
    assert list(new.entries) == [kernel]
    assert np.array_equal(found, a.astype(np.int64) @ b)


def test_the_gate_fails_on_a_scalar_kernel_and_passes_on_its_replacement():
    (op,) = tca("check", SCALAR, "--target", "A100", "--format", "json").json["ops"]
    assert op["verdict"] == "violation"
    assert "this is a 256×1024×512 matmul" in op["remedy"]
    emitted = tca(*op["remedy"].splitlines()[-1].split()[1:], "--format", "json").json["emitted"]
    assert "IMMA" in emitted["kernels"][0]["instructions"][0]
    plan = write("plan.toml", f'target = "A100"\n{emitted["plan"]}')
    for source in (plan, "project_tc.cu"):
        report = tca("check", source, "--target", "A100", "--strict", "--format", "json").json
        assert (report["passed"], report["ops"][0]["atom"]) == (True, "mma.sync.m16n8k16.s8")


def test_run_time_sizes_give_the_plan_a_route_for_each_primitive():
    source = original("int8_t", "int8_t", "int", "int")
    plan = tca("recognize", source, "--emit", 'odd "name".cu', "--format", "json").json["emitted"]["plan"]
    ops = tca("check", write("plan.toml", plan), "--target", "A100", "--format", "json").json["ops"]
    assert [(op["mode"], op["verdict"]) for op in ops] == [("wmma", "ok"), ("dp4a", "violation")]


def test_a_refusal_is_in_the_remedy_and_leaves_the_verdict():
    source = write("kernel.cu", SCALAR.read_text().replace("int i = 0", "int i = 1"))
    (op,) = tca("check", source, "--target", "A100", "--format", "json").json["ops"]
    assert op["verdict"] == "violation"
    assert "not proved to be a plain matmul (NotGemmLayout, line 11)" in op["remedy"]


def test_nothing_is_overwritten_without_force_and_the_source_never():
    source, kept = write("scalar.cu", SCALAR.read_text()), write("new.cu", "mine")
    assert tca("recognize", source, "--emit", kept).code == 2
    assert tca("recognize", source, "--emit", source, "--force").code == 2
    assert (kept.read_text(), source.read_text()) == ("mine", SCALAR.read_text())
    assert tca("recognize", source, "--emit", kept, "--force").code == 0
    assert "project_launch" in kept.read_text()


@pytest.mark.parametrize(
    ("types", "message"),
    [
        (("float", "float", "float", "float"), "auto never narrows"),
        (("float", "float", "float", "float", "-="), "not proved to be a plain matmul"),
    ],
)
def test_without_a_safe_kernel_nothing_is_written(types, message):
    result = tca("recognize", original(*types), "--emit", "new.cu")
    assert (result.code, Path("new.cu").exists()) == (2, False)
    assert message in result.text


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc_builds_the_launcher():
    tca("recognize", original("int8_t", "int8_t", "int", "int"), "--emit", "new.cu")
    subprocess.run(
        ["nvcc", "-arch=sm_80", "-shared", "-Xcompiler", "-fPIC", "new.cu", "-o", "new.so"], check=True
    )
    assert hasattr(ctypes.CDLL("./new.so"), "mm_launch")
