// Runs the jobs that src/decode/job.rs lists, one to a thread block. After a change here, run
// kernels/ptx.py to make decode.ptx again.
//
// Threads meet only at barriers, and no two touch a byte between barriers unless both read it. So
// the test double can run this source. A job touches only its own bytes, whatever they hold.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

// The threads of a block. src/decode/job.rs has the same numbers, and the same kinds and job.
constexpr u32 FEW = 128, MANY = 1024;

enum Kind : u32 { COPY, LZ4, DELTA, PATCH, LINK, STRIDED, CHANNELS, IMAGE, NUMERIC };

struct Job {
    const u8* from;
    u8* to;
    // DELTA: its distance. PATCH: its key frame. STRIDED: the stride. CHANNELS: from one to the next.
    // IMAGE: the bytes of an element. NUMERIC: the same, and from bit 8 on those of a row.
    u64 other;
    // The bytes that it writes, which are under 2^28.
    u32 len;
    // The coded bytes. LINK: the most that a plane has. STRIDED: a run. CHANNELS: a pixel.
    u32 coded;
    Kind kind;
    // What the host is told if it is malformed. CHANNELS: the bytes of an element.
    u32 tag;
};

struct alignas(16) Vector {
    u32 words[4];
};

__device__ inline u32 least(u32 a, u32 b) { return a < b ? a : b; }

__device__ inline u32 load_le32(const u8* at) { return at[0] | at[1] << 8 | at[2] << 16 | u32(at[3]) << 24; }

#include "cursor.cuh"
#include "image.cuh"
#include "numeric.cuh"

// Copies bytes that do not overlap, in aligned vectors whatever the alignment of either end.
template <u32 THREADS> __device__ inline void copy(u8* to, const u8* from, u32 len) {
    u32 head = -u64(to) % 16;
    const u32 skew = u64(from + head) % 4;
    // Words that straddle the source's ends are not its own.
    if (head < skew) head += 16;
    const u32 vectors = len < head + 20 ? 0 : (len - head - (skew ? 4 : 0)) / 16;
    Vector* output = (Vector*)(to + head);
    if (u64(from + head) % 16 == 0) {
        for (u32 i = threadIdx.x; i < vectors; i += THREADS) output[i] = ((const Vector*)(from + head))[i];
    } else {
        for (u32 i = threadIdx.x; i < vectors; i += THREADS) {
            const u32* words = (const u32*)(from + head - skew) + 4 * i;
            const u64 a = words[0], b = words[1], c = words[2], d = words[3], e = skew ? words[4] : 0;
            const u32 bits = 8 * skew;
            output[i] = {{u32((b << 32 | a) >> bits), u32((c << 32 | b) >> bits), u32((d << 32 | c) >> bits),
                          u32((e << 32 | d) >> bits)}};
        }
    }
    for (u32 i = threadIdx.x; i < len - 16 * vectors; i += THREADS) {
        const u32 at = i < head ? i : i + 16 * vectors;
        to[at] = from[at];
    }
}

// A block's sequences are decoded a window at a time: those that start in THREADS bytes of input.
template <u32 THREADS> struct Window {
    // A sequence has three bytes or more, unless it is the last. One more entry ends the table.
    static constexpr u32 ENTRIES = THREADS / 3 + 3;
    // The bytes of output that are resolved together.
    static constexpr u32 PIECE = 4 * THREADS;

    // By position in the window: where some number of sequences lead, and the bytes that they make.
    // Position THREADS stands for all beyond.
    u16 jump[2][THREADS + 1];
    u32 made[2][THREADS + 1];
    u16 number[THREADS];
    // By number: the sequences that the first really leads to.
    u16 position[ENTRIES], offset[ENTRIES];
    u32 start[ENTRIES], match_start[ENTRIES], literals_at[ENTRIES];
    u32 count, next_input, last_used;
    // For each byte of a piece: an earlier position in the output, or ~(a position in the input).
    int source[PIECE];
    // The image filter has no sequences. It keeps its header here, and its sums in `made`.
    Image image;
};

