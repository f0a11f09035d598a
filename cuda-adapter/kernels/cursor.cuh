// Reads the bytes and varints of a filter's block. decode.cu includes it.

__device__ inline u64 load_le(const u8* at, u32 len) {
    u64 number = 0;
#pragma unroll 1
    while (len) number = number << 8 | at[--len];
    return number;
}

// Returns zeros past the end. What is malformed moves it there too, so there is one thing to check.
struct Cursor {
    const u8* input;
    u32 at, end;

    __device__ bool is_sound() const { return at <= end; }
    __device__ void require(bool condition) { at = condition ? at : end + 1; }
    __device__ u32 byte() { return at++ < end ? input[at - 1] : 0; }
    __device__ u64 number(u32 len) { return (at += len) <= end ? load_le(input + at - len, len) : 0; }

    __device__ u64 varint() {
        u64 value = 0;
#pragma unroll 1
        for (u32 shift = 0;; shift += 7) {
            const u64 next = byte();
            require((next || !shift) && (shift < 63 || next == 1));
            value |= (next & 127) << shift;
            if (next < 128 || !is_sound()) return value;
        }
    }
};
