// Modules and launches. The PTX is only searched for names: what runs is the kernels' own source.
#pragma once

#include "decoding.h"
#include "fibers.h"
#include "memory.h"
#include "work.h"

#include "../../kernels/sums.cu"
#include "../kernels/add.cu"

template <typename T> Access reads(const T* values, u64 count) {
    return {DEVICE, (const char*)values, count * sizeof(T), false};
}

Access writes(double* cells, u64 count) {
    return {DEVICE, (const char*)cells, count * sizeof(double), true};
}

template <typename T> Kernel summing(void (*kernel)(const T*, u64, double*)) {
    return [=](void** arguments, unsigned blocks) {
        const auto values = argument<const T*>(arguments, 0);
        const auto count = argument<u64>(arguments, 1);
        const auto sums = argument<double*>(arguments, 2);
        if (uintptr_t(values) % 16) fault("a load of 16 bytes is misaligned");
        return Work{{reads(values, count), writes(sums, blocks)}, [=] { kernel(values, count, sums); }};
    };
}

template <typename T> Kernel pushing(void (*kernel)(const T*, u64, double*, u64, u64)) {
    return [=](void** arguments, unsigned) {
        const auto values = argument<const T*>(arguments, 0);
        const auto ring = argument<double*>(arguments, 2);
        const u64 count = argument<u64>(arguments, 1), first = argument<u64>(arguments, 3),
                  window = argument<u64>(arguments, 4);
        return Work{{reads(values, count), writes(ring, window)},
                    [=] { kernel(values, count, ring, first, window); }};
    };
}

Work adding(void** arguments, unsigned) {
    const auto left = argument<const float*>(arguments, 0), right = argument<const float*>(arguments, 1);
    const auto scale = argument<float>(arguments, 2);
    const auto sums = argument<float*>(arguments, 3);
    const auto count = argument<unsigned>(arguments, 4);
    const Access written{DEVICE, (const char*)sums, count * sizeof(float), true};
    return Work{{reads(left, count), reads(right, count), written},
                [=] { add(left, right, scale, sums, count); }};
}

#define ENTRIES(dtype) {"nansum_" #dtype, summing(nansum_##dtype)}, {"push_" #dtype, pushing(push_##dtype)}
const auto& kernels = *new std::map<std::string, Kernel>{
    {"add", adding}, {"total", summing(total)}, ENTRIES(f16), ENTRIES(bf16), ENTRIES(f32), ENTRIES(f64),
    {"decode_large", decoding(decode::decode_large, decode::sanitized_decode_large, decode::MANY)},
    {"decode_small", decoding(decode::decode_small, decode::sanitized_decode_small, decode::FEW)},
    {"decode_numeric", decoding(decode::decode_numeric, decode::sanitized_decode_numeric, decode::numeric::THREADS)},
    {"spread", decoding(decode::spread, decode::sanitized_spread, decode::FEW)}};

struct Module;
struct Function {
    Module* module;
    const Kernel* kernel;
};

struct Module {
    Context* context;
    std::string ptx;
    std::map<std::string, Function> functions;
    // The last launch on each stream.
    Clock launches;
};

auto& live_modules = forever<std::set<Module*>>();

int need_module(Module* module) {
    if (!live_modules.count(module)) return fault("no such module", INVALID_HANDLE);
    return need_context(module->context);
}

extern "C" {

int cuModuleLoadDataEx(Module** module, const char* ptx, unsigned, void*, void*) {
    CALL;
    TRY(need_context());
    live_modules.insert(*module = new Module{current(), ptx, {}, {}});
    count_object("modules", 1);
    return SUCCESS;
}

int cuModuleUnload(Module* module) {
    CALL_WITH_EFFECT;
    TRY(need_module(module));
    for (const auto& [stream, step] : module->launches) {
        if (stream->done < step) fault("a module is unloaded while a stream still needs it");
    }
    live_modules.erase(module);
    count_object("modules", -1);
    return injected;
}

int cuModuleGetFunction(Function** function, Module* module, const char* name) {
    CALL;
    TRY(need_module(module));
    const bool in_ptx = module->ptx.find(std::string(".entry ") + name + "(") != std::string::npos;
    if (!in_ptx || !kernels.count(name)) return NOT_FOUND;
    *function = &(module->functions[name] = {module, &kernels.at(name)});
    return SUCCESS;
}

int cuLaunchKernel(Function* function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                   unsigned threads, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   Stream* stream, void** arguments, void**) {
    CALL;
    TRY(need_stream(stream));
    TRY(need_module(function->module));
    const uint64_t block = uint64_t(threads) * block_y * block_z;
    if (!blocks || !grid_y || !grid_z || !block || block > MAX_THREADS) {
        return fault("the grid is empty or too large");
    }
    // The kernels here know only x, so one line runs, and tests read the rest.
    const std::pair<const char*, unsigned> launch[] = {
        {"blocks_x", blocks},   {"blocks_y", grid_y},   {"blocks_z", grid_z},          {"threads_x", threads},
        {"threads_y", block_y}, {"threads_z", block_z}, {"shared_bytes", shared_bytes}};
    for (const auto& [name, value] : launch) numbers[name] = value;
    const Work work = (*function->kernel)(arguments, blocks);
    TRY(queue_step(stream, work.accesses, [=] { run_grid(blocks, threads, work.run); }));
    function->module->launches[stream] = stream->queued;
    return SUCCESS;
}
}
