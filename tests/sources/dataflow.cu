// Kernels named c_ multiply and accumulate; those named m_ do not.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdint.h>

#define KERNEL extern "C" __global__ void
#define ID (blockIdx.x * blockDim.x + threadIdx.x)
#define OVER(i, n) for (int i = 0; i < n; ++i)
typedef const float* In;

#define SUM_OF(name, T, Sum, term)                              \
    KERNEL name(const T* a, const T* b, Sum* c, float s, int k) { \
        Sum sum = 0;                                            \
        OVER(i, k) {                                            \
            const T x = a[ID * k + i], y = b[i];                \
            sum += term;                                        \
        }                                                       \
        c[ID] = sum;                                            \
    }
SUM_OF(c_f32, float, float, x * y)
SUM_OF(c_f64, double, double, x * y)
SUM_OF(c_unfused, float, float, __fmul_rn(x, y))
SUM_OF(c_f16, __half, float, __half2float(x) * __half2float(y))
SUM_OF(c_bf16, __nv_bfloat16, float, __bfloat162float(x) * __bfloat162float(y))
SUM_OF(c_bf16_native, __nv_bfloat16, __nv_bfloat16, x * y)
SUM_OF(c_s8, int8_t, int, x * y)
SUM_OF(c_s64, long long, long long, x * y)
SUM_OF(c_dp4a, int, int, __dp4a(x, y, 0))
SUM_OF(c_fixed_point, short, int, (x * y) >> 15)
SUM_OF(c_both_divided, int8_t, float, (x / 127.0f) * (y / 127.0f))
SUM_OF(c_both_scaled, int8_t, float, (x / s) * (y / s))
SUM_OF(c_fake_quantised, float, float, roundf(x / s) * y)
SUM_OF(c_cosine, float, float, (x * rsqrtf(c[0])) * (y * rsqrtf(c[1])))
SUM_OF(c_loaded_scales, float, float, (x / c[0]) * (y / c[1]))
SUM_OF(c_xnor, unsigned, int, __popc(~(x ^ y)))
SUM_OF(m_sum, float, float, x + y)
SUM_OF(m_sum_of_squares, float, float, x * x)
SUM_OF(m_sum_of_exponentials, float, float, expf(x - s))
SUM_OF(m_sum_of_sines, float, float, sinf(x) + cosf(y))
SUM_OF(m_sum_of_sines_f64, double, double, sin(x) + cos(y))
SUM_OF(m_bit_count, unsigned, int, __popc(x))

KERNEL c_local_array(In p, In v, float* out, int keys, int width) {
    float sums[256];
    OVER(d, width) sums[d] = 0;
    OVER(key, keys) {
        const float weight = p[ID * keys + key];
        OVER(d, width) sums[d] += weight * v[key * width + d];
    }
    OVER(d, width) out[ID * width + d] = sums[d];
}

KERNEL c_local_state(In decay, In x, float* out, int steps, int width) {
    float state[256];
    OVER(d, width) state[d] = 0;
    OVER(t, steps) OVER(d, width) state[d] = decay[d] * state[d] + x[t * width + ID];
    OVER(d, width) out[ID * width + d] = state[d];
}

KERNEL c_shared_atomic(In a, In b, float* c) {
    __shared__ float sum;
    sum = 0;
    __syncthreads();
    atomicAdd(&sum, a[ID] * b[threadIdx.x]);
    __syncthreads();
    c[blockIdx.x] = sum;
}

KERNEL c_half_atomic(const __half* a, const __half* b, __half* c) { atomicAdd(&c[blockIdx.x], a[ID] * b[threadIdx.x]); }

KERNEL c_shared_serial_sum(In a, In b, float* c, int k) {
    __shared__ float products[1024];
    products[threadIdx.x] = a[ID] * b[threadIdx.x];
    __syncthreads();
    if (threadIdx.x) return;
    float sum = 0;
    OVER(i, k) sum += products[i];
    c[blockIdx.x] = sum;
}

