// Split-k entries for few rows, on tensor cores.
// The second launch bound caps the registers, so that this many blocks fit on an SM.
#include "wmma_skinny.cuh"

extern "C" __global__ void __launch_bounds__(tca::WmmaSkinnyGrid::threads, 4)
wmma_skinny_f16(const __half* a, const __half* b, __half* c, int m, int n, int k) {
    tca::wmma_skinny<__half>(a, b, c, m, n, k);
}

extern "C" __global__ void __launch_bounds__(tca::WmmaSkinnyGrid::threads, 3)
wmma_skinny_s8(const signed char* a, const signed char* b, int* c, int m, int n, int k) {
    tca::wmma_skinny<signed char>(a, b, c, m, n, k);
}

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
extern "C" __global__ void __launch_bounds__(tca::WmmaSkinnyGrid::threads, 4)
wmma_skinny_bf16(const __nv_bfloat16* a, const __nv_bfloat16* b, __nv_bfloat16* c, int m, int n, int k) {
    tca::wmma_skinny<__nv_bfloat16>(a, b, c, m, n, k);
}

extern "C" __global__ void __launch_bounds__(tca::WmmaSkinnyGrid::threads, 3)
wmma_skinny_tf32(const float* a, const float* b, float* c, int m, int n, int k) {
    tca::wmma_skinny<tca::tf32>(a, b, c, m, n, k);
}
#endif
