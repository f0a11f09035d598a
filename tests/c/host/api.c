// The C API as a caller meets it. This is both C99 and C++11.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "batchwire.h"

#define EXPECT(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define OK(call) EXPECT((call) == BW_OK)

enum { ROWS = 10, ROW_BYTES = 16, SCHEMA_BYTES = BW_SCHEMA_BYTES(2, 10) };
enum { PACKET_BYTES = BW_PACKET_BYTES(SCHEMA_BYTES, 2, ROW_BYTES, ROWS) };

static const bw_field FIELDS[] = {
    {"time", BW_U32, 0, {0}, BW_MILLISECONDS, {0}},
    {"g\xc3\xa4/xy", BW_I16, 2, {2, 3}, BW_NOT_TIME, {0}},
};
static const bw_collector_options OPTIONS = {ROWS, 5, 77, 20, 2, 0, {0}};

static uint8_t schema_bytes[SCHEMA_BYTES];
static uint8_t memory[BW_COLLECTOR_BYTES(PACKET_BYTES, ROW_BYTES, ROWS)];
static uint8_t reader_memory[BW_READER_BYTES(PACKET_BYTES, 1, SCHEMA_BYTES) + 2 * PACKET_BYTES];
static bw_schema schema;
static bw_collector collector;
static bw_reader reader;

// Five packets of rows 0 to 49, and where each starts.
static uint8_t stream[5 * PACKET_BYTES];
static size_t starts[6];

static bw_status push(uint32_t number) {
    struct {
        uint32_t time;
        int16_t grid[6];
    } row = {number, {0}};
    for (int at = 0; at < 6; at++) row.grid[at] = (int16_t)(at * 100 - (int)number * at);
    return bw_collector_push(&collector, &row, sizeof row);
}

// Takes what is due, seven bytes at a time.
static size_t drain(uint64_t now_us, uint8_t *output) {
    for (size_t total = 0;;) {
        const uint8_t *bytes;
        size_t size;
        OK(bw_collector_poll(&collector, now_us, &bytes, &size));
        if (size == 0) return total;
        EXPECT(bw_collector_consume(&collector, size + 1) == BW_ERROR_ARGUMENT);
        size = size < 7 ? size : 7;
        memcpy(output + total, bytes, size);
        OK(bw_collector_consume(&collector, size));
        total += size;
    }
}

static void expect_rows(const bw_packet *packet, uint32_t first, size_t count) {
    uint32_t times[ROWS];
    int16_t grids[ROWS][6];
    EXPECT(packet->rows == count && packet->source == 5 && packet->boot == 77);
    OK(bw_packet_decode(packet, 0, times, sizeof times));
    OK(bw_packet_decode(packet, 1, grids, sizeof grids));
    for (uint32_t row = 0; row < count; row++) {
        EXPECT(times[row] == first + row);
        for (int at = 0; at < 6; at++) EXPECT(grids[row][at] == at * 100 - (int)times[row] * at);
    }
}

static void a_collector_sends_full_late_and_flushed_packets_and_counts_drops(void) {
    OK(bw_schema_init(&schema, FIELDS, 2, schema_bytes, sizeof schema_bytes));
    OK(bw_collector_init(&collector, &schema, &OPTIONS, memory, sizeof memory));
    for (uint32_t number = 0; number < 50; number++) {
        size_t packet = number / ROWS;
        OK(push(number));
        starts[packet + 1] = starts[packet] + drain(number, stream + starts[packet]);
    }

    uint8_t bytes[2 * PACKET_BYTES];
    bw_packet packet;
    OK(push(50));
    EXPECT(drain(1000, bytes) == 0 && drain(20999, bytes) == 0);
    size_t size = drain(21000, bytes);
    EXPECT(bw_packet_parse(&packet, bytes, size, NULL) == BW_ERROR_NO_SCHEMA);
    OK(bw_packet_parse(&packet, bytes, size, &schema));
    expect_rows(&packet, 50, 1);
    EXPECT(packet.sequence == 5 && packet.time_us == 21000);

    for (uint32_t number = 51; number < 53; number++) {
        OK(push(number));
        OK(bw_collector_flush(&collector));
        OK(bw_collector_send_schema(&collector));
        OK(bw_packet_parse(&packet, bytes, drain(22000, bytes), NULL));
        expect_rows(&packet, number, 1);
    }

    uint32_t dropped, taken = 0;
    while (push(taken) == BW_OK) taken++;
    EXPECT(taken >= ROWS && push(0) == BW_ERROR_FULL);
    OK(bw_collector_dropped(&collector, &dropped));
    // The count goes with the first packet after the hole, which here has no rows.
    OK(bw_collector_flush(&collector));
    const uint8_t *waiting;
    do {
        OK(bw_collector_poll(&collector, 23000, &waiting, &size));
        OK(bw_packet_parse(&packet, waiting, size, &schema));
        OK(bw_collector_consume(&collector, size));
        EXPECT(packet.dropped == (packet.rows ? 0 : 2));
    } while (packet.rows);
    EXPECT(dropped == 2);
}

