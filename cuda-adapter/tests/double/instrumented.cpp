// decode.cu again. Compiled with -fsanitize=thread, it tells sanitizer.h of each load and store.

#include "intrinsics.h"

extern struct Index {
    unsigned x;
} threadIdx, blockIdx;

void __syncthreads();
int __syncthreads_or(int value);

#define __global__
#define __device__
#define __shared__ static __attribute__((section("shared")))
#define __launch_bounds__(...)

#define decode_large sanitized_decode_large
#define decode_small sanitized_decode_small
#define decode_numeric sanitized_decode_numeric
#define spread sanitized_spread

namespace instrumented {
#include "../../kernels/decode.cu"
}  // namespace instrumented
