// Writes finished sums to C.
#pragma once

#include "vector.cuh"

namespace tca {

// C = A B, or C += A B.
enum class Store { Overwrite, Add };

template <Store Mode, class C, class Sum>
__device__ __forceinline__ void store_sum(C& to, Sum sum) {
    static_assert(is_float<C> == is_float<Sum>, "C must be floating point exactly when the operands are");
    // Unsigned addition wraps around where signed addition would be undefined.
    using Wide = Choose<is_float<C>, Choose<is_same<C, double>, double, float>, unsigned long long>;
    if constexpr (Mode == Store::Add) {
        to = convert<C>(convert<Wide>(to) + convert<Wide>(sum));
    } else {
        to = convert<C>(sum);
    }
}

// Stores the first `available` of Count adjacent sums; `whole` is splits_into_vectors<Count> for C.
template <Store Mode, int Count, class C, class Sum>
__device__ __forceinline__ void store_sums(C* to, const Sum* sums, int available, bool whole) {
    struct alignas(vector_alignment<C, Count>) Run {
        C element[Count];
    };
    if (whole && available > 0) {
        Run run;
        if constexpr (Mode == Store::Add) run = *reinterpret_cast<const Run*>(to);
#pragma unroll
        for (int i = 0; i < Count; ++i) store_sum<Mode>(run.element[i], sums[i]);
        *reinterpret_cast<Run*>(to) = run;
    } else {
#pragma unroll
        for (int i = 0; i < Count; ++i) {
            if (i < available) store_sum<Mode>(to[i], sums[i]);
        }
    }
}

}  // namespace tca
