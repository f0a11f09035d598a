// batchwire: typed, compressed, checksummed packets of samples, with no heap. For C99 and C++.
// Generated from the Rust source beside it; docs/embedded.md is the manual.
//
// - You own all memory. A buffer that an object is given must outlive the object.
// - A function that can fail gives a bw_status. A null pointer is an error, but for a buffer of no
//   bytes and where it is said to be optional. Any other pointer must be valid for its size.
// - An object with an `opaque` member is set up by its init function, or by the one that fills it.
//   A collector, a reader and a sum cannot then be moved or copied.
// - Clear a struct that you fill, and set its members by name. Later releases take new members out
//   of `reserved`, and 0 in each keeps today's behaviour. They may also give new statuses.
// - Build with the header of the library's own release: the sizes that the macros give may grow.
// - One context uses an object at a time, except as bw_collector_push says. A link uses its collectors.

#ifndef BATCHWIRE_H
#define BATCHWIRE_H

#include <stddef.h>
#include <stdint.h>

// Bytes that are enough for the schema of `fields` fields whose names have `name_bytes` in all.
#define BW_SCHEMA_BYTES(fields, name_bytes) ((name_bytes) + 52 * (fields))

// Bytes that are enough for a collector's largest packet.
#define BW_PACKET_BYTES(schema_bytes, fields, row_bytes, packet_rows) \
    (101 + (schema_bytes) + 5 * (fields) + (row_bytes) * (packet_rows))

// Bytes that are enough for a collector whose queue holds `queue_rows`: a packet's rows or more.
#define BW_COLLECTOR_BYTES(packet_bytes, row_bytes, queue_rows) \
    ((packet_bytes) + (row_bytes) * (queue_rows))

// Bytes that `bw_collector_set_sampling` needs on top of those.
#define BW_SAMPLING_BYTES(packet_rows, queue_rows, block_rows) \
    (10 + ((block_rows) > 1 ? 2 : 1) * \
          (4 * ((packet_rows) / (block_rows) + 1) + 10 * ((queue_rows) / (block_rows) + 2)))

// Bytes that are enough for a reader. Any more hold packets that come before their schema.
#define BW_READER_BYTES(packet_bytes, sources, schema_bytes) \
    (80 + (packet_bytes) + (sources) * (720 + (schema_bytes)))

// Bytes that are enough for a reorder window of `packets`.
#define BW_REORDER_WINDOW_BYTES(packet_bytes, sources, packets) \
    (((sources) * (packets) + 1) * (52 + (packet_bytes) + (packet_bytes) / 16))

/* Declares a row's struct and its schema together, so that they cannot disagree:
 *
 *     #define SAMPLE_FIELDS(FIELD, WITH)                          \
 *         FIELD(uint32_t, time) WITH(time_unit, BW_MICROSECONDS)  \
 *         FIELD(int16_t, accel, 3)                                \
 *         FIELD(uint8_t, frame, 24, 32)
 *     BW_ROW(sample, SAMPLE_FIELDS);
 *
 * `FIELD` has a type, a name and up to four dimensions. The type is one of <stdint.h>'s exact widths,
 * `float`, `double` or `bool`. `WITH` sets a member of the `bw_field` before it. This gives:
 *
 * - `sample`, the struct. It does not compile if it has padding: reorder the fields, or pack it.
 * - `bw_status sample_schema(bw_schema *)`, which builds its schema in a static buffer.
 * - `sample_FIELD_COUNT` and `sample_SCHEMA_BYTES`, for the macros above, and `BW_ROW_COLLECTOR_BYTES`.
 */
