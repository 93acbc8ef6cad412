// The decoder's small kernels.
#include <cuda_fp16.h>

__device__ float warp_sum(float value) {
    for (int lanes = 16; lanes > 0; lanes /= 2) value += __shfl_xor_sync(0xffffffffu, value, lanes);
    return value;
}

// One warp for each row.
extern "C" __global__ void rms_norm(const __half* x, const __half* gain, __half* y, int width) {
    const size_t start = static_cast<size_t>(blockIdx.x) * width;
    float squares = 0.0f;
    for (int i = threadIdx.x; i < width; i += 32) {
        const float value = __half2float(x[start + i]);
        squares += value * value;
    }
    const float scale = rsqrtf(warp_sum(squares) / width + 1e-6f);
    for (int i = threadIdx.x; i < width; i += 32) {
        y[start + i] = __float2half(__half2float(x[start + i]) * scale * __half2float(gain[i]));
    }
}

// state = decay * state + x, over the tokens. One thread for each channel.
extern "C" __global__ void gated_scan(const __half* decay, const __half* x, __half* y, float* state, int tokens,
                                      int width) {
    const int channel = blockIdx.x * blockDim.x + threadIdx.x;
    if (channel >= width) return;
    float value = state[channel];
    for (int token = 0; token < tokens; ++token) {
        const size_t at = static_cast<size_t>(token) * width + channel;
        value = __half2float(decay[at]) * value + __half2float(x[at]);
        y[at] = __float2half(value);
    }
    state[channel] = value;
}

// One score for each row. One warp for each row.
extern "C" __global__ void score_head(const __half* x, const __half* weight, float* score, int width) {
    const size_t start = static_cast<size_t>(blockIdx.x) * width;
    float sum = 0.0f;
    for (int i = threadIdx.x; i < width; i += 32) sum += __half2float(x[start + i]) * __half2float(weight[i]);
    sum = warp_sum(sum);
    if (threadIdx.x == 0) score[blockIdx.x] = sum;
}
