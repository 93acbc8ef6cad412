// The multiply-adds that CUDA cores offer. Each consumes one Word of A and one of B, and a Word
// holds `depth` elements along k.
#pragma once

#include "vector.cuh"

namespace tca {

template <class T>
struct FloatArithmetic {
    using Element = T;
    using Word = float;
    static constexpr int depth = 1;

    template <int Count>
    __device__ __forceinline__ static Word word(const Vector<T, Count>& elements, int index) {
        if constexpr (is_same<T, __nv_bfloat16>) {
            // The upper element is already in place, which saves a shift.
            const unsigned pair = elements.word[index / 2];
            return bit_cast<float>(index % 2 ? pair & 0xffff0000u : pair << 16);
        } else {
            return convert<float>(elements[index]);
        }
    }
    __device__ __forceinline__ static Word multiply_add(Word a, Word b, Word sum) { return fmaf(a, b, sum); }
};

template <class Byte>
struct Dp4aArithmetic {
    using Element = Byte;
    using Word = Choose<is_signed_byte<Byte>, int, unsigned>;
    static constexpr int depth = 4;

    template <int Count>
    __device__ __forceinline__ static Word word(const Vector<Byte, Count>& elements, int index) {
        return elements.word[index];
    }
    __device__ __forceinline__ static Word multiply_add(Word a, Word b, Word sum) {
        return __dp4a(a, b, sum);
    }
};

// Modulo 2^64, which gives the right low bits for any mix of signed and unsigned integers.
struct Int64Arithmetic {
    using Element = unsigned long long;
    using Word = unsigned long long;
    static constexpr int depth = 1;

    __device__ __forceinline__ static Word word(const Vector<Element>& elements, int index) {
        return elements[index];
    }
    __device__ __forceinline__ static Word multiply_add(Word a, Word b, Word sum) { return a * b + sum; }
};

template <class Arithmetic>
constexpr int words_per_vector = Vector<typename Arithmetic::Element>::size / Arithmetic::depth;

}  // namespace tca