static void a_collector_with_no_filter_sends_its_fields_as_they_are(void) {
    bw_collector_options plain = OPTIONS;
    uint8_t bytes[PACKET_BYTES];
    bw_packet packet;
    plain.filter = BW_FILTER_NONE + 1;
    EXPECT(bw_collector_init(&collector, &schema, &plain, memory, sizeof memory) == BW_ERROR_ARGUMENT);
    plain.filter = BW_FILTER_NONE;
    OK(bw_collector_init(&collector, &schema, &plain, memory, sizeof memory));
    for (uint32_t number = 0; number < ROWS; number++) OK(push(number));
    const size_t size = drain(0, bytes);
    OK(bw_packet_parse(&packet, bytes, size, NULL));
    expect_rows(&packet, 0, ROWS);
    EXPECT(size > ROWS * ROW_BYTES + 56 && size > starts[1]);
}

static void a_packet_describes_its_fields(void) {
    bw_packet packet;
    bw_field field;
    size_t index, rows, size;
    char name[7];
    OK(bw_packet_parse(&packet, stream, starts[1], NULL));
    OK(bw_packet_find(&packet, FIELDS[1].name, &index));
    OK(bw_packet_field(&packet, index, &field, &rows, &size));
    EXPECT(packet.field_count == 2 && index == 1 && rows == ROWS && size == ROWS * 12);
    EXPECT(field.dtype == BW_I16 && field.row_rank == 2 && field.row_shape[1] == 3);
    OK(bw_packet_field(&packet, 0, &field, &rows, &size));
    EXPECT(field.dtype == BW_U32 && field.row_rank == 0 && field.time_unit == BW_MILLISECONDS);
    OK(bw_packet_field_name(&packet, 1, name, sizeof name));
    EXPECT(strcmp(name, FIELDS[1].name) == 0);

    EXPECT(bw_packet_field_name(&packet, 1, name, 6) == BW_ERROR_TOO_SMALL && name[0] == 0);
    EXPECT(bw_packet_find(&packet, "times", &index) == BW_ERROR_NO_FIELD);
    EXPECT(bw_packet_decode(&packet, 0, name, sizeof name) == BW_ERROR_TOO_SMALL);
    EXPECT(bw_packet_decode(&packet, 2, name, sizeof name) == BW_ERROR_ARGUMENT);
    EXPECT(bw_packet_parse(&packet, stream, starts[1] - 1, NULL) == BW_ERROR_TRUNCATED);
    EXPECT(bw_packet_decode(&packet, 0, name, sizeof name) == BW_ERROR_NOT_SET_UP);
}

// Feeds the reader, checks each packet's rows against its index, and appends its sequence number to `seen`.
static unsigned read_placed(const uint8_t *bytes, size_t size, unsigned seen) {
    bw_packet packet;
    bw_placement placement;
    bw_status status;
    while ((status = bw_reader_read(&reader, &bytes, &size, &packet)) == BW_OK) {
        OK(bw_packet_placement(&packet, &placement));
        expect_rows(&packet, (uint32_t)placement.first_index, ROWS);
        EXPECT(placement.is_late == (placement.sequence < seen % 10) && !placement.has_row_times);
        seen = seen * 10 + (unsigned)placement.sequence;
    }
    EXPECT(status == BW_NO_PACKET);
    return seen;
}

