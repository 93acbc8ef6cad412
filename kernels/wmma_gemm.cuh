// Tiled GEMM on tensor cores.
//
// Each of four warps keeps a quarter of the block's tile in fragments, so every operand fragment that it
// reads from shared memory feeds four multiplies. The next slice of k is fetched meanwhile.
#pragma once

#include "grid.cuh"
#include "output.cuh"
#include "wmma_tiles.cuh"

namespace tca {

using WmmaGemmGrid = Grid<128, 128, 128>;

namespace wmma_gemm_detail {

constexpr int side = WmmaGemmGrid::tile_m;
constexpr int warp_side = side / 2;
constexpr int fragments = warp_side / fragment_side;

__device__ __forceinline__ int warp_row() { return threadIdx.x / warp_size / 2 * warp_side; }
__device__ __forceinline__ int warp_column() { return threadIdx.x / warp_size % 2 * warp_side; }

template <class Operand>
using Sums = SumFragment<Operand>[fragments][fragments];

template <class Operand, Layout BLayout>
struct Stage {
    // Two stages of 64 bytes are the most that static shared memory holds.
    static constexpr int depth = 64 / sizeof(typename Mma<Operand>::Element);
    static constexpr int b_rows = BLayout == Layout::NK ? side : depth;
    static constexpr int b_columns = BLayout == Layout::NK ? depth : side;

    SharedTile<Operand, side, depth> a;
    SharedTile<Operand, b_rows, b_columns> b;

