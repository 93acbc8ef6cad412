// The CUDA language and the little of its runtime that a launcher needs. Included in every file, as by nvcc.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "cpu_intrinsics.h"
#include "cpu_launch.h"

// cpu.py finds kernels in the preprocessed source by this attribute.
#define __global__ __attribute__((noipa))
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

// All fibres run on one thread, so this is shared between them, and lies in one piece that can be poisoned.
#define __shared__ thread_local

static const uint3& threadIdx = cpu::position.thread;
static const uint3& blockIdx = cpu::position.block;
static const dim3& blockDim = cpu::position.block_size;
static const dim3& gridDim = cpu::position.grid_size;
constexpr int warpSize = cpu::lanes;

#define CPU_VECTOR_TYPES(name, T)                                                 \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                    \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
CPU_VECTOR_TYPES(char, signed char)
CPU_VECTOR_TYPES(uchar, unsigned char)
CPU_VECTOR_TYPES(short, short)
CPU_VECTOR_TYPES(ushort, unsigned short)
CPU_VECTOR_TYPES(int, int)
CPU_VECTOR_TYPES(uint, unsigned)
CPU_VECTOR_TYPES(longlong, long long)
CPU_VECTOR_TYPES(ulonglong, unsigned long long)
CPU_VECTOR_TYPES(float, float)
CPU_VECTOR_TYPES(double, double)
#undef CPU_VECTOR_TYPES

enum cudaError_t {
    cudaSuccess = 0,
    cudaErrorInvalidValue = 1,
    cudaErrorInvalidConfiguration = 9,
    cudaErrorLaunchFailure = 719
};
using cudaStream_t = struct CUstream_st*;

inline cudaError_t cudaPeekAtLastError() { return static_cast<cudaError_t>(cpu::last_launch_status); }
inline cudaError_t cudaGetLastError() {
    return static_cast<cudaError_t>(std::exchange(cpu::last_launch_status, cpu::success));
}
inline cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