struct Sequence {
    u32 literals_at, literals, offset, match, end;
    bool is_cut;
};

// Reads what follows a nibble of 15. A length that is cut or padded, or is over `most`, is over `most`.
__device__ inline u32 long_length(const u8* input, u32& at, u32 end, u32 most, bool is_varint) {
    u32 len = 15;
    if (is_varint) {
        for (u32 shift = 0; shift < 28 && at < end; shift += 7) {
            const u32 byte = input[at++];
            len += (byte & 127) << shift;
            if (byte < 128) return byte == 0 && shift ? most + 1 : least(len, most + 1);
        }
        return most + 1;
    }
    while (at < end && len <= most) {
        if (u64(input + at) % 8 == 0 && end - at >= 8 && *(const u64*)(input + at) == ~0ull) {
            at += 8, len += 8 * 255;
            continue;
        }
        const u32 byte = input[at++];
        len += byte;
        if (byte < 255) return least(len, most + 1);
    }
    return most + 1;
}

// The sequence that would start `at`. Only a block's last has no match.
__device__ inline Sequence read_sequence(const u8* input, u32 at, u32 end, u32 most, bool varints) {
    const Sequence cut{0, 0, 0, 0, end, true};
    if (at >= end) return cut;
    const u32 token = input[at++];
    const u32 literals = token >> 4 == 15 ? long_length(input, at, end, most, varints) : token >> 4;
    if (literals > end - at) return cut;
    const u32 literals_at = at;
    at += literals;
    if (at == end) return {literals_at, literals, 0, 0, end, false};
    if (end - at < 3) return cut;
    const u32 offset = input[at] | input[at + 1] << 8;
    at += 2;
    const u32 match = 4 + (token % 16 == 15 ? long_length(input, at, end, most, varints) : token % 16);
    return {literals_at, literals, offset, match, at, at == end};
}

// Lists the sequences of the window at `in`, whose output starts at `out`. Says if they are sound.
//
// Each thread reads the sequence that would start at its own byte. Doubling the jumps then finds
// twice as many of the real ones in each round, and their places in the output.
template <u32 THREADS>
__device__ inline bool parse(Window<THREADS>& window, const u8* input, u32 in, u32 end, u32 out, u32 len,
                             bool varints) {
    constexpr u16 NONE = 0xffff;
    const u32 t = threadIdx.x;
    const Sequence own = read_sequence(input, in + t, end, len, varints);
    const u32 own_jump = own.end >= end ? THREADS : least(own.end - in, THREADS);
    const u32 own_bytes = least(least(own.literals, len + 1) + own.match, len + 1);
    u32 jump = own_jump, made = own_bytes;
    window.jump[0][t] = jump, window.made[0][t] = made, window.number[t] = t ? NONE : 0;
    if (t < 2) window.jump[t][THREADS] = THREADS, window.made[t][THREADS] = 0;
    if (t == 0) window.position[0] = 0, window.start[0] = out;
    __syncthreads();

    for (u32 known = 1, now = 0; window.jump[now][0] != THREADS; known *= 2, now ^= 1) {
        if (t < known && t + known < window.ENTRIES) {
            const u32 from = window.position[t], to = window.jump[now][from];
            window.position[t + known] = to;
            if (to != THREADS) {
                window.number[to] = t + known;
                window.start[t + known] = least(window.start[t] + window.made[now][from], len + 1);
            }
        }
        window.made[now ^ 1][t] = made = least(made + window.made[now][jump], len + 1);
        window.jump[now ^ 1][t] = jump = window.jump[now][jump];
        __syncthreads();
    }

    bool is_malformed = false;
    if (const u32 k = window.number[t]; k != NONE) {
        const u32 start = window.start[k], stop = start + own_bytes, match_start = start + own.literals;
        window.match_start[k] = match_start, window.literals_at[k] = own.literals_at;
        window.offset[k] = own.offset;
        if (own_jump == THREADS) window.start[k + 1] = stop, window.count = k + 1, window.next_input = own.end;
        is_malformed = own.is_cut || (own.match ? stop > len || !own.offset || own.offset > match_start : stop != len);
    }
    return !__syncthreads_or(is_malformed);
}