static void a_reader_places_late_packets_and_its_window_puts_them_back(void) {
    static uint8_t window[BW_REORDER_WINDOW_BYTES(PACKET_BYTES, 1, 1)];
    const bw_reader_options options = {PACKET_BYTES, SCHEMA_BYTES, 1, 0, {0}};
    const int order[] = {0, 2, 1, 4};
    for (size_t packets = 0; packets < 2; packets++) {
        unsigned seen = 0;
        bw_report report;
        OK(bw_reader_init(&reader, &options, reader_memory, sizeof reader_memory));
        EXPECT(bw_reader_set_reorder_window(&reader, 1, window, 9) == BW_ERROR_TOO_SMALL);
        OK(bw_reader_set_reorder_window(&reader, packets, window, sizeof window));
        for (int at = 0; at < 4; at++)
            seen = read_placed(stream + starts[order[at]], starts[order[at] + 1] - starts[order[at]], seen);
        EXPECT(seen == (packets ? 12 : 214));
        OK(bw_reader_stop_waiting(&reader));
        EXPECT(read_placed(stream, 0, seen) == (packets ? 124 : 214));
        OK(bw_reader_report(&reader, NULL, &report));
        EXPECT(report.late == 1 - packets && report.missing == 1 && report.rows_lost == ROWS);
        EXPECT(report.reboots == 0);
    }
}

static void a_ring_is_read_from_its_oldest_packet_and_padding_is_no_damage(void) {
    const bw_reader_options options = {PACKET_BYTES, SCHEMA_BYTES, 1, 0, {0}};
    // The last packet goes round the end, and overwrites a part of the first.
    const size_t size = starts[5] - 20;
    uint8_t flash[sizeof stream], scratch[PACKET_BYTES + 71];
    const uint8_t padding[] = {0xff, 0xff, 0};
    bw_ring ring;
    bw_report report;
    for (size_t at = 0; at < starts[5]; at++) flash[at % size] = stream[at];
    OK(bw_ring_find(&ring, flash, size, scratch, sizeof scratch));
    EXPECT(ring.bytes[0] == flash + starts[1] && ring.bytes[1] == flash && ring.size[1] == 20);
    OK(bw_reader_init(&reader, &options, reader_memory, sizeof reader_memory));
    OK(bw_reader_set_zero_padding(&reader, 1));
    EXPECT(read_placed(padding, sizeof padding, 0) == 0);
    EXPECT(read_placed(ring.bytes[1], ring.size[1], read_placed(ring.bytes[0], ring.size[0], 0)) == 1234);
    OK(bw_reader_report(&reader, NULL, &report));
    EXPECT(report.padding_bytes == 3 && report.before_joining == 1 && report.bytes_skipped == 0);
}

static void a_packet_gives_each_rows_time_unwrapped(void) {
    static uint8_t room[4 * sizeof memory];
    const uint64_t start = (UINT64_C(1) << 33) + 5;
    const uint8_t row[ROW_BYTES] = {0};
    uint8_t bytes[2 * PACKET_BYTES];
    uint64_t times[ROWS];
    size_t queued;
    bw_packet packet;
    bw_placement placement;
    OK(bw_packet_parse(&packet, stream, starts[1], NULL));
    EXPECT(bw_packet_row_time_us(&packet, times, ROWS) == BW_ERROR_ARGUMENT);
    OK(bw_collector_init(&collector, &schema, &OPTIONS, room, sizeof room));
    OK(bw_collector_set_sampling(&collector, BW_IRREGULAR, 1, 0));
    for (uint64_t at = 0; at < ROWS; at++)
        OK(bw_collector_push_rows_at(&collector, row, sizeof row, start + at * at, &queued));
    OK(bw_packet_parse(&packet, bytes, drain(start + 100, bytes), NULL));
    OK(bw_packet_placement(&packet, &placement));
    EXPECT(placement.has_row_times && placement.clock_us == start + 100 && packet.time_us == 105);
    EXPECT(bw_packet_row_time_us(&packet, times, ROWS - 1) == BW_ERROR_TOO_SMALL);
    OK(bw_packet_row_time_us(&packet, times, ROWS));
    for (uint64_t at = 0; at < ROWS; at++) EXPECT(times[at] == start + at * at);
}

