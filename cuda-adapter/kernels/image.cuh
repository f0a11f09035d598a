// Decodes a block of the image filter, which docs/format.md specifies. decode.cu includes it.
//
// First each thread writes the residuals of whole lines. Then each adds the predictions down columns.
// Loops are kept rolled: unrolled, they need more registers than a thread has.

// The bits of a line's mode.
constexpr u32 UP = 1, FRAME_SHIFT = 1, PAIRED = 8, EMPTY_SHIFT = 4;

// A block's header. Its distances and strides are in bytes.
struct Image {
    const u8* modes;
    u32 size, channels, width, lines, near, far;
    // With the channels first, the lines of a frame. Otherwise 0.
    u32 height;

    __device__ u32 line_bytes() const { return size * channels * width; }
    __device__ u32 pixel_stride() const { return height ? size : size * channels; }
    __device__ u32 line_stride() const { return width * pixel_stride(); }
    __device__ u32 channel_stride() const { return height ? height * line_stride() : size; }
    __device__ u32 start(u32 line) const { return (height ? line + line / height * 2 * height : line) * line_stride(); }
    __device__ u32 unit_pixels() const { return 32 / size; }
    __device__ u32 distance(u32 mode) const { return mode >> FRAME_SHIFT & 1 ? near : mode >> FRAME_SHIFT & 2 ? far : 0; }

    // The bytes of codes that a line has.
    __device__ u32 codes(u32 mode) const {
        u32 planes = channels;
#pragma unroll 1
        for (u32 empty = mode >> EMPTY_SHIFT; empty; empty >>= 1) planes -= empty & 1;
        return planes * ((width - 1) / unit_pixels() + 1);
    }
};

// Reads a varint, and returns it or else `most`.
__device__ inline u32 read_at_most(Cursor& cursor, u32 most) {
    const u64 value = cursor.varint();
    return value < most ? value : most;
}

// Says if the header is sound for `len` decoded bytes, and the modes are all there.
__device__ inline bool read_header(Image& image, const u8* input, u32 end, u32 len, u32 size) {
    if (end == 0 || input[0] > 3 || size - 1 > 1) return false;
    const u32 layout = input[0];
    Cursor cursor = {input, 1, end};
    image.size = size, image.channels = layout == 0 ? 1 : layout == 2 ? 4 : 3;
    image.width = read_at_most(cursor, len + 1);
    image.height = layout == 3 ? read_at_most(cursor, len + 1) : 0;
    image.near = read_at_most(cursor, len) * size, image.far = read_at_most(cursor, len) * size;
    const u64 whole = u64(image.line_bytes()) * (layout == 3 ? image.height : 1);
    if (!cursor.is_sound() || whole == 0 || whole > len || len % u32(whole)) return false;
    image.modes = input + cursor.at, image.lines = len / image.line_bytes();
    return image.lines <= end - cursor.at;
}

__device__ inline bool is_sound(const Image& image, u32 line, u32 mode) {
    const u32 frame = mode >> FRAME_SHIFT & 3, distance = image.distance(mode);
    const bool has_up = (image.height ? line % image.height : line) > 0;
    const bool has_pairs = image.size == 1 && image.channels > 1;
    const bool has_frame = frame < 3 && distance >= image.line_bytes() * (image.height ? image.height : 1) &&
                           distance + (mode & UP ? image.line_stride() : 0) <= image.start(line);
    return (has_up || !(mode & UP)) && (has_pairs || !(mode & PAIRED)) && (has_frame || frame == 0) &&
           mode >> (EMPTY_SHIFT + image.channels) == 0;
}

// Returns the sum of the values of the threads before this one, and sets `total` to that of all.
template <u32 THREADS> __device__ inline u32 sum_before(u32 (&sums)[2][THREADS + 1], u32 value, u32& total) {
    const u32 t = threadIdx.x;
    u32 sum = value, now = 0;
    __syncthreads();
#pragma unroll 1
    for (u32 step = 1; step < THREADS; step *= 2, now ^= 1) {
        sums[now][t] = sum;
        __syncthreads();
        if (t >= step) sum += sums[now][t - step];
    }
    if (t == THREADS - 1) sums[0][THREADS] = sum;
    __syncthreads();
    total = sums[0][THREADS];
    return sum - value;
}

// One of the two groups that a plane has in a unit.
struct Group {
    u32 width, values;
    bool is_flagged, is_paired;

    __device__ u32 bytes() const { return (values * width + 7) / 8; }

