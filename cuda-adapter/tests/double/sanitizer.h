// Checks each load and store of instrumented.cpp, to the byte: that it is of the job's own memory,
// and that no other thread touches it between the same barriers unless both read.
#pragma once

#include <vector>

#include "fibers.h"
#include "memory.h"

#pragma GCC visibility push(hidden)

// The linker's names for the ends of the kernels' shared memory.
extern "C" char __start_shared[], __stop_shared[];

namespace sanitizer {

// What the running block may touch.
auto& allowed = forever<std::vector<Access>>();

constexpr short NOBODY = -1, SEVERAL = -2;

// The threads that have touched a byte since a barrier. Bytes far apart share a cell, and evict each other.
struct Cell {
    const char* byte;
    uint32_t barrier;
    short writer, reader;
} cells[1 << 16];

inline bool is_within(const char* at, size_t length, const void* start, size_t size) {
    const size_t offset = uintptr_t(at) - uintptr_t(start);
    return offset < size && length <= size - offset;
}

void complain(const char* what) {
    if (faults.find(what) == std::string::npos) fault(what);
}

__attribute__((optimize(2), flatten)) void touch(const char* at, size_t length, bool writes) {
    if (is_within(at, length, fibers, sizeof fibers) || at == (char*)&threadIdx || at == (char*)&blockIdx) return;
    const auto permits = [=](const Access& it) { return it.writes >= writes && is_within(at, length, it.start, it.length); };
    if (!is_within(at, length, __start_shared, __stop_shared - __start_shared) &&
        std::none_of(allowed.begin(), allowed.end(), permits)) {
        complain("a job touches bytes that are not its own");
    }
    const short thread = threadIdx.x;
    for (const char* byte = at; byte < at + length; byte++) {
        Cell& cell = cells[uintptr_t(byte) % std::size(cells)];
        if (cell.byte != byte || cell.barrier != barriers) cell = {byte, barriers, NOBODY, NOBODY};
        const auto is_other = [=](short user) { return user != NOBODY && user != thread; };
        if (is_other(cell.writer) || (writes && is_other(cell.reader))) complain("two threads race for a byte");
        if (writes) cell.writer = thread; else cell.reader = is_other(cell.reader) ? SEVERAL : thread;
    }
}
}  // namespace sanitizer

#define HOOKS(length)                                                           \
    void __tsan_read##length(char* at) { sanitizer::touch(at, length, false); } \
    void __tsan_write##length(char* at) { sanitizer::touch(at, length, true); }

extern "C" {
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(char* at, size_t length) { sanitizer::touch(at, length, false); }
void __tsan_write_range(char* at, size_t length) { sanitizer::touch(at, length, true); }
void __tsan_init() {}
}

#pragma GCC visibility pop
