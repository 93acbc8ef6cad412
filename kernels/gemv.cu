// GEMV entries: up to eight rows in one pass over the weights, on CUDA cores.
// The second launch bound caps the registers, so that this many blocks fit on an SM.
#include "gemv.cuh"

extern "C" __global__ void __launch_bounds__(tca::GemvGrid::threads, 4)
gemv_f32(const float* a, const float* b, float* c, int m, int n, int k) {
    tca::gemv(a, b, c, m, n, k);
}

extern "C" __global__ void __launch_bounds__(tca::GemvGrid::threads, 4)
gemv_f16(const __half* a, const __half* b, __half* c, int m, int n, int k) {
    tca::gemv(a, b, c, m, n, k);
}

extern "C" __global__ void __launch_bounds__(tca::GemvGrid::threads, 4)
gemv_bf16(const __nv_bfloat16* a, const __nv_bfloat16* b, __nv_bfloat16* c, int m, int n, int k) {
    tca::gemv(a, b, c, m, n, k);
}

extern "C" __global__ void __launch_bounds__(tca::GemvGrid::threads, 4)
gemv_s8(const signed char* a, const signed char* b, int* c, int m, int n, int k) {
    tca::gemv(a, b, c, m, n, k);
}