static void a_reader_salvages_a_damaged_stream_or_says_where_it_stopped(void) {
    stream[starts[3] + 45] ^= 1;
    for (uint8_t salvage = 0; salvage < 2; salvage++) {
        bw_reader_options options = {PACKET_BYTES, SCHEMA_BYTES, 1, salvage, {0}};
        bw_packet packet;
        bw_status status = BW_NO_PACKET;
        unsigned seen = 0;
        OK(bw_reader_init(&reader, &options, reader_memory, sizeof reader_memory));
        // It joins at the second packet, which has no schema.
        for (size_t at = starts[1]; at <= starts[5] && status == BW_NO_PACKET; at++) {
            const uint8_t *bytes = stream + at;
            size_t size = at < starts[5];
            if (size == 0) OK(bw_reader_end_input(&reader));
            while ((status = bw_reader_read(&reader, &bytes, &size, &packet)) == BW_OK) {
                expect_rows(&packet, (uint32_t)packet.sequence * ROWS, ROWS);
                seen = seen * 10 + (unsigned)packet.sequence;
            }
            EXPECT(size == 0 && bytes == stream + at + (at < starts[5]));
        }
        uint64_t offset;
        uint32_t source = 5;
        bw_report total, own;
        OK(bw_reader_offset(&reader, &offset));
        OK(bw_reader_report(&reader, NULL, &total));
        OK(bw_reader_report(&reader, &source, &own));
        EXPECT(memcmp(&total, &own, sizeof own) == 0 && own.before_schema == 1);
        if (salvage) {
            EXPECT(seen == 124 && own.rows == 30 && own.damaged == 1 && own.missing == 1);
        } else {
            EXPECT(seen == 12 && status == BW_ERROR_DAMAGED && offset == starts[3] - starts[1]);
        }
    }
}

static void a_meaning_is_added_to_a_schema_as_the_format_says(void) {
    static const char *const NAMES[] = {"a", "b", "c", "d", "e", "f"};
    static const bw_label LABELS[] = {{-1, "no"}};
    static const uint8_t TIME[] = {4, 1, 's', 6, 8, 0, 0, 0, 0, 0, 0, 0xe0, 0x3f, 16, 3, 'a', 'r', 'm'};
    static const uint8_t GRID_END[] = {10, 1, 'e', 10, 1, 'f', 14, 3, 1, 'n', 'o'};
    bw_meaning meanings[] = {
        {"s", 0.5, 0, 0, NULL, 0, NULL, 0, {0}},
        {NULL, 0, 0, 0, NAMES, 5, LABELS, 1, {0}},
    };
    uint8_t plain[SCHEMA_BYTES], bytes[SCHEMA_BYTES + 128];
    bw_schema named;
    OK(bw_schema_init(&named, FIELDS, 2, plain, sizeof plain));
    EXPECT(bw_schema_set_meanings(&named, meanings, 2, "arm", bytes, sizeof bytes) == BW_ERROR_SCHEMA);
    meanings[1].channel_count = 6;
    EXPECT(bw_schema_set_meanings(&named, meanings, 2, "arm", bytes, 40) == BW_ERROR_TOO_SMALL);
    EXPECT(bw_schema_set_meanings(&named, meanings, 2, "arm", plain, sizeof plain) == BW_ERROR_ARGUMENT);
    EXPECT(bw_schema_set_meanings(&named, NULL, 2, "arm", bytes, sizeof bytes) == BW_ERROR_NULL);
    OK(bw_schema_set_meanings(&named, meanings, 2, "arm", bytes, sizeof bytes));
    memset(plain, 0, sizeof plain);

    // The schema is the first item of the first packet, after the header, its tag and its length.
    static uint8_t roomy[BW_COLLECTOR_BYTES(PACKET_BYTES + 128, ROW_BYTES, ROWS)];
    uint8_t packet[PACKET_BYTES + 128];
    OK(bw_collector_init(&collector, &named, &OPTIONS, roomy, sizeof roomy));
    OK(push(0));
    OK(bw_collector_flush(&collector));
    EXPECT(drain(0, packet) > 0 && packet[40] == 2);
    const uint8_t *first = packet + 42, *first_end = first + 1 + first[0], *end = first + packet[41];
    EXPECT(memcmp(first_end - sizeof TIME, TIME, sizeof TIME) == 0);
    EXPECT(memcmp(end - sizeof GRID_END, GRID_END, sizeof GRID_END) == 0);
}

