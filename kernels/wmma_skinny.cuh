// A few rows times a weight matrix on tensor cores, at the speed of reading the weights once.
//
// A block owns a single fragment of C, so that there are enough blocks to fill the GPU. Its warps take
// slices of k in turn, each through its own shared memory, and meet only once, to add up their sums.
#pragma once

#include "grid.cuh"
#include "output.cuh"
#include "wmma_tiles.cuh"

namespace tca {

using WmmaSkinnyGrid = Grid<256, fragment_side, fragment_side>;

namespace skinny_detail {

constexpr int warps = WmmaSkinnyGrid::threads / warp_size;

template <class Operand>
union WarpShared {
    // One cache line of each row.
    static constexpr int depth = 128 / sizeof(typename Mma<Operand>::Element);

    struct {
        SharedTile<Operand, fragment_side, depth> a, b;
    } slice;
    alignas(32) typename Mma<Operand>::Sum sums[fragment_side][fragment_side];
};

template <bool Whole, class Operand, class T>
__device__ __forceinline__ void sum_own_slices(const T* a, const T* b, Tile tile, int k,
                                               WarpShared<Operand>& own) {
    constexpr int depth = WarpShared<Operand>::depth;
    const unsigned lane = threadIdx.x % warp_size;
    TileCarrier<Operand, fragment_side, depth, warp_size, Whole> next_a(lane);
    TileCarrier<Operand, fragment_side, depth, warp_size, Whole, Reuse::Never> next_b(lane);
    // The rows that pad A to a fragment are zeroed here, once.
    next_a.stash(own.slice.a);

    SumFragment<Operand> sums;
    wmma::fill_fragment(sums, 0);
    int left = k - static_cast<int>(threadIdx.x / warp_size) * depth;
    if constexpr (Whole) {
        next_b.fetch(b + (k - left), k, tile.columns, left);
        next_a.fetch(a + (k - left), k, tile.rows, left);
    }
    while (left > 0) {
        // Element-wise reads take too many registers to be held across the multiply.
        if constexpr (!Whole) next_b.fetch(b + (k - left), k, tile.columns, left);
        next_b.stash(own.slice.b);
        if constexpr (!Whole) next_a.fetch(a + (k - left), k, tile.rows, left);
        next_a.stash(own.slice.a, tile.rows);
        left -= warps * depth;
        if (Whole && left > 0) {
            next_b.fetch(b + (k - left), k, tile.columns, left);
            next_a.fetch(a + (k - left), k, tile.rows, left);
        }
        __syncwarp();
        // Rolled up: the registers that unrolling takes are worth more as further resident blocks.
#pragma unroll 1
        for (int level = 0; level < depth; level += Mma<Operand>::depth) {
            OperandFragment<Operand, wmma::matrix_a, wmma::row_major> inputs;
            OperandFragment<Operand, wmma::matrix_b, wmma::col_major> weights;
            own.slice.a.load(inputs, 0, level);
            own.slice.b.load(weights, 0, level);
            wmma::mma_sync(sums, inputs, weights, sums);
        }
        __syncwarp();
    }
    __syncwarp();  // A warp with no slice has yet to order its zeroing before the store below.
    wmma::store_matrix_sync(&own.sums[0][0], sums, fragment_side, wmma::mem_row_major);
}

}  // namespace skinny_detail

// C = A B with B stored n x k. Operand is __half, __nv_bfloat16, tf32 or signed char.
template <class Operand, class C>
__device__ __forceinline__ void wmma_skinny(const typename Mma<Operand>::Element* a,
                                            const typename Mma<Operand>::Element* b, C* c, int m, int n,
                                            int k) {
    using namespace skinny_detail;
    __shared__ WarpShared<Operand> shared[warps];

    const Tile tile = WmmaSkinnyGrid::own_tile(m, n);
    a = batch_element(a, m, k, tile.row, 0);
    b = batch_element(b, n, k, tile.column, 0);
    constexpr int width = Vector<typename Mma<Operand>::Element>::size;
    if (splits_into_vectors<width>(a, k) && splits_into_vectors<width>(b, k)) {
        sum_own_slices<true>(a, b, tile, k, shared[threadIdx.x / warp_size]);
    } else {
        sum_own_slices<false>(a, b, tile, k, shared[threadIdx.x / warp_size]);
    }
    __syncthreads();

    const int row = threadIdx.x / fragment_side;
    const int column = threadIdx.x % fragment_side;
    if (row < tile.rows && column < tile.columns) {
        typename Mma<Operand>::Sum sum = 0;
#pragma unroll
        for (int warp = 0; warp < warps; ++warp) sum += shared[warp].sums[row][column];
        store_sum<Store::Overwrite>(*batch_element(c, m, n, tile.row + row, tile.column + column), sum);
    }
}

}  // namespace tca
