// WMMA. A tile is dealt out to the lanes in row-major order, which is not the hardware's order:
// code that relies on which lane holds which element is outside the API and gives wrong results here.
#pragma once

#include "cuda_bf16.h"
#include "cuda_fp16.h"

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

template <class Stored, cpu::Type Code>
struct StoredAs {
    using storage = Stored;
    static constexpr cpu::Type type = Code;
};

template <class T>
struct Format;
template <>
struct Format<__half> : StoredAs<__half, cpu::Type::f16> {};
template <>
struct Format<float> : StoredAs<float, cpu::Type::f32> {};
template <>
struct Format<signed char> : StoredAs<signed char, cpu::Type::s8> {};
template <>
struct Format<unsigned char> : StoredAs<unsigned char, cpu::Type::u8> {};
template <>
struct Format<int> : StoredAs<int, cpu::Type::s32> {};

#if __CUDA_ARCH__ >= 800
namespace precision {
struct tf32;
}
template <>
struct Format<__nv_bfloat16> : StoredAs<__nv_bfloat16, cpu::Type::bf16> {};
template <>
struct Format<precision::tf32> : StoredAs<float, cpu::Type::tf32> {};

inline float __float_to_tf32(float value) {
    return isfinite(value) ? __uint_as_float((__float_as_uint(value) + 0x1000) & ~0x1fffu) : value;
}
#endif

template <class Use, int M, int N, int K, class T, class Order = void>
struct fragment {
    static_assert(M * N == 256 && (K == 16 || (K == 8 && M == 16)), "WMMA has no such shape");
    using storage_element_type = typename Format<T>::storage;
    static constexpr int rows = std::is_same_v<Use, matrix_b> ? K : M;
    static constexpr int columns = std::is_same_v<Use, matrix_a> ? K : N;
    static constexpr int num_elements = rows * columns / cpu::lanes;
    storage_element_type x[num_elements];

    static cpu::TileAccess access(const void* memory, unsigned stride, bool is_row_major) {
        return {Format<T>::type, rows, columns, is_row_major, memory, stride};
    }
};

template <class Fragment>
void fill_fragment(Fragment& tile, typename Fragment::storage_element_type value) {
    for (auto& element : tile.x) element = value;
}

template <class Use, int M, int N, int K, class T, class Order>
void load_matrix_sync(fragment<Use, M, N, K, T, Order>& tile, const typename Format<T>::storage* from,
                      unsigned stride) {
    static_assert(!std::is_void_v<Order>, "loading an accumulator takes a layout");
    cpu::load_fragment(tile.x, tile.access(from, stride, std::is_same_v<Order, row_major>));
}

template <int M, int N, int K, class T>
void load_matrix_sync(fragment<accumulator, M, N, K, T>& tile, const T* from, unsigned stride,
                      layout_t layout) {
    cpu::load_fragment(tile.x, tile.access(from, stride, layout == mem_row_major));
}

template <int M, int N, int K, class T>
void store_matrix_sync(T* to, const fragment<accumulator, M, N, K, T>& tile, unsigned stride,
                       layout_t layout) {
    cpu::store_fragment(tile.x, tile.access(to, stride, layout == mem_row_major));
}

template <int M, int N, int K, class T, class Sum, class AOrder, class BOrder>
void mma_sync(fragment<accumulator, M, N, K, Sum>& d, const fragment<matrix_a, M, N, K, T, AOrder>& a,
              const fragment<matrix_b, M, N, K, T, BOrder>& b, const fragment<accumulator, M, N, K, Sum>& c) {
    cpu::multiply_fragments({M, N, K, Format<T>::type, Format<Sum>::type, a.x, b.x, c.x, d.x});
}

}  // namespace nvcuda::wmma
