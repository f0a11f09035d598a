// The launches of decode.cu, and what their jobs touch.
#pragma once

#include "fibers.h"
#include "sanitizer.h"
#include "work.h"

namespace decode {
#include "../../kernels/decode.cu"

using Entry = void (*)(const Job*, const u8*, u64, u32*);

// The accesses of a launch. Those of one kind in one allocation are joined, as there are thousands.
struct Accesses {
    std::map<std::pair<Allocation*, bool>, Access> joined;

    void add(const Access& next) {
        if (!next.length) return;
        Allocation* holder = holder_of(next);
        Access& all = joined.try_emplace({holder, next.writes}, next).first->second;
        if (!holder) return;
        const char* end = std::max(all.start + all.length, next.start + next.length);
        all.start = std::min(all.start, next.start);
        all.length = end - all.start;
    }
};

// What a job may touch.
std::vector<Access> accesses_of(const Job& job, const u8* ring, u64 capacity) {
    const auto reads = [](const u8* start, size_t length) { return Access{DEVICE, (const char*)start, length, false}; };
    const u32 last = job.len - 1, channels = job.kind == CHANNELS ? job.coded / job.tag : 1;
    const size_t extent = job.kind == STRIDED ? last / job.coded * job.other + last % job.coded + 1 : job.len;
    std::vector<Access> all{{DEVICE, (const char*)job.to, extent, true}};
    const bool is_coded = job.kind == LZ4 || job.kind == DELTA || job.kind == PATCH || job.kind == IMAGE ||
                          job.kind == NUMERIC;
    all.push_back(job.kind == LINK ? reads(ring, capacity + job.coded)
                                   : reads(job.from, is_coded ? job.coded : (channels - 1) * job.other + job.len / channels));
    if (job.kind == PATCH) all.push_back(reads((const u8*)job.other, job.len));
    return all;
}

extern "C" std::remove_pointer_t<Entry> sanitized_decode_large, sanitized_decode_small, sanitized_decode_numeric,
    sanitized_spread;
}  // namespace decode

// Counts the jobs of each kind, as "jobs_0" and so on. With "sanitize" set, it runs `sanitized`.
Kernel decoding(decode::Entry kernel, decode::Entry sanitized, unsigned threads) {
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
            for (const Access& access : decode::accesses_of(job, ring, capacity)) accesses.add(access);
            numbers["jobs_" + std::to_string(job.kind)]++;
        }
        const Access told{PINNED, (const char*)verdict, sizeof *verdict, true};
        Work work{{table, told}, [=] { kernel(jobs, ring, capacity, verdict); }};
        for (const auto& joined : accesses.joined) work.accesses.push_back(joined.second);
        if (!numbers["sanitize"]) return work;
        work.run = [=, block = blocks]() mutable {
            if (std::exchange(block, blockIdx.x) != blockIdx.x) {
                sanitizer::allowed = decode::accesses_of(listed[block], ring, capacity);
                sanitizer::allowed.insert(sanitizer::allowed.end(), {table, told});
            }
            sanitized(jobs, ring, capacity, verdict);
        };
        return work;
    };
}
