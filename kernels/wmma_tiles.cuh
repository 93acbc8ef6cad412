// Operand tiles in shared memory, laid out for WMMA.
//
// WMMA wants a 32-byte aligned pointer and a stride that is a multiple of 16 bytes. Going through shared
// memory gives it both for any shape, and lets global memory be read 16 bytes at a time.
#pragma once

#include <mma.h>

#include "vector.cuh"

namespace tca {

namespace wmma = nvcuda::wmma;

// Names the TF32 multiply, whose operands are stored as float.
struct tf32;

constexpr int fragment_side = 16;

template <class Operand>
struct Mma {
    using Element = Operand;
    using Precision = Operand;
    using Sum = Choose<is_float<Operand>, float, int>;
    static constexpr int depth = 16;

    __device__ __forceinline__ static Vector<Element> rounded(Vector<Element> elements) { return elements; }
};

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
template <>
struct Mma<tf32> {
    using Element = float;
    using Precision = wmma::precision::tf32;
    using Sum = float;
    static constexpr int depth = 8;

    // The tensor core would otherwise truncate, which biases every product towards zero.
    __device__ __forceinline__ static Vector<float> rounded(Vector<float> elements) {
        Vector<float> result = {};
#pragma unroll
        for (int i = 0; i < result.size; ++i) result.fill(i, wmma::__float_to_tf32(elements[i]));
        return result;
    }
};
#endif

template <class Operand, class Use, class Order>
using OperandFragment = wmma::fragment<Use, fragment_side, fragment_side, Mma<Operand>::depth,
                                       typename Mma<Operand>::Precision, Order>;
template <class Operand>
using SumFragment = wmma::fragment<wmma::accumulator, fragment_side, fragment_side, Mma<Operand>::depth,
                                   typename Mma<Operand>::Sum>;

// Rows are padded by one vector, so that eight of them cover all banks. A fragment of bytes is only
// 16 bytes wide, and every other one would start off a 32-byte boundary; so bytes are kept in strips
// one fragment wide instead.
template <class Operand, int Rows, int Columns>
struct SharedTile {
    using Element = typename Mma<Operand>::Element;
    static constexpr int width = Vector<Element>::size;
    static constexpr bool in_strips = sizeof(Element) == 1;
    static constexpr int strip_size = (Rows + 2) * width;
    static constexpr int stride = in_strips ? width : Columns + width;

    alignas(32) Vector<Element> storage[(in_strips ? Columns / width * strip_size : Rows * stride) / width];

    __device__ __forceinline__ Vector<Element>& vector_at(int row, int column) {
        return storage[row * (stride / width) + column / width * (in_strips ? strip_size / width : 1)];
    }

    template <class Fragment>
    __device__ __forceinline__ void load(Fragment& fragment, int row, int column) {
        wmma::load_matrix_sync(fragment, reinterpret_cast<const Element*>(&vector_at(row, column)), stride);
    }
};

// Holds one thread's share of a tile between the global read and the shared write, so that the read
// is in flight while the previous tile is multiplied.
template <class Operand, int Rows, int Columns, int Threads, bool Whole, Reuse Hint = Reuse::Likely>
struct TileCarrier {
    using Destination = SharedTile<Operand, Rows, Columns>;
    using Element = typename Destination::Element;
    static constexpr int width = Destination::width;
    static constexpr int per_row = Columns / width;
    static constexpr int rows_per_pass = Threads / per_row;
    static constexpr int passes = Rows / rows_per_pass;

    int first_row, column;
    Vector<Element> held[passes] = {};

    __device__ __forceinline__ explicit TileCarrier(unsigned thread)
        : first_row(thread / per_row), column(thread % per_row * width) {
        // Eight threads write at once. With four to a padded row, rows four apart share no bank.
        if constexpr (per_row == 4 && !Destination::in_strips) {
            first_row = first_row / 8 * 8 + first_row % 2 * 4 + first_row % 8 / 2;
        }
    }

    // Only `rows` by `columns` elements exist from `origin` on; the rest of the tile becomes zero.
    template <class Source>
    __device__ __forceinline__ void fetch(const Source* origin, int stride, int rows, int columns) {
        const Source* from = origin + static_cast<long long>(first_row) * stride + column;
#pragma unroll
        for (int pass = 0; pass < passes; ++pass) {
            const bool inside = first_row + pass * rows_per_pass < rows;
            held[pass] = load_vector<Element, width, Whole, Hint>(from, inside ? columns - column : 0);
            from += static_cast<long long>(rows_per_pass) * stride;
        }
    }

    __device__ __forceinline__ void stash(Destination& tile, int rows = Rows) const {
#pragma unroll
        for (int pass = 0; pass < passes; ++pass) {
            if (pass * rows_per_pass < rows) {
                tile.vector_at(first_row + pass * rows_per_pass, column) = Mma<Operand>::rounded(held[pass]);
            }
        }
    }
};

}  // namespace tca
