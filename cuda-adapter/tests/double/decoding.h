// The launches of decode.cu: what their jobs touch, and a check that a job touches nothing else.
#pragma once

#include "fibers.h"
#include "work.h"

namespace decode {
#include "../../kernels/decode.cu"

using Entry = void (*)(const Job*, const u8*, u64, u32*);

// The accesses of a launch. Those of one kind in one allocation are joined, as there are thousands.
struct Accesses {
    std::map<std::pair<Allocation*, bool>, Access> joined;

    void add(const void* start, size_t length, bool writes) {
        if (!length) return;
        const Access next{DEVICE, (const char*)start, length, writes};
        Allocation* holder = holder_of(next);
        Access& all = joined.try_emplace({holder, writes}, next).first->second;
        if (!holder) return;
        const char* end = std::max(all.start + all.length, next.start + length);
        all.start = std::min(all.start, next.start);
        all.length = end - all.start;
    }

    void add(const Job& job, const u8* ring, u64 capacity) {
        const u32 last = job.len - 1, channels = job.kind == CHANNELS ? job.coded / job.tag : 1;
        add(job.to, job.kind == STRIDED ? last / job.coded * job.other + last % job.coded + 1 : job.len, true);
        if (job.kind == PATCH) add((const u8*)job.other, job.len, false);
        if (job.kind == LINK) return add(ring, capacity + job.coded, false);
        const bool is_coded = job.kind == LZ4 || job.kind == DELTA || job.kind == PATCH;
        add(job.from, is_coded ? job.coded : (channels - 1) * job.other + job.len / channels, false);
    }
};

// A copy of some bytes that ends at a guard page, or starts at one.
struct Guarded {
    size_t page = sysconf(_SC_PAGESIZE), usable;
    u8 *mapping, *start;

    Guarded(const u8* bytes, size_t length, bool at_end) : usable((length + page - 1) / page * page) {
        mapping = (u8*)mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (mapping == MAP_FAILED || mprotect(mapping + page, usable, PROT_READ | PROT_WRITE)) abort();
        memset(mapping + page, 0x5a, usable);
        start = mapping + page + (at_end ? usable - length : 0);
        if (bytes) memcpy(start, bytes, length);
    }
    ~Guarded() { munmap(mapping, usable + 2 * page); }
};

// Runs a job again with guard pages at the ends of its bytes, and then at their starts. The second
// time, its threads take turns in the other order.
void isolate(Entry kernel, unsigned threads, const Job& job) {
    if (job.kind > PATCH) return;
    for (const bool at_end : {true, false}) {
        const bool has_key = job.kind == PATCH;
        const Guarded from(job.from, job.kind == COPY ? job.len : job.coded, at_end), to(nullptr, job.len, at_end),
            key(has_key ? (const u8*)job.other : nullptr, job.len, at_end);
        Job moved = job;
        moved.from = from.start, moved.to = to.start, moved.other = has_key ? u64(key.start) : job.other;
        u32 verdict;
        numbers["reverse_threads"] ^= 1;
        run_grid(1, threads, [&] { kernel(&moved, nullptr, 0, &verdict); });
        if (memcmp(to.start, job.to, job.len)) fault("a job's result depends on its place, or on its threads' order");
    }
}
}  // namespace decode

// Counts the jobs of each kind, as "jobs_0" and so on. With "isolate" set, it isolates each.
Kernel decoding(decode::Entry kernel, unsigned threads) {
    return [=](void** arguments, unsigned blocks) {
        const auto jobs = argument<const decode::Job*>(arguments, 0);
        const auto ring = argument<const decode::u8*>(arguments, 1);
        const auto capacity = argument<decode::u64>(arguments, 2);
        const auto verdict = argument<decode::u32*>(arguments, 3);
        if (numbers["threads_x"] != threads) fault("the kernel is for blocks of another size");

        const Access table{DEVICE, (const char*)jobs, blocks * sizeof *jobs, false};
        const Allocation* holder = holder_of(table);
        if (!holder) return Work{{table}, nullptr};
        std::vector<decode::Job> listed(blocks);
        holder->upload.copy((char*)listed.data(), table.length, table.start - holder->upload_start);
        decode::Accesses accesses;
        for (const decode::Job& job : listed) {
            accesses.add(job, ring, capacity);
            numbers["jobs_" + std::to_string(job.kind)]++;
        }
        Work work{{table, {PINNED, (const char*)verdict, sizeof *verdict, true}},
                  [=] { kernel(jobs, ring, capacity, verdict); }};
        for (const auto& joined : accesses.joined) work.accesses.push_back(joined.second);
        if (numbers["isolate"]) work.after = [=] { for (const auto& job : listed) decode::isolate(kernel, threads, job); };
        return work;
    };
}
