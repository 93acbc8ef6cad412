#pragma once

#include "cpu_narrow_float.h"
#include "cuda_runtime.h"

using __half = cpu::NarrowFloat<cpu::Type::f16>;
using __half2 = cpu::NarrowPair<__half>;
using half = __half;
using half2 = __half2;

inline float __half2float(__half value) { return value; }
inline __half __float2half(float value) { return value; }
inline __half __float2half_rn(float value) { return value; }
inline __half __double2half(double value) { return value; }
inline float2 __half22float2(__half2 pair) { return {pair.x, pair.y}; }
inline __half2 __floats2half2_rn(float low, float high) { return {low, high}; }
inline __half2 __float2half2_rn(float value) { return {value, value}; }