    // The values of up to four pixels from `pixel`, which is a multiple of four, in the low bits.
    __device__ u64 bits(const u8* input, u32 pixel) const {
        const u32 first = pixel >> is_paired, from = first * width, to = least(first + 4, values) * width;
        u64 bits = 0;
#pragma unroll 1
        for (u32 byte = (to + 7) / 8; byte > from / 8; byte--) bits = bits << 8 | input[byte - 1];
        return bits >> from % 8;
    }

    __device__ u32 value(u64 bits, u32 pixel) const {
        const u32 sign = 1 << width >> 1;
        return ((u32(bits >> (pixel >> is_paired) * width) & ((1 << width) - 1)) ^ sign) - sign;
    }
};

// Group `which` of a plane in a unit of `pixels`.
__device__ inline Group group_of(const Image& image, u32 mode, u32 plane, u32 codes, u32 which, u32 pixels) {
    const u32 code = codes >> 4 * which & 15;
    const u32 own = image.size == 2 ? pixels : which ? pixels - least(pixels, 16) : least(pixels, 16);
    const bool is_paired = code >= 8 && mode & PAIRED && plane;
    return {code % 8 == 7 ? 8 : code % 8, (own + is_paired) >> is_paired, code >= 8, is_paired};
}

// The bytes of a line's groups.
__device__ inline u32 measure_line(const Image& image, u32 mode, const u8* codes) {
    u32 bytes = 0;
#pragma unroll 1
    for (u32 x = 0; x < image.width; x += image.unit_pixels()) {
        const u32 pixels = least(image.width - x, image.unit_pixels());
#pragma unroll 1
        for (u32 plane = 0; plane < image.channels; plane++) {
            if (mode >> (EMPTY_SHIFT + plane) & 1) continue;
            bytes += group_of(image, mode, plane, *codes, 0, pixels).bytes();
            bytes += group_of(image, mode, plane, *codes++, 1, pixels).bytes();
        }
    }
    return bytes;
}

// Writes what each element of a line differs by from its prediction, four pixels at a time.
__device__ inline void write_residuals(const Image& image, u32 mode, const u8* codes, const u8* groups, u8* output) {
    // 16 bits for each plane: its last residual.
    u64 carried = 0;
#pragma unroll 1
    for (u32 x = 0; x < image.width; x += 4) {
        const u32 into = x % image.unit_pixels(), pixels = least(image.width - x + into, image.unit_pixels());
        const u8 *code = codes, *input = groups;
        // 16 bits for each of the four pixels: plane 0's residual.
        u64 base = 0;
#pragma unroll 1
        for (u32 plane = 0; plane < image.channels; plane++) {
            const u32 both = mode >> (EMPTY_SHIFT + plane) & 1 ? 0 : *code++;
            const Group first = group_of(image, mode, plane, both, 0, pixels);
            const Group second = group_of(image, mode, plane, both, 1, pixels);
            const Group low = into < 16 ? first : second;
            const u64 lows = low.bits(into < 16 ? input : input + first.bytes(), into % 16);
            const u64 highs = image.size == 2 ? second.bits(input + first.bytes(), into) : 0;
            input += first.bytes() + second.bytes();

            const u32 channel = image.channels > 1 && plane < 2 ? 1 - plane : plane;
            u8* to = output + x * image.pixel_stride() + channel * image.channel_stride();
            u16 residual = carried >> 16 * plane;
            carried ^= u64(residual) << 16 * plane;
#pragma unroll 1
            for (u32 j = 0; j < least(4, pixels - into); j++, to += image.pixel_stride()) {
                const u32 before = low.is_flagged && !low.is_paired ? residual : 0;
                residual = before + low.value(lows, j) + 256 * second.value(highs, j);
                const u32 sum = residual + (plane < 3 ? u32(base >> 16 * j) : 0);
                if (plane == 0) base |= u64(residual) << 16 * j;
                to[0] = sum;
                if (image.size == 2) to[1] = sum >> 8;
            }
            carried |= u64(residual) << 16 * plane;
        }
        if (into + 4 == image.unit_pixels()) codes = code, groups = input;
    }
}

// The elements that a thread works on at once: an aligned word of them, or else one.
struct Lanes {
    u32 bytes;
    // The top bit of each element in a word.
    u32 tops;

    __device__ u32 load(const u8* at) const { return bytes == 4 ? *(const u32*)at : bytes == 2 ? at[0] | at[1] << 8 : *at; }

    __device__ void store(u8* at, u32 value) const {
        if (bytes == 4) *(u32*)at = value; else at[0] = value;
        if (bytes == 2) at[1] = value >> 8;
    }