// Writes a piece of the output from `out`, which is in sequence `first`, up to `stop` at most.
// Moves `out` and `first` on.
//
// Each byte notes where it comes from, and follows those notes until they lead out of the piece.
template <u32 THREADS>
__device__ inline void resolve(Window<THREADS>& window, const u8* input, u8* output, u32& out, u32 stop,
                               u32& first) {
    const int begin = out, base = begin - u64(output + out) % 4, mine = base + 4 * threadIdx.x;
    const int limit = least(base + window.PIECE, stop);
    u32 k = first;
    for (u32 high = mine < limit ? window.count : k; high - k > 1;) {
        const u32 middle = (k + high) / 2;
        if (int(window.start[middle]) <= mine) k = middle; else high = middle;
    }
    int wanted[4];
#pragma unroll
    for (int j = 0; j < 4; j++) {
        const int at = mine + j;
        wanted[j] = ~0;
        if (at < begin || at >= limit) continue;
        while (int(window.start[k + 1]) <= at) k++;
        const u32 match_start = window.match_start[k], offset = window.offset[k], into = at - match_start;
        wanted[j] = u32(at) < match_start ? ~(window.literals_at[k] + at - window.start[k])
                    : into < offset       ? at - offset
                                          : match_start - offset + into % offset;
        window.source[at - base] = wanted[j];
        if (at == limit - 1) window.last_used = k;
    }
    __syncthreads();
    first = window.last_used;

    // A long chain of matches takes several rounds, each of which divides its length by eight.
    for (;;) {
        bool is_inside = false;
#pragma unroll
        for (int j = 0; j < 4; j++) {
#pragma unroll 1
            for (int hop = 1; hop < 8 && wanted[j] >= begin; hop++) wanted[j] = window.source[wanted[j] - base];
            is_inside |= wanted[j] >= begin;
        }
        if (!__syncthreads_or(is_inside)) break;
#pragma unroll
        for (int j = 0; j < 4; j++) window.source[mine + j - base] = wanted[j];
        __syncthreads();
    }

    if (mine < limit) {
        u32 word = 0;
#pragma unroll
        for (int j = 0; j < 4; j++) word |= u32(*(wanted[j] < 0 ? input + ~wanted[j] : output + wanted[j])) << 8 * j;
        if (mine >= begin && mine + 4 <= limit) {
            *(u32*)(output + mine) = word;
        } else {
            for (int j = 0; j < 4; j++) {
                if (mine + j >= begin && mine + j < limit) output[mine + j] = word >> 8 * j;
            }
        }
    }
    out = limit;
}

// Decodes an LZ4 block, or with `varints` the delta filter's sequences. Says if it was sound.
template <u32 THREADS>
__device__ inline bool decompress(Window<THREADS>& window, const u8* input, u32 end, u8* output, u32 len,
                                  bool varints) {
    u32 in = 0, out = 0;
    do {
        if (!parse(window, input, in, end, out, len, varints)) return false;
        in = window.next_input;
        const u32 stop = window.start[window.count];
        for (u32 k = 0; out < stop;) {
            while (window.start[k + 1] <= out) k++;
            // Long literals are a plain copy. So is a long match, from as many periods back as it has.
            const u32 match_start = window.match_start[k], offset = window.offset[k];
            const u32 back = out < match_start ? 0 : (out - match_start) / offset * offset + offset;
            const u32 run = back ? least(window.start[k + 1] - out, back) : match_start - out;
            if (run < window.PIECE) {
                resolve(window, input, output, out, stop, k);
                continue;
            }
            const u8* from = back ? output + out - back : input + window.literals_at[k] + (out - window.start[k]);
            __syncthreads();
            copy<THREADS>(output + out, from, run);
            out += run;
        }
    } while (in < end);
    return true;
}

