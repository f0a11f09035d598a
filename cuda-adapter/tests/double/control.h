// What tests set and read: numbers by name, a failure to inject, and the faults that were seen.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>

enum Code {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    NOT_READY = 600,
    CAPTURE_UNSUPPORTED = 900,
    CAPTURE_IMPLICIT = 906,
};

// State is never destroyed, since the adapter's threads may still call while the process exits.
template <typename T> T& forever() { return *new T; }

auto& lock = forever<std::mutex>();
auto& faults = forever<std::string>();
auto& calls = forever<std::map<std::string, int64_t>>();
auto& numbers = *new std::map<std::string, int64_t>{
    {"version", 13000}, {"device_capacity", int64_t(4) << 30}, {"pinned_capacity", int64_t(4) << 30}};

struct Injection {
    // Empty for every function.
    std::string function;
    int64_t skip = 0, times = 0;
    int code = SUCCESS;
};
auto& injection = forever<Injection>();

const char* running_call = "";

int fault(const std::string& what, int code = INVALID_VALUE) {
    faults += std::string(running_call) + ": " + what + "\n";
    return code;
}

int start_call(const char* function) {
    running_call = function;
    calls[function]++;
    const bool applies = injection.function.empty() || injection.function == function;
    if (!applies || injection.times == 0 || injection.skip-- > 0) return SUCCESS;
    injection.times--;
    numbers["injected"]++;
    return injection.code;
}

#define TRY(call) \
    if (const int code = (call)) return code

// Opens a function that takes effect even when it is made to fail, and so ends with `injected`.
// Those are the releases, which must not be tried twice, and the copies, which must be waited for.
#define CALL_WITH_EFFECT                   \
    const std::lock_guard guard(lock);     \
    const int injected = start_call(__func__)

// Opens any other function.
#define CALL          \
    CALL_WITH_EFFECT; \
    TRY(injected)

extern "C" {

void double_set(const char* name, int64_t value) {
    const std::lock_guard guard(lock);
    numbers[name] = value;
}

// A number, or the calls so far of the function of that name.
int64_t double_get(const char* name) {
    const std::lock_guard guard(lock);
    return calls.count(name) ? calls[name] : numbers[name];
}

// After `skip` more calls of `function`, the next `times` give `code`.
void double_fail(const char* function, int64_t skip, int64_t times, int code) {
    const std::lock_guard guard(lock);
    injection = {function, skip, times, code};
    numbers["injected"] = 0;
}

// These two give lines of text, good until the thread's next call of either.
static thread_local std::string lines;

const char* double_take_faults() {
    const std::lock_guard guard(lock);
    lines = faults;
    faults.clear();
    return lines.c_str();
}

const char* double_functions_called() {
    const std::lock_guard guard(lock);
    lines.clear();
    for (const auto& call : calls) lines += call.first + "\n";
    return lines.c_str();
}

int cuGetErrorString(int code, const char** text) {
    *text = code == OUT_OF_MEMORY ? "out of memory" : code < 1000 ? "the double's error" : nullptr;
    return *text ? SUCCESS : INVALID_VALUE;
}
}