static void a_windowed_sum_keeps_the_last_values_and_leaves_out_nan(void) {
    const double values[] = {1e300, 1, NAN, 0.5};
    double slots[3], value;
    bw_sum sum;
    OK(bw_sum_init(&sum, slots, 3));
    for (int at = 0; at < 4; at++) OK(bw_sum_push(&sum, values[at]));
    EXPECT(bw_sum_reduce(&sum, NULL) == BW_ERROR_NULL);
    EXPECT(bw_sum_peek(&sum, &value) == BW_OK && value == 1.5);
    EXPECT(bw_sum_reduce(&sum, &value) == BW_OK && value == 1.5);
    EXPECT(bw_sum_peek(&sum, &value) == BW_OK && value == 0);
    EXPECT(bw_sum_init(&sum, slots, 0) == BW_ERROR_ARGUMENT);
    EXPECT(bw_sum_init(&sum, slots, SIZE_MAX / 4) == BW_ERROR_ARGUMENT);
}

static void pieces_are_carved_on_their_boundaries(void) {
    uint8_t bytes[200], *rest = bytes + 1;
    size_t left = sizeof bytes - 1;
    void *first, *second;
    OK(bw_carve(&rest, &left, 10, 64, &first));
    OK(bw_carve(&rest, &left, 10, 64, &second));
    EXPECT((uintptr_t)first % 64 == 0 && (uint8_t *)second == (uint8_t *)first + 64);
    EXPECT(bw_carve(&rest, &left, 200, 1, &first) == BW_ERROR_TOO_SMALL);
    EXPECT(bw_carve(&rest, &left, 1, 3, &first) == BW_ERROR_ARGUMENT);
    EXPECT(bw_carve(&rest, &left, 1, 1, NULL) == BW_ERROR_NULL);
    EXPECT(rest == (uint8_t *)second + 10 && rest + left == bytes + sizeof bytes);
    OK(bw_carve(&rest, &left, 0, 1 << 30, &first));
}

static void the_size_macros_are_enough_at_their_worst(void) {
    enum { NAME = 20000, LARGE = BW_SCHEMA_BYTES(1, NAME) };
    static char name[NAME + 1];
    static uint8_t large[LARGE], room[BW_READER_BYTES(1, 100, 0)];
    static uint8_t queue[BW_COLLECTOR_BYTES(BW_PACKET_BYTES(LARGE, 1, 1, 1), 1, 1)];
    const bw_field widest = {name, BW_U8, 7, {SIZE_MAX, SIZE_MAX, 0, 1, 1, 1, 1}, BW_DAYS, {0}};
    const bw_field longest = {name, BW_U8, 0, {0}, BW_NOT_TIME, {0}};
    const bw_collector_options one_row = {1, 0, 0, 0, 0, 0, {0}};
    const bw_reader_options many = {1, 0, 100, 0, {0}};
    bw_schema big;
    memset(name, 'n', NAME);
    OK(bw_schema_init(&big, &widest, 1, large, sizeof large));
    OK(bw_schema_init(&big, &longest, 1, large, sizeof large));
    OK(bw_collector_init(&collector, &big, &one_row, queue, sizeof queue));
    OK(bw_reader_init(&reader, &many, room, sizeof room));
    EXPECT(bw_reader_init(&reader, &many, room, sizeof room / 2) == BW_ERROR_TOO_SMALL);
}