// XORs each of `len` elements with the result `distance` before it. Threads take a column each, and
// if there are few columns, a band of its rows.
template <u32 THREADS, typename T> __device__ inline void undo_delta(int* bands, T* data, u32 len, u32 distance) {
    const u32 t = threadIdx.x, count = distance < THREADS ? THREADS / distance : 1;
    const u32 band = t / distance, span = ((len + distance - 1) / distance + count - 1) / count * distance;
    const u32 start = band * span, stop = band < count ? least(start + span, len) : 0;
    T above = 0;
    if (count > 1) {
        for (u32 at = start + t % distance; at < stop; at += distance) above ^= data[at];
        bands[t] = above, above = 0;
        __syncthreads();
        for (u32 other = t % distance; other < t; other += distance) above ^= bands[other];
    }
    for (u32 column = t % distance; column < distance; column += THREADS) {
        T value = above;
        // Loads come first, since the compiler cannot move one past a store.
        for (u32 at = start + column; at < stop; at += 4 * distance) {
            T rows[4];
#pragma unroll
            for (u32 j = 0; j < 4; j++) rows[j] = at + j * distance < stop ? data[at + j * distance] : 0;
#pragma unroll
            for (u32 j = 0; j < 4; j++) {
                if (at + j * distance < stop) data[at + j * distance] = value ^= rows[j];
            }
        }
    }
}

// Copies the key frame and applies a patch to it. Says if the patch was sound.
//
// Runs have 16 bytes at most, so 16 threads walk the tokens together and write a byte each.
template <u32 THREADS>
__device__ inline bool patch(Window<THREADS>& window, const u8* input, u32 end, const u8* key, u8* output, u32 len) {
    const u32 t = threadIdx.x;
    u8* staged = (u8*)window.source;
    copy<THREADS>(output, key, len);
    for (u32 in = 0, out = 0; in < end; in += window.next_input) {
        const u32 count = least(end - in, sizeof window.source);
        for (u32 i = t; i < count; i += THREADS) staged[i] = input[in + i];
        __syncthreads();
        u32 at = 0;
        while (t < 16 && at + 2 < count) {
            const u32 token = staged[at] | staged[at + 1] << 8, start = out + token / 16, run = token % 16 + 1;
            if (at + 2 + run > count || start + run > len) break;
            if (t < run) output[start + t] = staged[at + 2 + t];
            out = start + run, at += 2 + run;
        }
        if (t == 0) window.next_input = at;
        if (__syncthreads_or(t == 0 && at == 0)) return false;
    }
    return true;
}

// Turns a LINK into the job that it leads to, as core/src/replay/planes.rs does. The log is a ring
// of `capacity` bytes, followed by its first bytes again, so that no plane is in two parts.
__device__ inline bool follow(Job& job, const u8* ring, u64 capacity) {
    constexpr u32 HEADER = 8;
    const auto before = [=](const u8* at, u32 back) { return u64(at - ring) < back ? at + (capacity - back) : at - back; };
    const u32 link = load_le32(job.from), longest = job.coded;
    if (link >> 2 > capacity) return false;
    const u8* plane = before(job.from, link >> 2);
    job.from = plane, job.kind = COPY;
    if (link % 4 == 0) return true;
    const u32 other = load_le32(plane + 4);
    job.from = plane + HEADER, job.coded = load_le32(plane);
    job.kind = link % 4 == 1 ? LZ4 : link % 4 == 2 ? PATCH : IMAGE;
    if (job.coded > longest - HEADER || other > capacity) return false;
    job.other = job.kind == PATCH ? u64(before(plane, other)) : other;
    return true;
}

template <u32 THREADS> __device__ inline bool decode_block(Window<THREADS>& window, const Job& job) {
    if (job.kind == IMAGE) {
        return decode_image<THREADS>(window.image, window.made, job.from, job.coded, job.to, job.len, job.other);
    }
    if (!decompress(window, job.from, job.coded, job.to, job.len, job.kind == DELTA)) return false;
    if (job.kind != DELTA || job.other >= job.len) return true;
    __syncthreads();
    if ((u64(job.to) | job.len | job.other) % 4) {
        undo_delta<THREADS>(window.source, job.to, job.len, job.other);
    } else {
        undo_delta<THREADS>(window.source, (u32*)job.to, job.len / 4, job.other / 4);
    }
    return true;
}

