// Decodes a block of the numeric filter, which docs/format.md specifies. decode.cu includes it.
//
// A group's place follows only from the group before, so one thread checks and lists some groups.
// Then a thread takes each: it adds up the group's codes, learns the predictor's state from the sums
// of the groups before, and writes the values. Loops are kept rolled, to keep the code small.

namespace numeric {

// The threads of a block, and so the groups that are listed at once. src/decode/job.rs has the same number.
constexpr u32 THREADS = 256;
constexpr u32 ROWS = 32, PATCHED = 65;
enum Tag : u32 { CORRECTIONS = 0x80, MODEL = 0xc0, SCALE, FILL, HOLE_LIST, HOLE_MASK, PREDICTED_RUN, FILLED_RUN };
// The bits of a model's first byte.
constexpr u32 DIVIDES = 4, SIGN_MAGNITUDE = 4, SCALED = 8, SINGLE = 16, HAS_OFFSET = 32, HAS_ROUNDER = 64;
// The exponent of 2^-64, as a double stores it.
constexpr u32 MIN_EXPONENT = 1023 - 64;

__device__ inline u64 unzigzag(u64 code) { return code >> 1 ^ -(code & 1); }

// The bits of a scale or of an offset.
__device__ inline u64 read_constant(Cursor& cursor, bool is_offset) {
    const u64 bits = cursor.number(8);
    cursor.require((is_offset ? bits << 1 >> 53 : bits >> 52) - MIN_EXPONENT < 128 || (is_offset && !bits));
    return bits;
}

// A set of positions under `count`.
__device__ inline u32 read_set(Cursor& cursor, bool is_mask, u32 count) {
    u32 set = is_mask ? cursor.number(4) : 0;
#pragma unroll 1
    for (u32 next = is_mask ? 0 : 128; next >= 128 && cursor.is_sound(); set |= 1u << next % ROWS) {
        next = cursor.byte();
        cursor.require(next % 128 < ROWS && !(set >> next % ROWS));
    }
    cursor.require(!(u64(set) >> count));
    return set;
}

// Number `index` of `count` that are packed at `width` bits.
__device__ inline u64 unpack(const u8* at, u32 count, u32 width, u32 index) {
    const u32 whole = width / 8, odd = width % 8, bit = index * odd;
    const u64 low = load_le(at + index * whole, whole);
    if (!odd) return low;
    const u8* top = at + count * whole + bit / 8;
    return low | u64((top[0] | (bit % 8 + odd > 8 ? top[1] << 8 : 0)) >> bit % 8 & ((1 << odd) - 1)) << 8 * whole;
}

// A list of codes. One of all zeros has no width.
struct Codes {
    u32 lows, patches, patched;
    // The width, and from bit 8 on the patches' width.
    u32 widths;

    __device__ void read(Cursor& cursor, u32 first, u32 count) {
        cursor.require(first < CORRECTIONS);
        widths = first < PATCHED ? first : first - PATCHED;
        lows = cursor.at, cursor.at += (count * widths + 7) / 8;
        if (first < PATCHED) return;
        const u32 byte = cursor.byte(), more = byte % 128;
        cursor.require(more && widths + more <= 64);
        patched = read_set(cursor, byte >= 128, count), widths |= more << 8;
        patches = cursor.at, cursor.at += (__popc(patched) * more + 7) / 8;
    }

    // Code `index` of `count`, unzigzagged.
    __device__ u64 get(const u8* input, u32 count, u32 index) const {
        u64 code = unpack(input + lows, count, widths % 256, index);
        if (patched >> index & 1) {
            code |= unpack(input + patches, __popc(patched), widths >> 8, __popc(patched & ((1u << index) - 1))) << widths % 256;
        }
        return unzigzag(code);
    }
};

// The parts of a group that follow its settings.
struct Parts {
    u32 holes, count, shift;
    Codes corrections, codes;

    __device__ void read(Cursor& cursor, u32 first, u32 rows) {
        if (first == HOLE_LIST || first == HOLE_MASK) holes = read_set(cursor, first == HOLE_MASK, rows), first = cursor.byte();
        count = rows - __popc(holes);
        if (!cursor.is_sound()) return;
        if (first >= CORRECTIONS && first < MODEL) {
            shift = first - CORRECTIONS;
            corrections.read(cursor, cursor.byte(), count);
            first = cursor.byte();
        }
        codes.read(cursor, first, count);
    }
};

struct State {
    u64 last, step, bend;