static void bad_fields_sizes_and_objects_are_errors(void) {
    const bw_field bad[] = {
        {"\xff", BW_U8, 0, {0}, 0, {0}}, {"x", 0, 0, {0}, 0, {0}}, {"x", 14, 0, {0}, 0, {0}},
        {"x", BW_F32, 0, {0}, BW_SECONDS, {0}}, {"x", BW_U8, 0, {0}, 8, {0}},
    };
    const bw_field twice[] = {FIELDS[0], FIELDS[0]}, deep = {"x", BW_U8, 8, {0}, 0, {0}};
    uint8_t buffer[SCHEMA_BYTES];
    bw_schema other;
    for (int at = 0; at < 5; at++)
        EXPECT(bw_schema_init(&other, &bad[at], 1, buffer, sizeof buffer) == BW_ERROR_SCHEMA);
    EXPECT(bw_schema_init(&other, twice, 2, buffer, sizeof buffer) == BW_ERROR_SCHEMA);
    EXPECT(bw_schema_init(&other, FIELDS, 0, buffer, sizeof buffer) == BW_ERROR_SCHEMA);
    EXPECT(bw_schema_init(&other, &deep, 1, buffer, sizeof buffer) == BW_ERROR_LIMIT);
    EXPECT(bw_schema_init(&other, FIELDS, 2, buffer, 10) == BW_ERROR_TOO_SMALL);

    EXPECT(bw_collector_init(&collector, &other, &OPTIONS, memory, 999) == BW_ERROR_NOT_SET_UP);
    EXPECT(bw_collector_init(&collector, &schema, &OPTIONS, memory, 99) == BW_ERROR_TOO_SMALL);
    EXPECT(push(0) == BW_ERROR_NOT_SET_UP);
    OK(bw_collector_init(&collector, &schema, &OPTIONS, memory, sizeof memory));
    EXPECT(bw_collector_push(&collector, buffer, ROW_BYTES - 1) == BW_ERROR_ARGUMENT);
    bw_collector moved = collector;
    EXPECT(bw_collector_flush(&moved) == BW_ERROR_NOT_SET_UP);
}

static void a_struct_that_was_not_cleared_is_refused(void) {
    bw_field field = FIELDS[0];
    bw_collector_options sending = OPTIONS;
    bw_reader_options reading = {PACKET_BYTES, SCHEMA_BYTES, 1, 0, {0}};
    uint8_t buffer[SCHEMA_BYTES];
    bw_schema other;
    for (uint32_t stray = 0; stray < 2; stray++) {
        const bw_status expected = stray ? BW_ERROR_ARGUMENT : BW_OK;
        field.reserved[0] = sending.reserved[3] = reading.reserved[1] = stray;
        EXPECT(bw_schema_init(&other, &field, 1, buffer, sizeof buffer) == expected);
        EXPECT(bw_collector_init(&collector, &schema, &sending, memory, sizeof memory) == expected);
        EXPECT(bw_reader_init(&reader, &reading, reader_memory, sizeof reader_memory) == expected);
    }
    OK(bw_collector_init(&collector, &schema, &OPTIONS, memory, sizeof memory));
}