// Tells the host, and leaves zeros where an earlier batch's bytes would show.
template <u32 THREADS> __device__ inline void refuse(const Job& job, u32* verdict) {
    // Other threads may still be writing what came before the fault.
    __syncthreads();
    if (threadIdx.x == 0) *verdict = job.tag;
    for (u32 at = threadIdx.x; at < job.len; at += THREADS) job.to[at] = 0;
}

// A batch is often a few large blocks, so each gets as many threads as can share a barrier.
// The second bound lets a thread have 64 registers: with none, ptxas spills for sm_80.
extern "C" __global__ __launch_bounds__(MANY, 1) void decode_large(const Job* jobs, const u8*, u64, u32* verdict) {
    __shared__ Window<MANY> window;
    const Job job = jobs[blockIdx.x];
    if (!decode_block(window, job)) refuse<MANY>(job, verdict);
}

extern "C" __global__ __launch_bounds__(FEW, 8) void decode_small(const Job* jobs, const u8* ring, u64 capacity,
                                                                   u32* verdict) {
    __shared__ Window<FEW> window;
    Job job = jobs[blockIdx.x];
    if (job.kind == LINK && !follow(job, ring, capacity)) return refuse<FEW>(job, verdict);
    if (job.kind == COPY) return copy<FEW>(job.to, job.from, job.len);
    const bool is_sound = job.kind == PATCH ? patch(window, job.from, job.coded, (const u8*)job.other, job.to, job.len)
                                            : decode_block(window, job);
    if (!is_sound) refuse<FEW>(job, verdict);
}

// The numeric filter needs more registers than the threads of those two have.
extern "C" __global__ __launch_bounds__(numeric::THREADS, 1) void decode_numeric(const Job* jobs, const u8*, u64,
                                                                                 u32* verdict) {
    __shared__ numeric::Table table;
    const Job job = jobs[blockIdx.x];
    const u32 size = job.other % 256, row_bytes = job.other >> 8;
    const bool is_sound = numeric::decode(table, job.from, job.coded, job.to, {size, row_bytes, job.len / row_bytes});
    if (!is_sound) refuse<numeric::THREADS>(job, verdict);
}

// Runs of time-major rows, in elements of T.
template <typename T> __device__ inline void scatter(const Job& job) {
    const u32 run = job.coded / sizeof(T);
    for (u32 i = threadIdx.x; i < job.len / sizeof(T); i += FEW) {
        ((T*)(job.to + i / run * job.other))[i % run] = ((const T*)job.from)[i];
    }
}

// Whole pixels, of which each thread gathers the bytes of one T at a time.
template <typename T> __device__ inline void interleave(const Job& job) {
    const u32 element = job.tag, channels = job.coded / element;
    for (u32 i = threadIdx.x; i < job.len / sizeof(T); i += FEW) {
        const u32 in_pixel = i * sizeof(T) % job.coded;
        u32 pixel = i * sizeof(T) / job.coded, channel = in_pixel / element, byte = in_pixel % element;
        T bytes = 0;
#pragma unroll
        for (u32 j = 0; j < sizeof(T); j++) {
            bytes |= T(job.from[channel * job.other + pixel * element + byte]) << 8 * j;
            if (++byte == element) byte = 0, channel++;
            if (channel == channels) channel = 0, pixel++;
        }
        ((T*)job.to)[i] = bytes;
    }
}

// Moves decoded bytes to places that are not contiguous.
extern "C" __global__ __launch_bounds__(FEW) void spread(const Job* jobs, const u8*, u64, u32*) {
    const Job job = jobs[blockIdx.x];
    if (job.kind == COPY) return copy<FEW>(job.to, job.from, job.len);
    if (job.kind == CHANNELS) return (u64(job.to) | job.len) % 4 ? interleave<u8>(job) : interleave<u32>(job);
    const u64 bits = u64(job.from) | u64(job.to) | job.other | job.len | job.coded;
    return bits % 16 == 0 ? scatter<Vector>(job) : bits % 4 == 0 ? scatter<u32>(job) : scatter<u8>(job);
}
