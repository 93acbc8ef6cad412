// Register-tiled GEMM on CUDA cores.
//
// The threads form a square, and each keeps two runs of rows by two runs of columns of C in registers.
// A run is one 16-byte read of shared memory; the two lie half a tile apart, so that neighbouring
// threads read neighbouring banks. The next slice of k is fetched while the current one is multiplied.
#pragma once

#include "arithmetic.cuh"
#include "grid.cuh"
#include "output.cuh"

namespace tca {

using TiledGemmGrid = Grid<256, 128, 128>;
using Dp4aGemmGrid = TiledGemmGrid;
using Int64GemmGrid = Grid<256, 64, 64>;

namespace tiled_detail {

constexpr int threads_per_side = 16;

// A slice of k of one operand in shared memory, sized so that each thread brings one vector.
template <class Arithmetic>
struct Slice {
    using Word = typename Arithmetic::Word;
    static constexpr int run = Vector<Word>::size;
    static constexpr int side = 2 * run * threads_per_side;
    static constexpr int words_deep =
        threads_per_side * threads_per_side * words_per_vector<Arithmetic> / side;
    static constexpr int depth = words_deep * Arithmetic::depth;

    // The padding spreads the transposing writes over the banks.
    alignas(widest_access) Word word[words_deep][side + run];

    __device__ __forceinline__ void read_runs(int level, int thread, Word (&to)[2 * run]) const {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const auto words =
                *reinterpret_cast<const Vector<Word>*>(&word[level][half * side / 2 + thread * run]);
#pragma unroll
            for (int i = 0; i < run; ++i) to[half * run + i] = words[i];
        }
    }
};

// Carries a thread's share of each slice in turn from a matrix whose rows run along k.
template <class Arithmetic, bool Whole, class Source>
struct AlongK {
    using Element = typename Arithmetic::Element;
    static constexpr int width = Vector<Element>::size;
    static constexpr int per_row = Slice<Arithmetic>::depth / width;
    const Source* from;
    bool inside;
    Vector<Element> held;

    __device__ __forceinline__ AlongK(const Source* origin, int k, int rows)
        : from(origin + static_cast<long long>(threadIdx.x / per_row) * k + level()),
          inside(static_cast<int>(threadIdx.x / per_row) < rows) {}

    __device__ __forceinline__ static int level() { return threadIdx.x % per_row * width; }

    __device__ __forceinline__ void fetch(int k_left) {
        held = load_vector<Element, width, Whole>(from, inside ? k_left - level() : 0);
        from += Slice<Arithmetic>::depth;
    }

    __device__ __forceinline__ void stash(Slice<Arithmetic>& slice) const {
        constexpr int words = words_per_vector<Arithmetic>;
#pragma unroll
        for (int i = 0; i < words; ++i) {
            slice.word[threadIdx.x % per_row * words + i][threadIdx.x / per_row] = Arithmetic::word(held, i);
        }
    }
};

// The same for a k x n matrix. A DP4A word spans four rows, so a thread reads four and interleaves them.
template <class Arithmetic, bool Whole, class Source>
struct AcrossK {
    using Element = typename Arithmetic::Element;
    static constexpr int width = words_per_vector<Arithmetic>;
    static constexpr int per_row = Slice<Arithmetic>::side / width;
    const Source* from;
    long long stride;
    int available;
    Vector<Element, width> held[Arithmetic::depth];

    __device__ __forceinline__ AcrossK(const Source* origin, int n, int columns)
        : from(origin + static_cast<long long>(level()) * n + column()),
          stride(n),
          available(columns - column()) {}

    __device__ __forceinline__ static int level() { return threadIdx.x / per_row * Arithmetic::depth; }
    __device__ __forceinline__ static int column() { return threadIdx.x % per_row * width; }

    __device__ __forceinline__ void fetch(int k_left) {
#pragma unroll
        for (int i = 0; i < Arithmetic::depth; ++i) {
            held[i] =
                load_vector<Element, width, Whole>(from + i * stride, level() + i < k_left ? available : 0);
        }
        from += Slice<Arithmetic>::depth * stride;
    }

