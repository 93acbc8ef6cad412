// Tiled GEMM entries, on tensor cores.
// The second launch bound caps the registers, so that this many blocks fit on an SM.
#include "wmma_gemm.cuh"

extern "C" __global__ void __launch_bounds__(tca::WmmaGemmGrid::threads, 2)
wmma_gemm_f16(const __half* a, const __half* b, __half* c, int m, int n, int k) {
    tca::wmma_gemm<__half>(a, b, c, m, n, k);
}

extern "C" __global__ void __launch_bounds__(tca::WmmaGemmGrid::threads, 2)
wmma_gemm_s8(const signed char* a, const signed char* b, int* c, int m, int n, int k) {
    tca::wmma_gemm<signed char>(a, b, c, m, n, k);
}

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
extern "C" __global__ void __launch_bounds__(tca::WmmaGemmGrid::threads, 2)
wmma_gemm_bf16(const __nv_bfloat16* a, const __nv_bfloat16* b, __nv_bfloat16* c, int m, int n, int k) {
    tca::wmma_gemm<__nv_bfloat16>(a, b, c, m, n, k);
}

extern "C" __global__ void __launch_bounds__(tca::WmmaGemmGrid::threads, 2)
wmma_gemm_tf32(const float* a, const float* b, float* c, int m, int n, int k) {
    tca::wmma_gemm<tca::tf32>(a, b, c, m, n, k);
}
#endif