    // Takes a residual, and returns its integer.
    __device__ u64 next(u32 order, u64 residual) {
        if (order == 0) return last + residual;
        bend += order == 3 ? residual : 0;
        step += order == 2 ? residual : bend;
        return last += step + (order == 1 ? residual : 0);
    }

    // Moves over `count` residuals that lead from a state of zeros to `gain`.
    __device__ void leap(u32 order, u32 count, const State& gain) {
        if (order == 0) return;
        last += count * step + count * (count + 1) / 2 * bend + gain.last;
        step += count * bend + gain.step, bend += gain.bend;
    }
};

struct Model {
    // The first byte, and from bit 8 on the rounder's.
    u32 flags;
    // The origin and the stride, the shift, or the bits of the scale and the offset.
    u64 first, second;

    __device__ u32 order() const { return flags % 4; }

    __device__ void read(Cursor& cursor, u32 size, State& state) {
        flags = cursor.byte();
        if (flags & SCALED) {
            cursor.require(flags < 128 && (size == 8 || (size == 4 && flags & SINGLE)));
            first = read_constant(cursor, false), second = flags & HAS_OFFSET ? read_constant(cursor, true) : 0;
            if (flags & HAS_ROUNDER) flags |= cursor.byte() << 8;
            cursor.require(flags < 128 << 8);
        } else {
            first = cursor.number(flags & SIGN_MAGNITUDE ? 1 : size), second = flags & SIGN_MAGNITUDE ? 0 : cursor.varint();
            cursor.require(flags < SINGLE && (first < 64 || !(flags & SIGN_MAGNITUDE)));
        }
        state.last = unzigzag(cursor.varint());
        state.step = order() > 0 ? unzigzag(cursor.varint()) : 0;
        state.bend = order() > 2 ? unzigzag(cursor.varint()) : 0;
    }

    // These intrinsics round once each. The compiler would fuse `*` and `+`.
    __device__ u64 value(u64 n, u32 size) const {
        if (!(flags & SCALED)) return flags & SIGN_MAGNITUDE ? n >> 1 << first ^ (n & 1) << (8 * size - 1) : first + n * second;
        const double count = (long long)(n << 12) >> 12, scale = __longlong_as_double(first);
        double x = flags & DIVIDES ? __ddiv_rn(count, scale) : __dmul_rn(count, scale);
        if (flags & HAS_OFFSET) x = __dadd_rn(x, __longlong_as_double(second));
        if (flags & HAS_ROUNDER) {
            const double rounder = __longlong_as_double(u64((flags >> 8) + MIN_EXPONENT) << 52 | 1ull << 51);
            x = __dadd_rn(__dadd_rn(x, rounder), -rounder);
        }
        return size == 4 ? __float_as_uint(float(x)) : __double_as_longlong(flags & SINGLE ? double(float(x)) : x);
    }
};

// Where a channel's settings are in the input. 0 stands for none.
struct Settings {
    u32 model, scale, fill;
};

struct Listed {
    // The state after it if it is fresh, and else what it makes of a state of zeros.
    State gain;
    Settings settings;
    // Where its parts go on after `first`, and the offset of its first value in the output.
    u32 at, to;
    // The last listed group up to it that is fresh, or else 0.
    u16 base;
    // Its first tag or its run's, its rows, and those that are not holes.
    u8 first, rows, count;
    // Whether its state comes from its model, and not from the group before.
    bool is_fresh;
};

// What is in shared memory.
struct Table {
    Listed groups[THREADS];
    // The state after the groups that were listed before.
    State carried;
    // How far the list has come.
    Settings settings;
    u32 len, at, column, row, run, run_tag;
};

// The shape of a block.
struct Rows {
    u32 size, row_bytes, count;
};

// Lists the next groups, and says if they are sound.
__device__ inline bool list(Table& table, const u8* input, u32 end, Rows all) {
    Cursor cursor{input, table.at, end};
    u32 len = 0, base = 0, row = table.row;
    bool is_fresh = row == 0;
#pragma unroll 1
    while (len < THREADS && table.column < all.row_bytes && cursor.is_sound()) {
        const u32 rows = least(all.count - row, ROWS), first = table.run ? table.run_tag : cursor.byte(), at = cursor.at;
        if (first == MODEL) {
            State state;
            Model{}.read(cursor, all.size, state);
            table.settings.model = at, table.settings.scale = 0, is_fresh = true;
        } else if (first == SCALE) {
            read_constant(cursor, false);
            cursor.require(table.settings.model && input[table.settings.model] & SCALED);
            table.settings.scale = at;
        } else if (first == FILL) {
            table.settings.fill = at, cursor.at += all.size;
        } else {
            if (first != PREDICTED_RUN && first != FILLED_RUN) {
                Parts{}.read(cursor, first, rows);
            } else if (table.run) {
                table.run--;
            } else {
                const u64 more = cursor.varint() - 1;
                cursor.require(more <= (all.count - row - 1) / ROWS);
                table.run = more, table.run_tag = first;
            }
            Listed& group = table.groups[len];
            group.settings = table.settings, group.at = at, group.to = row * all.row_bytes + table.column;
            group.base = base = is_fresh ? len : base;
            group.first = first, group.rows = rows, group.is_fresh = is_fresh;
            len++, row += rows, is_fresh = row == all.count;
            if (is_fresh) row = 0, table.column += all.size, table.settings = {};
        }
    }
    table.len = len, table.at = cursor.at, table.row = row;
    return table.column < all.row_bytes ? cursor.is_sound() : cursor.at == end;
}

// What a thread knows of its group, which `list` has found sound.
struct Own {
    Model model;
    State state;
    Parts parts;

