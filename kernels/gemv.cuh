// A few rows times a weight matrix on CUDA cores, at the speed of reading the weights once.
//
// A block owns a few columns of C and its threads split k. Narrow blocks keep every SM busy at small n,
// and each vector of A, once loaded and converted, serves all of the block's columns.
#pragma once

#include "arithmetic.cuh"
#include "grid.cuh"
#include "output.cuh"

namespace tca {

using GemvGrid = Grid<128, 8, 4>;

namespace gemv_detail {

constexpr int columns = GemvGrid::tile_n;
constexpr int warps = GemvGrid::threads / warp_size;

template <class Word>
using WarpSums = Word[warps][GemvGrid::tile_m][columns];

// Rows and columns past the edge repeat the last one: that needs no branch, and they are never stored.
__device__ __forceinline__ int step_to_next_row(int row, int rows, int k) { return row + 1 < rows ? k : 0; }

template <class Arithmetic, int Rows, bool Whole, class T, class Word>
__device__ __forceinline__ void sum_by_warp(const T* a, const T* b, Tile tile, int k, WarpSums<Word>& out) {
    // Ragged rows are read element by element, which coalesces only if neighbouring threads stay close.
    constexpr int width = Whole ? Vector<T>::size : 4 / sizeof(T);
    constexpr int stride = GemvGrid::threads * width;
    // Fewer rows leave registers for more loads in flight, which is what fills the memory bus.
    constexpr int batched = Rows <= 2 ? 2 : 1;

    Word sums[Rows][columns] = {};
#pragma unroll 1
    for (int left = k - static_cast<int>(threadIdx.x) * width; left > 0; left -= batched * stride) {
        const int start = k - left;
        Vector<T, width> weights[batched][columns];
#pragma unroll
        for (int part = 0; part < batched; ++part) {
            const T* from = b + start + part * stride;
#pragma unroll
            for (int column = 0; column < columns; ++column) {
                weights[part][column] =
                    load_vector<T, width, Whole, Reuse::Never>(from, left - part * stride);
                from += step_to_next_row(column, tile.columns, k);
            }
        }
#pragma unroll
        for (int part = 0; part < batched; ++part) {
            const T* from = a + start + part * stride;
#pragma unroll
            for (int row = 0; row < Rows; ++row) {
                const auto inputs = load_vector<T, width, Whole>(from, left - part * stride);
                from += step_to_next_row(row, tile.rows, k);
#pragma unroll
                for (int i = 0; i < width / Arithmetic::depth; ++i) {
                    const Word input = Arithmetic::word(inputs, i);
#pragma unroll
                    for (int column = 0; column < columns; ++column) {
                        const Word weight = Arithmetic::word(weights[part][column], i);
                        sums[row][column] = Arithmetic::multiply_add(input, weight, sums[row][column]);
                    }
                }
            }
        }
    }

#pragma unroll
    for (int row = 0; row < Rows; ++row) {
#pragma unroll
        for (int column = 0; column < columns; ++column) {
            Word sum = sums[row][column];
#pragma unroll
            for (int distance = warp_size / 2; distance > 0; distance /= 2) {
                sum += __shfl_xor_sync(0xffffffffu, sum, distance);
            }
            if (threadIdx.x % warp_size == 0) out[threadIdx.x / warp_size][row][column] = sum;
        }
    }
}

template <class Arithmetic, bool Whole, class T, class Word>
__device__ __forceinline__ void sum_fewest_rows(const T* a, const T* b, Tile tile, int k,
                                                WarpSums<Word>& out) {
    if (tile.rows == 1) {
        sum_by_warp<Arithmetic, 1, Whole>(a, b, tile, k, out);
    } else if (tile.rows == 2) {
        sum_by_warp<Arithmetic, 2, Whole>(a, b, tile, k, out);
    } else if (tile.rows <= 4) {
        sum_by_warp<Arithmetic, 4, Whole>(a, b, tile, k, out);
    } else {
        sum_by_warp<Arithmetic, GemvGrid::tile_m, Whole>(a, b, tile, k, out);
    }
}

}  // namespace gemv_detail

// C = A B with B stored n x k. Floats are summed in fp32, and bytes in 32 bits with DP4A.
template <class T, class C>
__device__ __forceinline__ void gemv(const T* a, const T* b, C* c, int m, int n, int k) {
    using namespace gemv_detail;
    using Arithmetic = Choose<is_float<T>, FloatArithmetic<T>, Dp4aArithmetic<T>>;
    using Word = typename Arithmetic::Word;
    __shared__ WarpSums<Word> warp_sums;

    const Tile tile = GemvGrid::own_tile(m, n);
    a = batch_element(a, m, k, tile.row, 0);
    b = batch_element(b, n, k, tile.column, 0);
    if (splits_into_vectors<Vector<T>::size>(a, k) && splits_into_vectors<Vector<T>::size>(b, k)) {
        sum_fewest_rows<Arithmetic, true>(a, b, tile, k, warp_sums);
    } else {
        sum_fewest_rows<Arithmetic, false>(a, b, tile, k, warp_sums);
    }
    __syncthreads();

    const int row = threadIdx.x / columns;
    const int column = threadIdx.x % columns;
    if (row < tile.rows && column < tile.columns) {
        Word sum = 0;
#pragma unroll
        for (int warp = 0; warp < warps; ++warp) sum += warp_sums[warp][row][column];
        store_sum<Store::Overwrite>(*batch_element(c, m, n, tile.row + row, tile.column + column), sum);
    }
}

}  // namespace tca
