// Sums in f64 with NaN left out. After a change here, run kernels/ptx.py to make sums.ptx again.
//
// There are no atomics, and the grid depends on the length alone, so the order of the additions is
// the same on every run and every device.

typedef unsigned long long u64;

// The threads of a block. src/sums.rs has the same number.
constexpr unsigned THREADS = 256;
constexpr unsigned GROUP = 16;
// The loads that a thread has in flight.
constexpr unsigned LOADS = 4;

struct f16 { unsigned short bits; };
struct bf16 { unsigned short bits; };

// What one load brings. Every field starts on a boundary of 256 bytes.
template <typename T> struct alignas(16) Vector {
    static constexpr unsigned LENGTH = 16 / sizeof(T);
    T elements[LENGTH];
};

// The test double compiles this file for the host, and has a conversion of its own.
#ifdef __CUDA_ARCH__
__device__ inline float half_to_float(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}
#endif

// The narrowest type that the device computes with. Most devices are slow at f64.
__device__ inline float native(f16 value) { return half_to_float(value.bits); }
__device__ inline float native(bf16 value) { return __uint_as_float(unsigned(value.bits) << 16); }
__device__ inline float native(float value) { return value; }
__device__ inline double native(double value) { return value; }

template <typename T> __device__ inline double number_or_zero(T element) {
    const auto value = native(element);
    return value == value ? value : 0;
}

template <typename T> __device__ inline double sum_of(const Vector<T> vector) {
    double sum = number_or_zero(vector.elements[0]);
    for (unsigned i = 1; i < Vector<T>::LENGTH; i++) sum += number_or_zero(vector.elements[i]);
    return sum;
}

// Every thread of the block calls this, and the first stores the sum of their shares.
__device__ inline void store_block_sum(double share, double* result) {
    __shared__ double shares[THREADS];
    shares[threadIdx.x] = share;
    __syncthreads();
    if (threadIdx.x < GROUP) {
        for (unsigned i = threadIdx.x + GROUP; i < THREADS; i += GROUP) share += shares[i];
        shares[threadIdx.x] = share;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        for (unsigned i = 1; i < GROUP; i++) share += shares[i];
        *result = share;
    }
}

// Leaves one partial sum for each block.
template <typename T> __device__ inline void nansum(const T* values, u64 count, double* partials) {
    const Vector<T>* vectors = reinterpret_cast<const Vector<T>*>(values);
    const u64 whole = count / Vector<T>::LENGTH;
    const u64 stride = u64(gridDim.x) * THREADS;
    const u64 thread = u64(blockIdx.x) * THREADS + threadIdx.x;
    double sum = 0;
    u64 at = thread;
    for (; at + (LOADS - 1) * stride < whole; at += LOADS * stride) {
        Vector<T> loaded[LOADS];
        for (unsigned i = 0; i < LOADS; i++) loaded[i] = vectors[at + i * stride];
        for (unsigned i = 0; i < LOADS; i++) sum += sum_of(loaded[i]);
    }
    for (; at < whole; at += stride) sum += sum_of(vectors[at]);
    const u64 leftover = whole * Vector<T>::LENGTH + thread;
    if (leftover < count) sum += number_or_zero(values[leftover]);
    store_block_sum(sum, partials + blockIdx.x);
}

// Stores at most `window` values in a ring, from slot `first`.
template <typename T>
__device__ inline void push(const T* values, u64 count, double* ring, u64 first, u64 window) {
    const u64 stride = u64(gridDim.x) * THREADS;
    for (u64 at = u64(blockIdx.x) * THREADS + threadIdx.x; at < count; at += stride) {
        const u64 slot = first + at;
        ring[slot < window ? slot : slot - window] = native(values[at]);
    }
}

// One block adds up the partial sums. A NaN here came from opposite infinities, and so it counts.
extern "C" __global__ void total(const double* partials, u64 count, double* result) {
    double sum = 0;
    for (u64 at = threadIdx.x; at < count; at += THREADS) sum += partials[at];
    store_block_sum(sum, result);
}

#define KERNELS(dtype, T)                                                                        \
    extern "C" __global__ void nansum_##dtype(const T* values, u64 count, double* partials) {    \
        nansum(values, count, partials);                                                         \
    }                                                                                            \
    extern "C" __global__ void push_##dtype(const T* values, u64 count, double* ring, u64 first, \
                                            u64 window) {                                        \
        push(values, count, ring, first, window);                                                \
    }

KERNELS(f16, f16)
KERNELS(bf16, bf16)
KERNELS(f32, float)
KERNELS(f64, double)
