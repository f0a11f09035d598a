// A user's own kernel, for the tests of launches and of the executor.

extern "C" __global__ void add(const float* left, const float* right, float scale, float* sums,
                               unsigned count) {
    const unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < count) sums[at] = left[at] + scale * right[at];
}
