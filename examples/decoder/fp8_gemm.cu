// C = A B^T with e4m3 operands and f16 output. One warp computes a 16x8 tile; k is a multiple of 32.
// The instruction is native on sm_89 and sm_120. An H100 converts to f16 and runs f16 MMAs instead.
#include <cuda_fp16.h>
#include <stdint.h>

// Four e4m3 values of one row, or zeros below the last row.
__device__ uint32_t four_of(const uint8_t* matrix, int row, int rows, int depth, int k) {
    return row < rows ? *reinterpret_cast<const uint32_t*>(matrix + static_cast<size_t>(row) * k + depth) : 0;
}

extern "C" __global__ void fp8_gemm(const uint8_t* a, const uint8_t* b, __half* c, int m, int n, int k) {
    const int group = threadIdx.x / 4, member = threadIdx.x % 4;
    const int row = blockIdx.x * 16 + group, first_column = blockIdx.y * 8;
    float sums[4] = {};
    for (int depth = member * 4; depth < k; depth += 32) {
        asm volatile(
            "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(four_of(a, row, m, depth, k)), "r"(four_of(a, row + 8, m, depth, k)),
              "r"(four_of(a, row, m, depth + 16, k)), "r"(four_of(a, row + 8, m, depth + 16, k)),
              "r"(four_of(b, first_column + group, n, depth, k)),
              "r"(four_of(b, first_column + group, n, depth + 16, k)));
    }
    for (int i = 0; i < 4; ++i) {
        const int out_row = row + i / 2 * 8, column = first_column + member * 2 + i % 2;
        if (out_row < m && column < n) c[static_cast<size_t>(out_row) * n + column] = __float2half(sums[i]);
    }
}