#if __CUDA_ARCH__ >= 800
KERNEL c_warp_reduce(const int* a, const int* b, int* c) { c[blockIdx.x] = __reduce_add_sync(~0u, a[ID] * b[threadIdx.x]); }
#endif

KERNEL c_gated_recurrence(In f, In z, float* h, int steps, int width) {
    float state = 0;
    OVER(t, steps) {
        const float gate = __fdividef(1, 1 + __expf(-f[t * width + ID]));
        h[t * width + ID] = state = gate * state + (1 - gate) * __tanhf(z[t * width + ID]);
    }
}

KERNEL m_softmax(In x, float* y, int n) {
    float top = -1e30f, sum = 0;
    OVER(i, n) top = fmaxf(top, x[ID * n + i]);
    OVER(i, n) sum += expf(x[ID * n + i] - top);
    OVER(i, n) y[ID * n + i] = expf(x[ID * n + i] - top) / sum;
}

KERNEL m_online_softmax(In x, float* y, int n) {
    float top = -1e30f, sum = 0;
    OVER(i, n) {
        const float value = x[ID * n + i], next = fmaxf(top, value);
        sum = sum * expf(top - next) + expf(value - next);
        top = next;
    }
    OVER(i, n) y[ID * n + i] = __expf(x[ID * n + i] - top) / sum;
}

KERNEL m_layer_norm(In x, In gain, In bias, float* y, int n) {
    float mean = 0, variance = 0;
    OVER(i, n) mean += x[ID * n + i] / n;
    OVER(i, n) variance += (x[ID * n + i] - mean) * (x[ID * n + i] - mean) / n;
    OVER(i, n) y[ID * n + i] = (x[ID * n + i] - mean) * rsqrtf(variance + 1e-5f) * gain[i] + bias[i];
}

template <class T>
__device__ void rotate(T* x, const int* positions, int half_width) {
    OVER(i, half_width) {
        const T angle = positions[ID] * pow(T(10000), T(-i) / half_width);
        T* pair = x + (ID * half_width + i) * 2;
        const T first = pair[0], second = pair[1];
        pair[0] = first * cos(angle) - second * sin(angle);
        pair[1] = first * sin(angle) + second * cos(angle);
    }
}
KERNEL m_rope(float* x, const int* positions, int half_width) { rotate(x, positions, half_width); }
KERNEL m_rope_f64(double* x, const int* positions, int half_width) { rotate(x, positions, half_width); }

KERNEL m_permute(In x, float* y, const int* sizes, const int* strides, int rank) {
    int rest = ID, offset = 0;
    OVER(axis, rank) {
        offset += rest % sizes[axis] * strides[axis];
        rest /= sizes[axis];
    }
    y[ID] = x[offset];
}

KERNEL m_gather(In x, float* y, const long* index, const long* strides, int rank) {
    long offset = 0;
    OVER(axis, rank) offset += index[ID * rank + axis] * strides[axis];
    y[ID] = x[offset];
}

KERNEL m_gated_activation(In gate, In up, In residual, float* y, int n) {
    for (int i = ID; i < n; i += gridDim.x * blockDim.x) y[i] = residual[i] + up[i] * gate[i] / (1 + expf(-gate[i]));
}

__device__ float sigmoid(float x) { return 1 / (1 + __expf(-x)); }

KERNEL c_lstm_scan(const float4* gates, float* h, int steps, int width) {
    float cell = 0;
    OVER(t, steps) {
        const float4 g = gates[t * width + ID];
        cell = sigmoid(g.y) * cell + sigmoid(g.x) * tanhf(g.z);
        h[t * width + ID] = sigmoid(g.w) * tanhf(cell);
    }
}

KERNEL m_softmax_with_temperature(In x, In temperature, float* y, int n) {
    const float scale = temperature[ID];
    float sum = 0;
    OVER(i, n) sum += expf(x[ID * n + i] * scale);
    OVER(i, n) y[ID * n + i] = expf(x[ID * n + i] * scale) / sum;
}
