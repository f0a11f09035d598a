// Two devices, their primary contexts, and each thread's stack of contexts.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <vector>

#include "control.h"

struct Context {
    int ordinal = 0, retains = 0, objects = 0;
    int64_t allocated = 0;
};

Context contexts[2];
// The devices that CUDA_VISIBLE_DEVICES leaves, from cuInit on.
auto& visible = forever<std::vector<int>>();

thread_local Context* stack[16];
thread_local int depth = 0;

Context* current() { return depth ? stack[depth - 1] : nullptr; }

int need_context() {
    if (!current()) return fault("no context is current", INVALID_CONTEXT);
    return current()->retains ? SUCCESS : fault("the context has been released", INVALID_CONTEXT);
}

int need_context(const Context* owner) {
    TRY(need_context());
    return current() == owner ? SUCCESS : fault("the wrong context is current", INVALID_CONTEXT);
}

// The thread's CUstreamCaptureMode.
constexpr int GLOBAL = 0;
thread_local int capture_mode = GLOBAL;

// While "capturing" is set, some thread captures a graph in the global mode, as PyTorch does. A call
// that may wait or allocate then spoils the capture, from any thread that has not opted out.
int spare_the_capture() {
    if (!numbers["capturing"] || capture_mode != GLOBAL) return SUCCESS;
    return fault("another thread's capture is invalidated", CAPTURE_UNSUPPORTED);
}

// Counts what is made in the current context, and what is given back.
void count_object(const std::string& kind, int change) {
    current()->objects += change;
    numbers["live_" + kind] += change;
    numbers["live"] += change;
}

int need_device(int device) {
    if (visible.empty()) return fault("cuInit has not succeeded", NOT_INITIALIZED);
    return device >= 0 && size_t(device) < visible.size() ? SUCCESS : INVALID_DEVICE;
}

// The second device has twice the memory of the first.
int64_t capacity_of(int device) { return numbers["device_capacity"] << visible[device]; }

extern "C" {

int cuInit(unsigned) {
    CALL;
    if (!visible.empty()) return SUCCESS;
    const char* setting = getenv("CUDA_VISIBLE_DEVICES");
    std::istringstream list(setting ? setting : "0,1");
    // The list ends at the first entry that is no device.
    for (std::string entry; getline(list, entry, ',') && (entry == "0" || entry == "1");) {
        if (visible.size() < 2) visible.push_back(entry == "1");
    }
    return visible.empty() ? NO_DEVICE : SUCCESS;
}

int cuDriverGetVersion(int* version) {
    CALL;
    *version = numbers["version"];
    return SUCCESS;
}

int cuDeviceGetCount(int* count) {
    CALL;
    TRY(need_device(0));
    *count = visible.size();
    return SUCCESS;
}

int cuDeviceGet(int* device, int ordinal) {
    CALL;
    *device = ordinal;
    return need_device(ordinal);
}

int cuDeviceGetName(char* name, int length, int device) {
    CALL;
    TRY(need_device(device));
    snprintf(name, length, "Test double %c (not a GPU)", 'A' + visible[device]);
    return SUCCESS;
}

int cuDeviceTotalMem_v2(size_t* bytes, int device) {
    CALL;
    TRY(need_device(device));
    *bytes = capacity_of(device);
    return SUCCESS;
}

int cuDevicePrimaryCtxRetain(Context** context, int device) {
    CALL;
    TRY(need_device(device));
    *context = &contexts[device];
    contexts[device].ordinal = device;
    contexts[device].retains++;
    numbers["live"]++;
    return SUCCESS;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
    CALL_WITH_EFFECT;
    TRY(need_device(device));
    Context& context = contexts[device];
    if (!context.retains) return fault("the context is released twice", INVALID_CONTEXT);
    if (!--context.retains && context.objects) fault("the context is reset while it is in use");
    numbers["live"]--;
    return injected;
}

int cuCtxGetCurrent(Context** context) {
    CALL;
    *context = current();
    return SUCCESS;
}

int cuCtxSetCurrent(Context* context) {
    CALL;
    if (depth) depth--;
    if (context) stack[depth++] = context;
    return SUCCESS;
}

int cuCtxPushCurrent_v2(Context* context) {
    CALL;
    if (size_t(depth) == std::size(stack)) return fault("contexts are pushed and not popped");
    stack[depth++] = context;
    return SUCCESS;
}

int cuThreadExchangeStreamCaptureMode(int* mode) {
    CALL;
    std::swap(*mode, capture_mode);
    return SUCCESS;
}

int cuCtxPopCurrent_v2(Context** context) {
    CALL_WITH_EFFECT;
    if (!depth) return fault("there is no context to pop", INVALID_CONTEXT);
    *context = stack[--depth];
    return injected;
}
}
