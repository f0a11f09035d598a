// Enough of CUDA C++ to run a kernel on the host: each thread of a block is a fiber, which runs
// until its next barrier.
#pragma once

#include <setjmp.h>
#include <ucontext.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <utility>

#include "control.h"
#include "intrinsics.h"

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(...)

struct Index {
    unsigned x;
} threadIdx, blockIdx, blockDim, gridDim;

inline float __uint_as_float(unsigned bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// IEEE 754's binary16.
inline float half_to_float(unsigned short bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                       : exponent     ? std::ldexp(float(1024 + fraction), exponent - 25)
                                      : std::ldexp(float(fraction), -24);
    return bits >> 15 ? -size : size;
}

// Only the first switch to a fiber uses its ucontext, which costs a system call.
struct Fiber {
    ucontext_t start;
    jmp_buf paused;
    bool started, finished;
    char stack[32 << 10];
};

constexpr unsigned MAX_THREADS = 1024;
Fiber fibers[MAX_THREADS];
jmp_buf scheduler;
const std::function<void()>* running_kernel;

__attribute__((noinline)) void __syncthreads() {
    if (!_setjmp(fibers[threadIdx.x].paused)) _longjmp(scheduler, 1);
}

// How many barriers have been passed.
uint32_t barriers;

// Whether a thread has given a true value to the barrier that is being reached, and to the last.
bool any_now, any_before;

int __syncthreads_or(int value) {
    any_now |= value != 0;
    __syncthreads();
    return any_before;
}

void run_fiber() {
    for (;;) {
        (*running_kernel)();
        fibers[threadIdx.x].finished = true;
        __syncthreads();
    }
}

__attribute__((noinline)) void resume(Fiber* fiber) {
    if (_setjmp(scheduler)) return;
    if (fiber->started) _longjmp(fiber->paused, 1);
    fiber->started = true;
    getcontext(&fiber->start);
    fiber->start.uc_stack.ss_sp = fiber->stack;
    fiber->start.uc_stack.ss_size = sizeof fiber->stack;
    makecontext(&fiber->start, run_fiber, 0);
    setcontext(&fiber->start);
}

// Thread 0 goes first, so with a barrier missing it reads what the others have yet to write.
void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& kernel) {
    running_kernel = &kernel;
    gridDim.x = blocks;
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        for (unsigned i = 0; i < threads; i++) fibers[i].finished = false;
        for (unsigned waiting = threads; waiting;) {
            waiting = 0;
            for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) {
                Fiber& fiber = fibers[threadIdx.x];
                if (!fiber.finished) resume(&fiber);
                waiting += !fiber.finished;
            }
            if (waiting && waiting < threads) fault("some threads of a block miss a barrier");
            any_before = std::exchange(any_now, false);
            barriers++;
        }
    }
}
