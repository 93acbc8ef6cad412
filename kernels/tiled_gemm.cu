// Register-tiled GEMM entries, on CUDA cores.
// The second launch bound caps the registers, so that this many blocks fit on an SM.
#include "tiled_gemm.cuh"

extern "C" __global__ void __launch_bounds__(tca::TiledGemmGrid::threads, 2)
tiled_gemm_f32(const float* a, const float* b, float* c, int m, int n, int k) {
    tca::tiled_gemm(a, b, c, m, n, k);
}

extern "C" __global__ void __launch_bounds__(tca::TiledGemmGrid::threads, 2)
tiled_gemm_f16(const __half* a, const __half* b, __half* c, int m, int n, int k) {
    tca::tiled_gemm(a, b, c, m, n, k);
}

extern "C" __global__ void __launch_bounds__(tca::TiledGemmGrid::threads, 2)
tiled_gemm_bf16(const __nv_bfloat16* a, const __nv_bfloat16* b, __nv_bfloat16* c, int m, int n, int k) {
    tca::tiled_gemm(a, b, c, m, n, k);
}

extern "C" __global__ void __launch_bounds__(tca::Dp4aGemmGrid::threads, 2)
tiled_gemm_s8(const signed char* a, const signed char* b, int* c, int m, int n, int k) {
    tca::dp4a_gemm(a, b, c, m, n, k);
}

extern "C" __global__ void __launch_bounds__(tca::Int64GemmGrid::threads, 2)
tiled_gemm_s64(const long long* a, const long long* b, long long* c, int m, int n, int k) {
    tca::int64_gemm(a, b, c, m, n, k);
}