    __device__ __forceinline__ void multiply(Sums<Operand>& sums) {
        using BOrder = Choose<BLayout == Layout::NK, wmma::col_major, wmma::row_major>;
        // bf16 and tf32 fragments load through 64-bit addresses, too many to keep for two levels at once.
        constexpr int unrolled = is_same<Operand, __nv_bfloat16> || is_same<Operand, tf32> ? 1 : 4;
#pragma unroll unrolled
        for (int level = 0; level < depth; level += Mma<Operand>::depth) {
            OperandFragment<Operand, wmma::matrix_b, BOrder> right[fragments];
#pragma unroll
            for (int j = 0; j < fragments; ++j) {
                const int column = warp_column() + j * fragment_side;
                b.load(right[j], BLayout == Layout::NK ? column : level,
                       BLayout == Layout::NK ? level : column);
            }
#pragma unroll
            for (int i = 0; i < fragments; ++i) {
                OperandFragment<Operand, wmma::matrix_a, wmma::row_major> left;
                a.load(left, warp_row() + i * fragment_side, level);
#pragma unroll
                for (int j = 0; j < fragments; ++j) wmma::mma_sync(sums[i][j], left, right[j], sums[i][j]);
            }
        }
    }
};

// One row of a warp's fragments on its way to C.
template <class Sum>
struct Outbox {
    static constexpr int stride = warp_side + Vector<Sum>::size;
    alignas(32) Sum sum[fragment_side][stride];
};

template <class Operand, Layout BLayout>
union Shared {
    Stage<Operand, BLayout> stages[2];
    Outbox<typename Mma<Operand>::Sum> outboxes[WmmaGemmGrid::threads / warp_size];
};

template <bool Whole, class Operand, Layout BLayout, class A, class B>
__device__ __forceinline__ void accumulate(const A* a, const B* b, Tile tile, int n, int k,
                                           Stage<Operand, BLayout> (&stages)[2], Sums<Operand>& sums) {
    using Slice = Stage<Operand, BLayout>;
    TileCarrier<Operand, side, Slice::depth, WmmaGemmGrid::threads, Whole> next_a(threadIdx.x);
    TileCarrier<Operand, Slice::b_rows, Slice::b_columns, WmmaGemmGrid::threads, Whole> next_b(threadIdx.x);
    const int steps = pieces(k, Slice::depth);
    // Step -1 only fetches.
    for (int step = -1; step < steps; ++step) {
        if (step >= 0) {
            // One barrier is enough with two stages: this one was last read before the previous barrier.
            next_a.stash(stages[step % 2].a);
            next_b.stash(stages[step % 2].b);
            __syncthreads();
        }
        if (step + 1 < steps) {
            const int start = (step + 1) * Slice::depth;
            next_a.fetch(a + start, k, tile.rows, k - start);
            if constexpr (BLayout == Layout::NK) {
                next_b.fetch(b + start, k, tile.columns, k - start);
            } else {
                next_b.fetch(b + static_cast<long long>(start) * n, n, k - start, tile.columns);
            }
        }
        if (step >= 0) stages[step % 2].multiply(sums);
    }
}

// Which lane holds which element of a fragment is unspecified, so the sums pass through shared memory.
template <class Operand, Store Mode, class C, class Sum>
__device__ __forceinline__ void write_tile(C* c, Tile tile, int n, const Sums<Operand>& sums,
                                           Outbox<Sum>& outbox) {
    // WMMA sums unsigned bytes in an int, which must not be sign-extended into a wider C.
    using Value = Choose<is_unsigned_byte<Operand>, unsigned, Sum>;
    constexpr int run = Vector<Value>::size;
    constexpr int lanes_per_row = warp_side / run;
    const int lane = threadIdx.x % warp_size;
    const int offset = lane % lanes_per_row * run;
    const int column = warp_column() + offset;
    const bool whole = splits_into_vectors<run>(c, n);
#pragma unroll
    for (int i = 0; i < fragments; ++i) {
#pragma unroll
        for (int j = 0; j < fragments; ++j) {
            wmma::store_matrix_sync(&outbox.sum[0][j * fragment_side], sums[i][j], outbox.stride,
                                    wmma::mem_row_major);
        }
        __syncwarp();
        for (int line = lane / lanes_per_row; line < fragment_side; line += warp_size / lanes_per_row) {
            const int row = warp_row() + i * fragment_side + line;
            const auto packed = *reinterpret_cast<const Vector<Value>*>(&outbox.sum[line][offset]);
            const Value values[run] = {packed[0], packed[1], packed[2], packed[3]};
            store_sums<Mode, run>(c + static_cast<long long>(row) * n + column, values,
                                  row < tile.rows ? tile.columns - column : 0, whole);
        }
        __syncwarp();
    }
}

}  // namespace wmma_gemm_detail

// Operand is __half, __nv_bfloat16 or tf32, to which any floating-point A and B are rounded and which are
// summed in fp32; or signed char or unsigned char, summed in 32 bits. bf16 and tf32 need sm_80.
// Launch with WmmaGemmGrid.
template <class Operand, Layout BLayout = Layout::NK, Store Mode = Store::Overwrite, class A, class B,
          class C>
__device__ __forceinline__ void wmma_gemm(const A* a, const B* b, C* c, int m, int n, int k) {
    using namespace wmma_gemm_detail;
    using Element = typename Mma<Operand>::Element;
    static_assert(is_float<Element> ? is_float<A> && is_float<B>
                                    : are_like_bytes<A, Element> && are_like_bytes<B, Element>,
                  "A and B must be floating point, or bytes of the operand's signedness");
    __shared__ Shared<Operand, BLayout> shared;

    const Tile tile = WmmaGemmGrid::own_tile(m, n);
    a = batch_element(a, m, k, tile.row, 0);
    b = BLayout == Layout::NK ? batch_element(b, n, k, tile.column, 0)
                              : batch_element(b, k, n, 0, tile.column);

    Sums<Operand> sums;
#pragma unroll
    for (int i = 0; i < fragments * fragments; ++i)
        wmma::fill_fragment(sums[i / fragments][i % fragments], 0);

    constexpr int width = Vector<Element>::size;
    if (splits_into_vectors<width>(a, k) && splits_into_vectors<width>(b, BLayout == Layout::NK ? k : n)) {
        accumulate<true>(a, b, tile, n, k, shared.stages, sums);
    } else {
        accumulate<false>(a, b, tile, n, k, shared.stages, sums);
    }
    __syncthreads();  // The outboxes overlay stages that other warps may still be reading.
    write_tile<Operand, Mode>(batch_element(c, m, n, tile.row, tile.column), tile, n, sums,
                              shared.outboxes[threadIdx.x / warp_size]);
}

}  // namespace tca