static void a_null_pointer_is_an_error(void) {
    const bw_field nameless = {NULL, BW_U8, 0, {0}, 0, {0}};
    const bw_reader_options options = {PACKET_BYTES, SCHEMA_BYTES, 1, 0, {0}};
    const uint8_t *bytes = NULL;
    uint8_t buffer[SCHEMA_BYTES];
    size_t size = 1;
    bw_schema other;
    bw_packet packet, spare;
    bw_sum sum;
    OK(bw_packet_parse(&packet, stream, starts[1], NULL));
    OK(bw_reader_init(&reader, &options, reader_memory, sizeof reader_memory));
    const bw_status statuses[] = {
        bw_schema_init(NULL, FIELDS, 2, buffer, sizeof buffer),
        bw_schema_init(&other, NULL, 2, buffer, sizeof buffer),
        bw_schema_init(&other, &nameless, 1, buffer, sizeof buffer),
        bw_schema_init(&other, FIELDS, 2, NULL, sizeof buffer),
        bw_collector_init(NULL, &schema, &OPTIONS, memory, sizeof memory),
        bw_collector_push(NULL, buffer, ROW_BYTES),
        bw_collector_push(&collector, NULL, ROW_BYTES),
        bw_collector_poll(&collector, 0, NULL, NULL),
        bw_collector_consume(NULL, 0),
        bw_collector_flush(NULL),
        bw_collector_send_schema(NULL),
        bw_collector_dropped(&collector, NULL),
        bw_packet_parse(NULL, stream, starts[1], NULL),
        bw_packet_parse(&spare, NULL, 1, NULL),
        bw_packet_find(&packet, NULL, &size),
        bw_packet_field(&packet, 0, NULL, NULL, NULL),
        bw_packet_field_name(&packet, 0, NULL, 9),
        bw_packet_decode(&packet, 0, NULL, 999),
        bw_reader_init(NULL, &options, reader_memory, sizeof reader_memory),
        bw_reader_read(&reader, &bytes, &size, &spare),
        bw_reader_read(&reader, NULL, NULL, NULL),
        bw_reader_end_input(NULL),
        bw_reader_set_reorder_window(&reader, 1, NULL, 999),
        bw_reader_set_zero_padding(NULL, 1),
        bw_reader_stop_waiting(NULL),
        bw_ring_find(NULL, stream, starts[1], buffer, sizeof buffer),
        bw_packet_placement(&packet, NULL),
        bw_packet_row_time_us(&packet, NULL, ROWS),
        bw_reader_offset(&reader, NULL),
        bw_reader_report(&reader, NULL, NULL),
        bw_sum_init(&sum, NULL, 1),
        bw_sum_push(NULL, 1),
        bw_sum_peek(NULL, NULL),
        bw_carve(NULL, NULL, 1, 1, NULL),
    };
    for (size_t at = 0; at < sizeof statuses / sizeof *statuses; at++)
        EXPECT(statuses[at] == BW_ERROR_NULL);
    EXPECT(bw_collector_init(&collector, NULL, &OPTIONS, memory, sizeof memory) == BW_ERROR_NULL);
    EXPECT(bw_collector_init(&collector, &schema, NULL, memory, sizeof memory) == BW_ERROR_NULL);
    EXPECT(bw_collector_init(&collector, &schema, &OPTIONS, NULL, sizeof memory) == BW_ERROR_NULL);
}

static void every_status_has_a_text_of_its_own(void) {
    for (bw_status status = BW_ERROR_INCOMPLETE; status <= BW_NO_PACKET; status++)
        for (bw_status other = BW_ERROR_INCOMPLETE - 1; other < status; other++)
            EXPECT(strcmp(bw_status_text(status), bw_status_text(other)) != 0);
}

int main(void) {
    a_collector_sends_full_late_and_flushed_packets_and_counts_drops();
    a_collector_with_no_filter_sends_its_fields_as_they_are();
    a_packet_describes_its_fields();
    a_reader_places_late_packets_and_its_window_puts_them_back();
    a_ring_is_read_from_its_oldest_packet_and_padding_is_no_damage();
    a_packet_gives_each_rows_time_unwrapped();
    a_reader_salvages_a_damaged_stream_or_says_where_it_stopped();
    a_meaning_is_added_to_a_schema_as_the_format_says();
    a_windowed_sum_keeps_the_last_values_and_leaves_out_nan();
    pieces_are_carved_on_their_boundaries();
    the_size_macros_are_enough_at_their_worst();
    bad_fields_sizes_and_objects_are_errors();
    a_struct_that_was_not_cleared_is_refused();
    a_null_pointer_is_an_error();
    every_status_has_a_text_of_its_own();
    puts("the C API passes");
    return 0;
}