    __device__ u32 add(u32 a, u32 b) const { return ((a & ~tops) + (b & ~tops)) ^ ((a ^ b) & tops); }
    __device__ u32 subtract(u32 a, u32 b) const { return ((a | tops) - (b & ~tops)) ^ (~(a ^ b) & tops); }
};

// Adds the predictions to one column of the lines from `line` to `stop`, which are of one frame if
// the channels are first. Whatever they take from earlier frames is done.
__device__ inline void predict_column(const Image& image, Lanes lanes, u8* at, u32 line, u32 stop) {
    const u32 stride = image.line_stride();
    u32 value = image.modes[line] & UP ? lanes.load(at - stride) : 0;
    // Loads come first, since the compiler cannot move one past a store.
#pragma unroll 1
    for (; line < stop; line += 4, at += 4 * stride) {
        u32 steps[4], ups = 0;
#pragma unroll
        for (u32 j = 0; j < 4; j++) {
            steps[j] = 0;
            if (line + j >= stop) continue;
            const u32 mode = image.modes[line + j], distance = image.distance(mode);
            const u8* own = at + j * stride;
            steps[j] = lanes.load(own), ups |= (mode & UP) << j;
            if (distance) steps[j] = lanes.add(steps[j], lanes.load(own - distance));
            if (distance && mode & UP) steps[j] = lanes.subtract(steps[j], lanes.load(own - distance - stride));
        }
#pragma unroll
        for (u32 j = 0; j < 4; j++) {
            if (line + j < stop) lanes.store(at + j * stride, value = lanes.add(ups >> j & 1 ? value : 0, steps[j]));
        }
    }
}

// Adds the predictions in bands of lines, which are too short to reach themselves in an earlier frame.
template <u32 THREADS> __device__ inline void predict(const Image& image, u8* output) {
    const u32 line = image.line_bytes(), stride = image.line_stride();
    const bool has_words = (u64(output) | stride | image.near | image.far) % 4 == 0;
    const Lanes lanes{has_words ? 4 : image.size, image.size == 1 ? 0x80808080 : 0x80008000};
    const u32 near = image.near < line ? ~0u : image.near, far = image.far < line ? ~0u : image.far;
    const u32 band = image.height ? image.height : least(least(near, far) / line, image.lines);
#pragma unroll 1
    for (u32 first = 0; first < image.lines; first += band) {
        __syncthreads();
#pragma unroll 1
        for (u32 column = threadIdx.x * lanes.bytes; column < line; column += THREADS * lanes.bytes) {
            u8* top = output + image.start(first) + column / stride * image.channel_stride() + column % stride;
            predict_column(image, lanes, top, first, least(first + band, image.lines));
        }
    }
}

// Decodes elements of `size` bytes, with `image` and `sums` in shared memory. Says if the block was sound.
template <u32 THREADS>
__device__ inline bool decode_image(Image& image, u32 (&sums)[2][THREADS + 1], const u8* input, u32 end, u8* output,
                                    u32 len, u32 size) {
    if (__syncthreads_or(threadIdx.x == 0 && !read_header(image, input, end, len, size))) return false;
    u32 own_codes = 0, all_codes;
    bool is_malformed = false;
#pragma unroll 1
    for (u32 line = threadIdx.x; line < image.lines; line += THREADS) {
        is_malformed |= !is_sound(image, line, image.modes[line]);
        own_codes += image.codes(image.modes[line]);
    }
    if (__syncthreads_or(is_malformed)) return false;
    sum_before<THREADS>(sums, own_codes, all_codes);
    u32 groups = image.modes - input + image.lines;
    if (all_codes > end - groups) return false;

    const u32 groups_end = end - all_codes;
#pragma unroll 1
    for (u32 first = 0, codes = groups_end; first < image.lines; first += THREADS) {
        const u32 line = first + threadIdx.x;
        const bool has_line = line < image.lines;
        const u32 mode = has_line ? image.modes[line] : 0;
        u32 more_codes, more_groups;
        const u8* line_codes = input + codes + sum_before<THREADS>(sums, has_line ? image.codes(mode) : 0, more_codes);
        const u32 before = sum_before<THREADS>(sums, has_line ? measure_line(image, mode, line_codes) : 0, more_groups);
        if (more_groups > groups_end - groups) return false;
        if (has_line) write_residuals(image, mode, line_codes, input + groups + before, output + image.start(line));
        codes += more_codes, groups += more_groups;
    }
    if (groups != groups_end) return false;
    predict<THREADS>(image, output);
    return true;
}