    __device__ void read(const Listed& group, const u8* input, u32 end, u32 size) {
        Cursor cursor{input, group.settings.model, end};
        model = {1, 0, 1};
        if (group.settings.model) model.read(cursor, size, state);
        if (group.settings.scale) model.first = load_le(input + group.settings.scale, 8);
        cursor.at = group.at;
        if (group.first == FILLED_RUN) parts.holes = ~0u;
        else parts.read(cursor, group.first == PREDICTED_RUN ? 0 : group.first, group.rows);
    }
};

__device__ inline void store(u8* to, u64 bits, u32 size) {
    if (size == 8 && u64(to) % 8 == 0) return void(*(u64*)to = bits);
    if (size == 4 && u64(to) % 4 == 0) return void(*(u32*)to = bits);
#pragma unroll 1
    for (u32 byte = 0; byte < size; byte++) to[byte] = bits >> 8 * byte;
}

// Decodes `all` rows, with `table` in shared memory. Says if the block was sound.
__device__ inline bool decode(Table& table, const u8* input, u32 end, u8* output, Rows all) {
    const u32 t = threadIdx.x;
    if (t == 0) table.at = table.column = table.row = table.run = 0, table.settings = {}, table.carried = {};
#pragma unroll 1
    for (bool has_more = true; has_more;) {
        if (__syncthreads_or(t == 0 && !list(table, input, end, all))) return false;
        has_more = table.column < all.row_bytes;
        const bool has_group = t < table.len, is_last = t + 1 == table.len;
        Listed& group = table.groups[has_group ? t : 0];
        Own own{};
        if (has_group) {
            own.read(group, input, end, all.size);
            State gain = group.is_fresh ? own.state : State{};
#pragma unroll 1
            for (u32 i = 0; i < own.parts.count; i++) gain.next(own.model.order(), own.parts.codes.get(input, own.parts.count, i));
            group.gain = gain, group.count = own.parts.count;
        }
        __syncthreads();

        if (has_group) {
            if (!group.is_fresh) {
                const Listed* before = table.groups + group.base;
                own.state = before->is_fresh ? before++->gain : table.carried;
#pragma unroll 1
                for (; before < &group; before++) own.state.leap(own.model.order(), before->count, before->gain);
            }
            const Parts& parts = own.parts;
            const u64 fill = group.settings.fill ? load_le(input + group.settings.fill, all.size) : 0;
#pragma unroll 1
            for (u32 row = 0, i = 0; row < group.rows; row++) {
                u64 bits = fill;
                if (!(parts.holes >> row & 1)) {
                    bits = own.model.value(own.state.next(own.model.order(), parts.codes.get(input, parts.count, i)), all.size);
                    bits += parts.corrections.get(input, parts.count, i++) << parts.shift;
                }
                store(output + group.to + row * all.row_bytes, bits, all.size);
            }
        }
        __syncthreads();
        if (is_last) table.carried = own.state;
    }
    return true;
}

}  // namespace numeric
