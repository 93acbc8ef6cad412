// Adjacent elements that move in one wide access, with a slower path for ragged rows.
#pragma once

#include "elements.cuh"

namespace tca {

constexpr int widest_access = 16;

template <class T, int Count>
constexpr int vector_alignment = Count * sizeof(T) < widest_access ? Count * sizeof(T) : widest_access;

// Held as 32-bit words, so that narrow elements stay packed in registers.
template <class T, int Count = widest_access / sizeof(T)>
struct alignas(vector_alignment<T, Count>) Vector {
    static constexpr int size = Count;
    unsigned word[Count * sizeof(T) / 4];

    __device__ __forceinline__ T operator[](int index) const {
        if constexpr (sizeof(T) == 8) {
            return bit_cast<T>(static_cast<BitsOf<T>>(word[2 * index + 1]) << 32 | word[2 * index]);
        } else {
            constexpr int per_word = 4 / sizeof(T);
            return bit_cast<T>(
                static_cast<BitsOf<T>>(word[index / per_word] >> index % per_word * 8 * sizeof(T)));
        }
    }

    // The element must still be zero.
    __device__ __forceinline__ void fill(int index, T value) {
        const BitsOf<T> bits = bit_cast<BitsOf<T>>(value);
        if constexpr (sizeof(T) == 8) {
            word[2 * index] = static_cast<unsigned>(bits);
            word[2 * index + 1] = static_cast<unsigned>(bits >> 32);
        } else {
            constexpr int per_word = 4 / sizeof(T);
            word[index / per_word] |= static_cast<unsigned>(bits) << index % per_word * 8 * sizeof(T);
        }
    }
};

// Whether every row splits into whole, aligned vectors of Count elements.
template <int Count, class T>
__device__ __forceinline__ bool splits_into_vectors(const T* matrix, int row_length) {
    return reinterpret_cast<unsigned long long>(matrix) % vector_alignment<T, Count> == 0 &&
           row_length % Count == 0;
}

// Data that is read once should be the first to leave the caches.
enum class Reuse { Likely, Never };

// Reads Count elements as T. Those from `available` on are zero, and their memory is not touched.
// Whole promises that splits_into_vectors holds, so a vector is either all there or all missing.
template <class T, int Count, bool Whole, Reuse Hint = Reuse::Likely, class Source>
__device__ __forceinline__ Vector<T, Count> load_vector(const Source* from, int available) {
    constexpr bool same_bits = is_same<T, Source> || (!is_float<T> && sizeof(T) == sizeof(Source));
    Vector<T, Count> result = {};
    if constexpr (Whole && same_bits && Hint == Reuse::Never) {
        if (available > 0) result = bit_cast<Vector<T, Count>>(__ldcs(reinterpret_cast<const uint4*>(from)));
    } else if constexpr (Whole && same_bits) {
        if (available > 0) result = *reinterpret_cast<const Vector<T, Count>*>(from);
    } else if constexpr (Whole && Count * sizeof(Source) >= 4) {
        const auto source = load_vector<Source, Count, true>(from, available);
#pragma unroll
        for (int i = 0; i < Count; ++i) result.fill(i, convert<T>(source[i]));
    } else {
#pragma unroll
        for (int i = 0; i < Count; ++i) {
            if (i < available) result.fill(i, convert<T>(from[i]));
        }
    }
    return result;
}

}  // namespace tca
