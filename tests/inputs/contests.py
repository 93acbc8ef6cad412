"""A small engine with a GEMV of its own, for the tests of `bench` and of evidence."""

from tests.support import ROOT, write

KERNEL = """
#include <cuda_fp16.h>
#include "step.cuh"
// One thread for each output.
extern "C" __global__ void my_gemv(const __half* a, const __half* b, __half* c, int m, int n, int k) {
    const int column = blockIdx.x * 32 + threadIdx.x, row = blockIdx.y;
    if (column >= n) return;
    float sum = 0;
    for (int i = FIRST; i < k; ++i) sum += __half2float(a[row * k + i]) * __half2float(b[column * k + i]);
    c[row * n + column] = __float2half(sum);
}
"""
PLAN = """
target = "H100"

[kernels.my_gemv]
source = "my.cu"
launch = { grid = ["(n + 31) // 32", "m"], block = [32], args = ["a", "b", "c", "m", "n", "k"] }

[[op]]
site = "down"
op = "linear"
dtype = "f16"
rows = [1, 4]
n = 40
k = 72
kernels = ["my_gemv"]
"""
RIVAL = f"""
[kernels.mine]
source = "{ROOT}/kernels/wmma_gemm.cu"
entry = "wmma_gemm_f16"
launch = {{ grid = ["min(m // 3, 1)"], block = [128], args = ["a", "b", "c", "m", "n", "k"] }}

[[op]]
site = "down"
op = "linear"
dtype = "f16"
rows = [5, 64]
n = 40
k = 72
kernels = ["mine"]
"""
MEASURED = """
[[exempt]]
kind = "measured"
sites = ["down"]
reason = "The GEMV is faster."
evidence = "evidence.json"
"""


def write_engine(policy=MEASURED, plan=PLAN, first=0):
    write("step.cuh", f"#define FIRST {first}\n")
    write("my.cu", KERNEL)
    write("exemptions.toml", policy)
    return write("plan.toml", plan)
