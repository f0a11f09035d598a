// Allocations between guard pages, copies, and the check that streams take turns with the bytes.
#pragma once

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "streams.h"

enum Kind { DEVICE, PINNED };

struct Access {
    Kind kind;
    const char* start;
    size_t length;
    bool writes;
    Stream* stream = nullptr;
    uint64_t step = 0;

    bool is_done() const { return stream->done >= step; }

    bool conflicts_with(const Access& other) const {
        return (writes || other.writes) && start < other.start + other.length &&
               other.start < start + length;
    }
};

struct Allocation {
    Kind kind;
    Context* context;
    size_t length;
    char* mapping;
    size_t mapped;
    std::vector<Access> accesses;
    // What the latest copy from the host will leave there, and where. A launch finds its jobs in it.
    const char* upload_start = nullptr;
    std::string upload = {};
};

auto& allocations = forever<std::map<const char*, Allocation>>();

const char* name_of(Kind kind) { return kind == DEVICE ? "device" : "pinned"; }

int64_t& allocated(Kind kind) {
    return kind == DEVICE ? current()->allocated : numbers["pinned_bytes"];
}

// It ends as near the guard page as its alignment lets it, and is full of large finite floats.
int allocate(Kind kind, char** start, size_t length) {
    TRY(need_context());
    TRY(spare_the_capture());
    if (!length) return INVALID_VALUE;
    const int64_t most = kind == DEVICE ? capacity_of(current()->ordinal) : numbers["pinned_capacity"];
    if (length > size_t(std::max<int64_t>(most - allocated(kind), 0))) return OUT_OF_MEMORY;
    const size_t page = sysconf(_SC_PAGESIZE), align = kind == DEVICE ? 256 : 8;
    const size_t usable = (length + page - 1) / page * page, mapped = usable + 2 * page;
    char* mapping = (char*)mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping + page, usable, PROT_READ | PROT_WRITE)) abort();
    memset(mapping + page, 0x7b, usable);
    *start = mapping + page + (usable - length) / align * align;
    allocations[*start] = {kind, current(), length, mapping, mapped, {}};
    allocated(kind) += length;
    count_object(name_of(kind), 1);
    return SUCCESS;
}

// The addresses stay reserved, so a later use crashes and a second free is seen.
int release(Kind kind, char* start) {
    const auto found = allocations.find(start);
    if (found == allocations.end() || found->second.kind != kind) {
        return fault("the memory is freed twice, or was never allocated");
    }
    const Allocation& allocation = found->second;
    TRY(need_context(allocation.context));
    TRY(spare_the_capture());
    for (const Access& access : allocation.accesses) {
        if (!access.is_done()) fault("the memory is freed while a stream still needs it");
        access.stream->run_until(access.step);
    }
    char thread[16];
    pthread_getname_np(pthread_self(), thread, sizeof thread);
    const std::string own = "free-dev" + std::to_string(current()->ordinal) + "-";
    numbers["frees_on_other_threads"] += strncmp(thread, own.c_str(), own.size()) != 0;
    mmap(allocation.mapping, allocation.mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    allocated(kind) -= allocation.length;
    count_object(name_of(kind), -1);
    allocations.erase(found);
    return SUCCESS;
}

Allocation* holder_of(const Access& access) {
    auto found = allocations.upper_bound(access.start);
    if (found == allocations.begin()) return nullptr;
    auto& [first, allocation] = *--found;
    const bool fits = size_t(access.start - first) + access.length <= allocation.length;
    return allocation.kind == access.kind && fits ? &allocation : nullptr;
}

// Queues a step, having checked that its bytes exist and that it is ordered after their other uses.
int queue_step(Stream* stream, const std::vector<Access>& accesses, std::function<void()> step) {
    for (const Access& access : accesses) {
        const Allocation* allocation = holder_of(access);
        const std::string kind = name_of(access.kind);
        if (!allocation) return fault("the bytes are in no " + kind + " allocation");
        if (access.kind == DEVICE) TRY(need_context(allocation->context));
    }
    stream->queue(std::move(step));
    for (Access access : accesses) {
        auto& all = holder_of(access)->accesses;
        all.erase(std::remove_if(all.begin(), all.end(), std::mem_fn(&Access::is_done)), all.end());
        for (const Access& other : all) {
            if (other.stream == stream || stream->follows[other.stream] >= other.step) continue;
            if (access.conflicts_with(other)) fault("a stream does not wait for another");
        }
        access.stream = stream;
        access.step = stream->queued;
        all.push_back(access);
    }
    return SUCCESS;
}

extern "C" {

int cuMemAlloc_v2(char** start, size_t length) {
    CALL;
    return allocate(DEVICE, start, length);
}

int cuMemAllocHost_v2(char** start, size_t length) {
    CALL;
    return allocate(PINNED, start, length);
}

int cuMemFree_v2(char* start) {
    CALL_WITH_EFFECT;
    TRY(release(DEVICE, start));
    return injected;
}

int cuMemFreeHost(char* start) {
    CALL_WITH_EFFECT;
    TRY(release(PINNED, start));
    return injected;
}

int cuMemGetInfo_v2(size_t* free, size_t* total) {
    CALL;
    TRY(need_context());
    *total = capacity_of(current()->ordinal);
    *free = *total - current()->allocated;
    return SUCCESS;
}

int cuMemcpyHtoD_v2(char* to, const char* from, size_t length) {
    CALL;
    Stream* stream = nullptr;
    TRY(need_stream(stream));
    TRY(queue_step(stream, {{DEVICE, to, length, true}}, [=] { memcpy(to, from, length); }));
    stream->block_until(stream->queued);
    return SUCCESS;
}

// The driver would take pageable memory here too, and lose the overlap.
int cuMemcpyHtoDAsync_v2(char* to, const char* from, size_t length, Stream* stream) {
    CALL_WITH_EFFECT;
    TRY(need_stream(stream));
    const auto copy = [=, before = std::string(from, length)] {
        if (memcmp(from, before.data(), length)) fault("pinned memory changed while a copy needed it");
        memcpy(to, from, length);
    };
    TRY(queue_step(stream, {{PINNED, from, length, false}, {DEVICE, to, length, true}}, copy));
    Allocation* target = holder_of({DEVICE, to, length, true});
    target->upload_start = to;
    target->upload.assign(from, length);
    numbers["uploaded_bytes"] += length;
    return injected;
}

int cuMemcpyDtoHAsync_v2(char* to, const char* from, size_t length, Stream* stream) {
    CALL_WITH_EFFECT;
    TRY(need_stream(stream));
    const auto copy = [=] { memcpy(to, from, length); };
    TRY(queue_step(stream, {{DEVICE, from, length, false}, {PINNED, to, length, true}}, copy));
    numbers["downloaded_bytes"] += length;
    return injected;
}

int cuMemsetD8Async(char* to, unsigned char byte, size_t length, Stream* stream) {
    CALL_WITH_EFFECT;
    TRY(need_stream(stream));
    TRY(queue_step(stream, {{DEVICE, to, length, true}}, [=] { memset(to, byte, length); }));
    return injected;
}

int cuMemcpyDtoDAsync_v2(char* to, const char* from, size_t length, Stream* stream) {
    CALL_WITH_EFFECT;
    TRY(need_stream(stream));
    const auto copy = [=] { memcpy(to, from, length); };
    TRY(queue_step(stream, {{DEVICE, from, length, false}, {DEVICE, to, length, true}}, copy));
    return injected;
}
}