#define BW_ROW(row, fields) \
    typedef struct { fields(BW_MEMBER_, BW_SKIP_) } row; \
    enum { \
        row##_FIELD_COUNT = 0 fields(BW_ONE_, BW_SKIP_), \
        row##_SCHEMA_BYTES = BW_SCHEMA_BYTES(row##_FIELD_COUNT, 0 fields(BW_NAME_BYTES_, BW_SKIP_)) \
    }; \
    static inline bw_status row##_schema(bw_schema *schema) { \
        static uint8_t bytes[row##_SCHEMA_BYTES]; \
        bw_field list[row##_FIELD_COUNT] = BW_ZEROS_, *next = list; \
        fields(BW_DESCRIBE_, BW_SET_) \
        return bw_schema_init(schema, list, row##_FIELD_COUNT, bytes, sizeof bytes); \
    } \
    typedef char row##_must_have_no_padding[sizeof(row) == 0 fields(BW_BYTES_, BW_SKIP_) ? 1 : -1]

// Bytes that are enough for a collector of rows that `BW_ROW` has declared.
#define BW_ROW_COLLECTOR_BYTES(row, packet_rows, queue_rows) \
    BW_COLLECTOR_BYTES(BW_PACKET_BYTES(row##_SCHEMA_BYTES, row##_FIELD_COUNT, sizeof(row), packet_rows), \
                       sizeof(row), queue_rows)

// The parts of `BW_ROW`. A name that ends in `_` is not for use.
#ifdef __cplusplus
#define BW_ZEROS_ {}
#else
#define BW_ZEROS_ {{0}}
#endif
#define BW_SKIP_(...)
#define BW_ONE_(...) + 1
#define BW_SET_(member, ...) next[-1].member = __VA_ARGS__;
#define BW_MEMBER_(...) BW_PARTS_(BW_MEMBER_OF_, __VA_ARGS__)
#define BW_MEMBER_OF_(type, id, rank, a, b, c, d, ...) type id BW_DIMS##rank##_(a, b, c, d);
#define BW_BYTES_(...) BW_PARTS_(BW_BYTES_OF_, __VA_ARGS__)
#define BW_BYTES_OF_(type, id, rank, a, b, c, d, ...) + sizeof(type BW_DIMS##rank##_(a, b, c, d))
#define BW_NAME_BYTES_(...) BW_PARTS_(BW_NAME_BYTES_OF_, __VA_ARGS__)
#define BW_NAME_BYTES_OF_(type, id, ...) + sizeof #id
#define BW_DESCRIBE_(...) BW_PARTS_(BW_DESCRIBE_OF_, __VA_ARGS__)
#define BW_DESCRIBE_OF_(type, id, rank, a, b, c, d, ...) \
    next->name = #id, next->dtype = BW_DTYPE_##type##_, next->row_rank = rank; \
    next->row_shape[0] = a, next->row_shape[1] = b, next->row_shape[2] = c, next->row_shape[3] = d; \
    next++;
// Calls `use` with the type, the name, the rank, and the dimensions followed by zeros.
#define BW_PARTS_(use, ...) BW_RANKED_(use, BW_RANK_(__VA_ARGS__, 4, 3, 2, 1, 0, 0), __VA_ARGS__, 0, 0, 0, 0, 0)
#define BW_RANK_(type, id, a, b, c, d, rank, ...) rank
#define BW_RANKED_(use, rank, type, id, ...) use(type, id, rank, __VA_ARGS__)
#define BW_DIMS0_(a, b, c, d)
#define BW_DIMS1_(a, b, c, d) [a]
#define BW_DIMS2_(a, b, c, d) [a][b]
#define BW_DIMS3_(a, b, c, d) [a][b][c]
#define BW_DIMS4_(a, b, c, d) [a][b][c][d]
#define BW_DTYPE_bool_ BW_BOOL
#define BW_DTYPE__Bool_ BW_BOOL
#define BW_DTYPE_uint8_t_ BW_U8
#define BW_DTYPE_uint16_t_ BW_U16
#define BW_DTYPE_uint32_t_ BW_U32
#define BW_DTYPE_uint64_t_ BW_U64
#define BW_DTYPE_int8_t_ BW_I8
#define BW_DTYPE_int16_t_ BW_I16
#define BW_DTYPE_int32_t_ BW_I32
#define BW_DTYPE_int64_t_ BW_I64
#define BW_DTYPE_float_ BW_F32
#define BW_DTYPE_double_ BW_F64

// For `schema_interval`: only the first packet carries the schema.
#define BW_SCHEMA_ONCE 65535

// For `bw_collector_set_sampling`: rows are not sampled at a steady rate.
#define BW_IRREGULAR 0

// For `bw_collector_set_sampling`: an eighth of the time between two rows, or 0 if they are irregular.
#define BW_DEFAULT_TOLERANCE 4294967295

// The most dimensions of a row.
#define BW_MAX_ROW_RANK 7

// The result of a call. Negative values are errors, and `bw_status_text` describes each.
typedef int32_t bw_status;

// A queue of rows, and the packet that is being sent.
typedef struct bw_collector {
  uint64_t opaque[24];
  size_t opaque_words[64];
} bw_collector;

// The fields of a batch. It may be copied.
typedef struct bw_schema {
  uint64_t opaque[6];
} bw_schema;

// The compression filter that a collector applies to its fields.
typedef uint8_t bw_filter;

// A collector's options. All but `packet_rows` may be left 0.
typedef struct bw_collector_options {
  // The rows of a full packet.
  uint16_t packet_rows;
  // Distinguishes this collector from others on the same link.
  uint16_t source;
  // Should differ at each start: a random number, or a counter that survives resets.
  uint32_t boot;
  // A packet that is not full is sent once its first row has waited this long. 0 for never.
  uint32_t deadline_ms;
  // The schema is repeated at this interval, in packets. 0 for 16.
  uint16_t schema_interval;
  // What the fields go through.
  bw_filter filter;
  // Room for later options. It must be zeros.
  uint32_t reserved[4];
} bw_collector_options;

// Collectors that share a link. A packet goes out whole before the next starts. When the link cannot
// carry everything, each collector that has packets due gets an equal share of its bytes.
typedef struct bw_link {
  uint64_t opaque[3];
} bw_link;

// A name for one of an integer's values.
typedef struct bw_label {
  // As it is stored.
  int64_t value;
  // UTF-8.
  const char *name;
} bw_label;

// What a field's values stand for. Each member that is zero or null is left out.
typedef struct bw_meaning {
  // The unit of `stored * scale + offset`, in UTF-8.
  const char *unit;
  // What a stored value is multiplied by.
  double scale;
  // What is added after that.
  double offset;
  // The nominal sampling rate, in rows per second.
  double rate_hz;
  // A name for each element of a row, in row-major order.
  const char *const *channel_names;
  // How many those are.
  size_t channel_count;
  // In rising order of value.
  const struct bw_label *labels;
  // How many those are.
  size_t label_count;
  // Room for later attributes. It must be zeros.
  uint32_t reserved[4];
} bw_meaning;

// A packet whose checksums have passed. It refers to the bytes that it came from.
typedef struct bw_packet {
  uint64_t opaque[44];
  // The rows of its batch.
  size_t rows;
  // Its fields.
  size_t field_count;
  // Differs each time that the source starts.
  uint64_t boot;
  // Counts the packets of this boot from 0.
  uint64_t sequence;
  // Microseconds on the source's clock.
  uint64_t time_us;
  // The rows that the source has dropped since it started.
  // A collector counts only those that came before this packet's first row.
  uint64_t dropped;
  // Which collector it is from.
  uint32_t source;
  // Room for later facts.
  uint32_t reserved[5];
} bw_packet;

// Where a packet lies in its source's stream, as far as that can be known.
typedef struct bw_placement {
  // Counts the source's boots in this stream from 0.
  uint64_t boot_number;
  // The sequence number, unwrapped.
  uint64_t sequence;
  // `time_us`, unwrapped: when the packet was made.
  uint64_t clock_us;
  // The index of its first row in that boot, counting dropped and lost rows. The other rows are
  // consecutive. It is `UINT64_MAX` if it is unknown.
  uint64_t first_index;
  // 1 if its first row is known to come right after the last row of the source's previous
  // packet.
  uint8_t follows_on;
  // 1 if the source may have dropped rows between two of its rows.
  uint8_t may_have_hole;
  // 1 if a later packet of its boot came before it.
  uint8_t is_late;
  // 1 if it says when each row was sampled.
  uint8_t has_row_times;
  // Room for later facts.
  uint32_t reserved[5];
} bw_placement;

// The type of a field's elements.
typedef uint8_t bw_dtype;

// What a field's integers count, if they are times.
typedef uint8_t bw_time_unit;

// One field. For a row of one element, its name and dtype are enough.
typedef struct bw_field {
  // UTF-8. When a packet's field is described, this is null: see `bw_packet_field_name`.
  const char *name;
  // The type of its elements.
  bw_dtype dtype;
  // The dimensions of one row.
  uint8_t row_rank;
  // The first `row_rank` of these are the shape of one row.
  size_t row_shape[BW_MAX_ROW_RANK];
  // What its integers count since some moment, such as boot.
  bw_time_unit time_unit;
  // Room for later attributes. It must be zeros.
  uint32_t reserved[4];
} bw_field;

// Finds the packets in a stream that arrives in pieces of any size.
typedef struct bw_reader {
  uint64_t opaque[224];
} bw_reader;

// A reader's capacities, and what it does about damage.
typedef struct bw_reader_options {
  // The largest packet.
  size_t packet_bytes;
  // The largest schema.
  size_t schema_bytes;
  // How many sources share the stream.
  size_t sources;
  // 0 stops at the first damage. 1 counts it, and goes on from the next good packet.
  uint8_t salvage;
  // Room for later options. It must be zeros.
  uint32_t reserved[4];
} bw_reader_options;

// The totals of a stream, or of one source in it.
typedef struct bw_report {
  // Packets handed over.
  uint64_t packets;
  // Their rows.
  uint64_t rows;
  // Bytes that were in no good packet.
  uint64_t bytes_skipped;
  // Packets whose header arrived intact, but whose remainder did not.
  uint64_t damaged;
  // Packets that are absent between two good ones of the same boot.
  uint64_t missing;
  // Packets sent before the first that was seen of each boot.
  uint64_t before_joining;
  // Duplicate packets, which were discarded.
  uint64_t repeated;
  // Rows that the source dropped.
  uint64_t rows_dropped;
  // Times that the source started again.
  uint64_t reboots;
  // Times that its schema changed.
  uint64_t schema_changes;
  // Packets that came before their schema.
  uint64_t before_schema;
  // Whole packets that could not be used.
  uint64_t unreadable;
  // Files, written whole, that lack their end.
  uint64_t unfinished;
  // Packets that were returned out of order. They are not counted as missing.
  uint64_t late;
  // Rows that were sent but not returned, as far as the packets' indices show.
  uint64_t rows_lost;
  // Bytes of erased flash, or of zeros where those are allowed. They do not count as damage.
  uint64_t padding_bytes;
  // Room for later counts.
  uint64_t reserved[4];
} bw_report;

// The packets in a ring buffer. Pass the two parts to a reader, in order.
typedef struct bw_ring {
  // Where each part starts. The first starts with the oldest packet.
  const uint8_t *bytes[2];
  // The size of each. The second is 0 unless the packets wrap around the end.
  size_t size[2];
  // Room for later facts.
  uint32_t reserved[4];
} bw_ring;

// The sum of the last values pushed, with NaN left out. It does not drift.
typedef struct bw_sum {
  uint64_t opaque[48];
} bw_sum;

// The sensor filter, for each field that it makes smaller.
#define BW_FILTER_AUTO 0

// Nothing: the fields are sent as they are.
#define BW_FILTER_NONE 1

// One byte, 0 or 1.
#define BW_BOOL 1

// `uint8_t`.
#define BW_U8 2

// `uint16_t`.
#define BW_U16 3

// `uint32_t`.
#define BW_U32 4

// `uint64_t`.
#define BW_U64 5

// `int8_t`.
#define BW_I8 6

// `int16_t`.
#define BW_I16 7

// `int32_t`.
#define BW_I32 8

// `int64_t`.
#define BW_I64 9

// IEEE 754 half precision.
#define BW_F16 10

// The upper 16 bits of a `float`.
#define BW_BF16 11

// `float`.
#define BW_F32 12

// `double`.
#define BW_F64 13

// They are not times.
#define BW_NOT_TIME 0

// Nanoseconds.
#define BW_NANOSECONDS 1

// Microseconds.
#define BW_MICROSECONDS 2

// Milliseconds.
#define BW_MILLISECONDS 3

// Seconds.
#define BW_SECONDS 4

// Minutes.
#define BW_MINUTES 5

// Hours.
#define BW_HOURS 6

// Days.
#define BW_DAYS 7

// Success.
#define BW_OK 0

// The reader has taken all of the input, and has no packet yet.
#define BW_NO_PACKET 1

// A pointer is null.
#define BW_ERROR_NULL -1

// An object has not been set up, or has been moved since.
#define BW_ERROR_NOT_SET_UP -2

// A size, an index, an alignment or an option is invalid.
#define BW_ERROR_ARGUMENT -3

// A buffer is too small.
#define BW_ERROR_TOO_SMALL -4

// The fields do not make a schema.
#define BW_ERROR_SCHEMA -5

// The collector's queue is full. The row has been dropped, and counted.
#define BW_ERROR_FULL -6

// No field has that name.
#define BW_ERROR_NO_FIELD -7

// The input is cut short.
#define BW_ERROR_TRUNCATED -8

// The input is not a packet, or is damaged.
#define BW_ERROR_DAMAGED -9

// The input is from a later release.
#define BW_ERROR_UNSUPPORTED -10

// The input is over a limit.
#define BW_ERROR_LIMIT -11

// A packet's schema has not been seen.
#define BW_ERROR_NO_SCHEMA -12

// A file that was written whole lacks a packet or its end.
#define BW_ERROR_INCOMPLETE -13

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Allocates `size` bytes, aligned to `align`, from the front of a buffer, and advances `*buffer`
// and `*buffer_size` past them. `align` must be a power of two. A size of 0 always succeeds. An
// error changes nothing.
bw_status bw_carve(uint8_t **buffer, size_t *buffer_size, size_t size, size_t align, void **piece);

// Starts a collector in `memory`. Size that with `BW_COLLECTOR_BYTES`. The memory that the packet
// does not need becomes the queue. A packet must be under 64 KiB.
//
// Call any `bw_collector_set_` functions after this, and before the first push. They are separate
// functions so that firmware links only what it uses. If one fails, the collector is no longer set
// up.
bw_status bw_collector_init(struct bw_collector *collector,
                            const struct bw_schema *schema,
                            const struct bw_collector_options *options,
                            uint8_t *memory,
                            size_t memory_size);

// As `bw_collector_init`, with the image filter for each field whose rows are frames: integers of one or
// two bytes, with a height and a width. A packet may be up to 4 MiB.
bw_status bw_collector_init_camera(struct bw_collector *collector,
                                   const struct bw_schema *schema,
                                   const struct bw_collector_options *options,
                                   uint8_t *memory,
                                   size_t memory_size);

// Keeps each packet within `bytes`, so that it fits one datagram. It holds as many of the queued rows
// as fit, up to `packet_rows`. `BW_ERROR_ARGUMENT` if one row might not fit, or the schema does not.
bw_status bw_collector_set_max_packet_bytes(struct bw_collector *collector,
                                            size_t bytes);

// Also sends the schema once `period_ms` has passed since it was last sent. If packets have been
// sent without it since then, it does not wait for the next packet.
bw_status bw_collector_set_schema_period(struct bw_collector *collector, uint32_t period_ms);

// Uses the numeric filter, for floats and timestamps, on each field where it beats the sensor
// filter.
bw_status bw_collector_set_numeric_filter(struct bw_collector *collector);

// The same, but floats are treated as raw bits. That is as good for timestamps and counters, and
// links no floating-point arithmetic.
bw_status bw_collector_set_clock_filter(struct bw_collector *collector);

// Makes packets carry each row's sampling time. You must then push with
// `bw_collector_push_rows_at`, and the collector needs `BW_SAMPLING_BYTES` more memory.
//
// `rate_hz` is the approximate sampling rate, or `BW_IRREGULAR`. A push has at least `block_rows`
// rows. A row's time in a packet is within `tolerance_us` of the one that it was pushed with.
bw_status bw_collector_set_sampling(struct bw_collector *collector,
                                    uint32_t rate_hz,
                                    uint16_t block_rows,
                                    uint32_t tolerance_us);

// Queues a row: each field's elements in order, with no padding. It never blocks.
//
// One interrupt, core or thread may call the three push functions while another calls the rest.
bw_status bw_collector_push(struct bw_collector *collector, const void *row, size_t row_size);

// Queues a block of whole rows, such as a DMA buffer. With `BW_ERROR_FULL`, those that fitted are
// queued and the rest are dropped and counted. `queued` is optional, and gets the number that fitted.
bw_status bw_collector_push_rows(struct bw_collector *collector,
                                 const void *rows,
                                 size_t size,
                                 size_t *queued);

// As `bw_collector_push_rows`, for one or more rows, of which the last was sampled at `time_us`.
// Use the same clock as for polling. It needs `bw_collector_set_sampling`.
bw_status bw_collector_push_rows_at(struct bw_collector *collector,
                                    const void *rows,
                                    size_t size,
                                    uint64_t time_us,
                                    size_t *queued);

// Gets the bytes that are waiting to be sent, which may be none. If there are none and a packet is
// due, it is encoded first. The bytes stay in place until they are consumed, so DMA can send them.
// They are never more than one packet.
//
// `now_us` is the time in microseconds. If it wraps, the packet that is waiting is just sent
// early.
bw_status bw_collector_poll(struct bw_collector *collector,
                            uint64_t now_us,
                            const uint8_t **bytes,
                            size_t *size);

// Marks the first `size` bytes from `bw_collector_poll` as sent. The rest stay for the next poll.
bw_status bw_collector_consume(struct bw_collector *collector, size_t size);

// Makes all the queued rows due at once. Then poll and consume until no bytes are left.
bw_status bw_collector_flush(struct bw_collector *collector);

// Makes the next packet carry the schema. Use it when you know that a reader has joined.
bw_status bw_collector_send_schema(struct bw_collector *collector);

// Gets the number of rows dropped since the start.
bw_status bw_collector_dropped(struct bw_collector *collector, uint32_t *rows);

// Puts `count` collectors on one link. Each needs its own source id, and the array must outlive
// the link. From then on, poll and consume through the link. The collectors' other functions work
// as before.
bw_status bw_link_init(struct bw_link *link, struct bw_collector *const *collectors, size_t count);

// As `bw_collector_poll`. Gets the rest of the packet that is being sent, or else the next one
// that is due.
bw_status bw_link_poll(struct bw_link *link, uint64_t now_us, const uint8_t **bytes, size_t *size);

// Marks the first `size` bytes from `bw_link_poll` as sent. The rest stay for the next poll.
bw_status bw_link_consume(struct bw_link *link, size_t size);

// Makes all the queued rows due at once. Then poll and consume until no bytes are left.
bw_status bw_link_flush(struct bw_link *link);

// Gives a meaning to each of the first `count` fields of `schema`, and a name to its source unless
// `source_name` is null. Call it before the schema is used. If it fails, `schema` is as it was.
//
// The schema moves to `buffer`, which must not overlap its old buffer. The old one is free
// afterwards. For the size of `buffer`, take the old size, and add 32 bytes for each meaning. For
// each text, also add its length and 4 bytes, or 14 for a label. The meanings and their texts are
// not needed afterwards.
bw_status bw_schema_set_meanings(struct bw_schema *schema,
                                 const struct bw_meaning *meanings,
                                 size_t count,
                                 const char *source_name,
                                 uint8_t *buffer,
                                 size_t buffer_size);

// Checks that `bytes` are exactly one packet. `schema` is optional, for one that lacks its own.
bw_status bw_packet_parse(struct bw_packet *packet,
                          const uint8_t *bytes,
                          size_t size,
                          const struct bw_schema *schema);

// Gets a packet's position in its stream. For a packet from `bw_packet_parse`, that is limited to
// what the packet itself states.
bw_status bw_packet_placement(const struct bw_packet *packet, struct bw_placement *placement);

// Writes each row's sampling time, in microseconds on the source's clock, to the start of an array
// of `count` numbers. A packet that has no row times is refused.
bw_status bw_packet_row_time_us(const struct bw_packet *packet, uint64_t *times, size_t count);

// Gets the index of the field with this name.
bw_status bw_packet_find(const struct bw_packet *packet, const char *name, size_t *index);

// Describes a field, and gets its number of rows, which may differ from the packet's, and its
// decoded size.
bw_status bw_packet_field(const struct bw_packet *packet,
                          size_t index,
                          struct bw_field *field,
                          size_t *rows,
                          size_t *size);

// Writes a field's name, null-terminated, to `name`. The steps of a nested path are joined with
// `/`.
bw_status bw_packet_field_name(const struct bw_packet *packet,
                               size_t index,
                               char *name,
                               size_t name_size);

// Decodes all rows of a field to the start of `output`, in this machine's byte order.
bw_status bw_packet_decode(const struct bw_packet *packet,
                           size_t index,
                           void *output,
                           size_t output_size);

// Starts a reader in `memory`. Size that with `BW_READER_BYTES`.
bw_status bw_reader_init(struct bw_reader *reader,
                         const struct bw_reader_options *options,
                         uint8_t *memory,
                         size_t memory_size);

// Makes a reader put packets back in order. After a gap, up to `packets` packets of each source
// wait in `memory` for it to be filled. Size that with `BW_REORDER_WINDOW_BYTES`. With less, the
// reader gives up on gaps sooner. A reader that already has a window keeps its original memory.
bw_status bw_reader_set_reorder_window(struct bw_reader *reader,
                                       size_t packets,
                                       uint8_t *memory,
                                       size_t memory_size);

// With 1, runs of zeros around packets are padding, as runs of 0xFF around a recording's always are.
bw_status bw_reader_set_zero_padding(struct bw_reader *reader,
                                     uint8_t allowed);

// Gives up on every gap that the reorder window is waiting for. Use it when the link has gone
// quiet. The next reads return the packets that were waiting.
bw_status bw_reader_stop_waiting(struct bw_reader *reader);

// Consumes input from `*bytes` and `*size` until it has a packet, which stays valid until the
// reader's next read. Call it until it returns `BW_NO_PACKET`. An error in the data is permanent.
bw_status bw_reader_read(struct bw_reader *reader,
                         const uint8_t **bytes,
                         size_t *size,
                         struct bw_packet *packet);

// Says that no more input will come. Packets may still follow: read until `BW_NO_PACKET`.
bw_status bw_reader_end_input(struct bw_reader *reader);

// Gets the offset in the stream of the latest packet, or of the damage that stopped the reader.
bw_status bw_reader_offset(const struct bw_reader *reader, uint64_t *offset);

// Gets the totals of the source that `source` points to, or of the stream if that is null.
bw_status bw_reader_report(const struct bw_reader *reader,
                           const uint32_t *source,
                           struct bw_report *report);

// Finds the packets in `bytes`, from the oldest to the newest, and leaves out what lies between
// those two. `scratch` must hold the largest packet and 71 bytes more.
bw_status bw_ring_find(struct bw_ring *ring,
                       const uint8_t *bytes,
                       size_t size,
                       uint8_t *scratch,
                       size_t scratch_size);

// Builds a schema of `count` fields in `buffer`, for which `BW_SCHEMA_BYTES` is enough.
// `fields` and their names are not needed afterwards.
bw_status bw_schema_init(struct bw_schema *schema,
                         const struct bw_field *fields,
                         size_t count,
                         uint8_t *buffer,
                         size_t buffer_size);

// Describes a status. The string is static, and never null.
const char *bw_status_text(bw_status status);

// Starts an empty sum over the last `window` values, which are kept in `slots`.
bw_status bw_sum_init(struct bw_sum *sum, double *slots, size_t window);

// Adds a value. If the window is full, the oldest is evicted.
bw_status bw_sum_push(struct bw_sum *sum, double value);

// Gets the sum, which is 0 if there are no values.
bw_status bw_sum_peek(const struct bw_sum *sum, double *value);

// Gets the sum, and empties the window.
bw_status bw_sum_reduce(struct bw_sum *sum, double *value);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* BATCHWIRE_H */