    __device__ __forceinline__ void stash(Slice<Arithmetic>& slice) const {
        Vector<Element> interleaved = {};
#pragma unroll
        for (int i = 0; i < Vector<Element>::size; ++i) {
            interleaved.fill(i, held[i % Arithmetic::depth][i / Arithmetic::depth]);
        }
#pragma unroll
        for (int i = 0; i < width; ++i) {
            slice.word[threadIdx.x / per_row][column() + i] = Arithmetic::word(interleaved, i);
        }
    }
};

template <class Arithmetic, Layout BLayout, bool Whole, class B>
using CarrierOfB = Choose<BLayout == Layout::NK, AlongK<Arithmetic, Whole, B>, AcrossK<Arithmetic, Whole, B>>;

template <class Arithmetic>
struct Stage {
    Slice<Arithmetic> a, b;
};

template <class Arithmetic, class Word, int Size>
__device__ __forceinline__ void multiply_stage(const Stage<Arithmetic>& stage, Word (&sums)[Size][Size]) {
#pragma unroll
    for (int level = 0; level < Slice<Arithmetic>::words_deep; ++level) {
        Word left[Size], right[Size];
        stage.a.read_runs(level, threadIdx.x / threads_per_side, left);
        stage.b.read_runs(level, threadIdx.x % threads_per_side, right);
#pragma unroll
        for (int i = 0; i < Size; ++i) {
#pragma unroll
            for (int j = 0; j < Size; ++j)
                sums[i][j] = Arithmetic::multiply_add(left[i], right[j], sums[i][j]);
        }
    }
}

template <Layout BLayout, bool Whole, class Arithmetic, class A, class B, class Sums>
__device__ __forceinline__ void accumulate(const A* a, const B* b, int b_stride, Tile tile, int k,
                                           Stage<Arithmetic> (&stages)[2], Sums& sums) {
    constexpr int depth = Slice<Arithmetic>::depth;
    AlongK<Arithmetic, Whole, A> next_a(a, k, tile.rows);
    CarrierOfB<Arithmetic, BLayout, Whole, B> next_b(b, b_stride, tile.columns);
    next_a.fetch(k);
    next_b.fetch(k);
#pragma unroll 1
    for (int k_left = k; k_left > 0; k_left -= depth) {
        // One barrier is enough with two stages: this one was last read before the previous barrier.
        Stage<Arithmetic>& stage = stages[static_cast<unsigned>(k_left) / depth % 2];
        next_a.stash(stage.a);
        next_b.stash(stage.b);
        // Before the barrier, so that the compiler cannot save registers by sinking the reads below the sums.
        next_a.fetch(k_left - depth);
        next_b.fetch(k_left - depth);
        __syncthreads();
        multiply_stage(stage, sums);
    }
}

template <class Arithmetic, class GridShape, Layout BLayout, Store Mode, class A, class B, class C>
__device__ __forceinline__ void gemm(const A* a, const B* b, C* c, int m, int n, int k) {
    constexpr int run = Slice<Arithmetic>::run;
    constexpr int side = Slice<Arithmetic>::side;
    static_assert(side == GridShape::tile_m && side == GridShape::tile_n, "the grid must match the slices");
    __shared__ Stage<Arithmetic> stages[2];

    const Tile tile = GridShape::own_tile(m, n);
    a = batch_element(a, m, k, tile.row, 0);
    b = BLayout == Layout::NK ? batch_element(b, n, k, tile.column, 0)
                              : batch_element(b, k, n, 0, tile.column);
    const int b_stride = BLayout == Layout::NK ? k : n;

    typename Arithmetic::Word sums[2 * run][2 * run] = {};
    if (splits_into_vectors<AlongK<Arithmetic, true, A>::width>(a, k) &&
        splits_into_vectors<CarrierOfB<Arithmetic, BLayout, true, B>::width>(b, b_stride)) {
        accumulate<BLayout, true>(a, b, b_stride, tile, k, stages, sums);
    } else {
        accumulate<BLayout, false>(a, b, b_stride, tile, k, stages, sums);
    }

    c = batch_element(c, m, n, tile.row, tile.column);
    // Element by element: wide stores would pin the sums to adjacent registers, and the main loop would
    // spill.
#pragma unroll
    for (int i = 0; i < 2 * run; ++i) {
        const int row = i / run * side / 2 + threadIdx.x / threads_per_side * run + i % run;
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const int column = half * side / 2 + threadIdx.x % threads_per_side * run;
            store_sums<Mode, run>(c + static_cast<long long>(row) * n + column, &sums[i][half * run],
                                  row < tile.rows ? tile.columns - column : 0, /*whole=*/false);
        }
    }
}

}  // namespace tiled_detail

// Floating-point operands, multiplied and summed in fp32. Launch with TiledGemmGrid.
template <Layout BLayout = Layout::NK, Store Mode = Store::Overwrite, class A, class B, class C>
__device__ __forceinline__ void tiled_gemm(const A* a, const B* b, C* c, int m, int n, int k) {
    static_assert(is_float<A> && is_float<B>, "integers go through dp4a_gemm or int64_gemm");
    using Element = Choose<is_same<A, B> && is_16_bit_float<A>, A, float>;
    tiled_detail::gemm<FloatArithmetic<Element>, TiledGemmGrid, BLayout, Mode>(a, b, c, m, n, k);
}

// Bytes summed in 32 bits of their own signedness, then widened or cut to fit C. Launch with Dp4aGemmGrid.
template <Layout BLayout = Layout::NK, Store Mode = Store::Overwrite, class A, class B, class C>
__device__ __forceinline__ void dp4a_gemm(const A* a, const B* b, C* c, int m, int n, int k) {
    static_assert(are_like_bytes<A, B>, "DP4A takes two signed or two unsigned 8-bit operands");
    tiled_detail::gemm<Dp4aArithmetic<A>, Dp4aGemmGrid, BLayout, Mode>(a, b, c, m, n, k);
}

// Any integers, multiplied and summed modulo 2^64. Launch with Int64GemmGrid.
template <Layout BLayout = Layout::NK, Store Mode = Store::Overwrite, class A, class B, class C>
__device__ __forceinline__ void int64_gemm(const A* a, const B* b, C* c, int m, int n, int k) {
    static_assert(!is_float<A> && !is_float<B>, "floating point goes through tiled_gemm or wmma_gemm");
    tiled_detail::gemm<Int64Arithmetic, Int64GemmGrid, BLayout, Mode>(a, b, c, m, n, k);
}

}  // namespace tca
