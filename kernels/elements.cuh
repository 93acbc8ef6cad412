// Element types and the conversions between them. NVRTC has no <type_traits>, hence the small traits.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace tca {

template <class T, class U>
constexpr bool is_same = false;
template <class T>
constexpr bool is_same<T, T> = true;

template <bool Condition, class Then, class Else>
struct Choice {
    using type = Then;
};
template <class Then, class Else>
struct Choice<false, Then, Else> {
    using type = Else;
};
template <bool Condition, class Then, class Else>
using Choose = typename Choice<Condition, Then, Else>::type;

template <class T>
constexpr bool is_16_bit_float = is_same<T, __half> || is_same<T, __nv_bfloat16>;
template <class T>
constexpr bool is_float = is_16_bit_float<T> || is_same<T, float> || is_same<T, double>;

// Plain char is signed on x86 hosts and unsigned on Arm hosts.
template <class T>
constexpr bool is_signed_byte = is_same<T, signed char> || (is_same<T, char> && char(-1) != 255);
template <class T>
constexpr bool is_unsigned_byte = is_same<T, unsigned char> || (is_same<T, char> && char(-1) == 255);
template <class T, class U>
constexpr bool are_like_bytes =
    (is_signed_byte<T> && is_signed_byte<U>) || (is_unsigned_byte<T> && is_unsigned_byte<U>);

template <class T>
using BitsOf = Choose<sizeof(T) <= 2, Choose<sizeof(T) == 1, unsigned char, unsigned short>,
                      Choose<sizeof(T) == 4, unsigned, unsigned long long>>;

template <class To, class From>
__device__ __forceinline__ To bit_cast(From value) {
    static_assert(sizeof(To) == sizeof(From), "a bit cast keeps the size");
    To result;
    memcpy(static_cast<void*>(&result), &value, sizeof(To));
    return result;
}

// Floats round once, to nearest. Integers wrap around.
template <class To, class From>
__device__ __forceinline__ To convert(From value) {
    if constexpr (is_same<To, From>) {
        return value;
    } else if constexpr (is_same<From, __half>) {
        return convert<To>(__half2float(value));
    } else if constexpr (is_same<From, __nv_bfloat16>) {
        return convert<To>(__bfloat162float(value));
    } else if constexpr (is_same<To, __half> && is_same<From, double>) {
        return __double2half(value);
    } else if constexpr (is_same<To, __half>) {
        return __float2half_rn(value);
    } else if constexpr (is_same<To, __nv_bfloat16> && is_same<From, double>) {
        return __double2bfloat16(value);
    } else if constexpr (is_same<To, __nv_bfloat16>) {
        return __float2bfloat16_rn(value);
    } else {
        return static_cast<To>(value);
    }
}

}  // namespace tca
