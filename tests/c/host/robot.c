// Several collectors on one link, with rows from `BW_ROW`. This is both C99 and C++11.
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "batchwire.h"

#define EXPECT(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define OK(call) EXPECT((call) == BW_OK)

#define READING_FIELDS(FIELD, WITH)                        \
    FIELD(uint64_t, clock) WITH(time_unit, BW_NANOSECONDS) \
    FIELD(float, volts)                                    \
    FIELD(bool, flags, 2)                                  \
    FIELD(int16_t, level)
BW_ROW(reading, READING_FIELDS);

#define SHOT_FIELDS(FIELD, WITH) FIELD(uint8_t, frame, 240, 320, 1)
BW_ROW(shot, SHOT_FIELDS);

enum { PACKET_ROWS = 64, QUEUE_ROWS = 100, BLOCK_ROWS = 25, CAP = 244 };

static uint8_t reading_memory[BW_ROW_COLLECTOR_BYTES(reading, PACKET_ROWS, QUEUE_ROWS) +
                              BW_SAMPLING_BYTES(PACKET_ROWS, QUEUE_ROWS, BLOCK_ROWS)];
static uint8_t shot_memory[BW_ROW_COLLECTOR_BYTES(shot, 1, 1)];
static bw_schema readings, shots;
static bw_collector meter, camera;
static shot picture, decoded;

static void start(bw_collector *collector, uint16_t source) {
    const bw_collector_options options = {PACKET_ROWS, source, 7, 0, 0, 0, {0}};
    OK(bw_collector_init(collector, &readings, &options, reading_memory, sizeof reading_memory));
}

static reading read_meter(uint32_t index) {
    const uint32_t noise = index * 2654435761u >> 28;
    const reading row = {index * 1000000ull + noise, (1000 + noise) * 0.00125f, {true, false}, (int16_t)(noise * noise)};
    return row;
}

// Pushes a block from row `first`, at a row a millisecond.
static bw_status push_block(uint32_t first, size_t *queued) {
    reading block[BLOCK_ROWS];
    for (uint32_t row = 0; row < BLOCK_ROWS; row++) block[row] = read_meter(first + row);
    return bw_collector_push_rows_at(&meter, block, sizeof block, (first + BLOCK_ROWS) * 1000ull, queued);
}

// Checks each row's value and time against its index, and returns their number.
static size_t check_readings(const bw_packet *packet) {
    bw_placement placement;
    uint64_t times[PACKET_ROWS], clocks[PACKET_ROWS];
    float volts[PACKET_ROWS];
    OK(bw_packet_placement(packet, &placement));
    if (packet->rows > 0) OK(bw_packet_row_time_us(packet, times, PACKET_ROWS));
    OK(bw_packet_decode(packet, 0, clocks, sizeof clocks));
    OK(bw_packet_decode(packet, 1, volts, sizeof volts));
    for (size_t row = 0; row < packet->rows; row++) {
        const uint32_t index = (uint32_t)(placement.first_index + row);
        EXPECT(clocks[row] == read_meter(index).clock && volts[row] == read_meter(index).volts);
        EXPECT(times[row] == (index + 1) * 1000ull);
    }
    return packet->rows;
}

static void a_declared_row_has_the_schema_of_its_fields(void) {
    const bw_field fields[] = {
        {"clock", BW_U64, 0, {0}, BW_NANOSECONDS, {0}},
        {"volts", BW_F32, 0, {0}, 0, {0}},
        {"flags", BW_BOOL, 1, {2}, 0, {0}},
        {"level", BW_I16, 0, {0}, 0, {0}},
    };
    uint8_t buffer[reading_SCHEMA_BYTES];
    const reading row = read_meter(0);
    const uint8_t *bytes;
    size_t size;
    bw_schema by_hand;
    bw_packet packet;
    OK(reading_schema(&readings));
    OK(shot_schema(&shots));
    OK(bw_schema_init(&by_hand, fields, reading_FIELD_COUNT, buffer, sizeof buffer));
    start(&meter, 1);
    // The second packet names its schema by a hash, and does not carry it.
    for (int packets = 0; packets < 2; packets++) {
        OK(bw_collector_push(&meter, &row, sizeof row));
        OK(bw_collector_flush(&meter));
        OK(bw_collector_poll(&meter, 0, &bytes, &size));
        OK(bw_collector_consume(&meter, size));
    }
    EXPECT(bw_packet_parse(&packet, bytes, size, &shots) == BW_ERROR_NO_SCHEMA);
    OK(bw_packet_parse(&packet, bytes, size, &by_hand));
}

static void a_link_carries_datagrams_of_timed_blocks_beside_a_camera(void) {
    const bw_collector_options one_frame = {1, 2, 7, 0, 0, 0, {0}};
    bw_collector *const both[] = {&meter, &camera};
    bw_link link;
    start(&meter, 1);
    OK(bw_collector_set_max_packet_bytes(&meter, CAP));
    OK(bw_collector_set_sampling(&meter, 1000, BLOCK_ROWS, BW_DEFAULT_TOLERANCE));
    OK(bw_collector_set_numeric_filter(&meter));
    EXPECT(bw_collector_init(&camera, &shots, &one_frame, shot_memory, sizeof shot_memory) == BW_ERROR_ARGUMENT);
    EXPECT(bw_link_init(&link, both, 2) == BW_ERROR_NOT_SET_UP);
    OK(bw_collector_init_camera(&camera, &shots, &one_frame, shot_memory, sizeof shot_memory));
    OK(bw_link_init(&link, both, 2));
    for (int y = 0; y < 240; y++)
        for (int x = 0; x < 320; x++) picture.frame[y][x][0] = (uint8_t)(x / 3 + y + x * y % 3);

    size_t pushed = 0, kept = 0, received = 0, frames = 0;
    for (int round = 0; round < 3; round++) {
        bw_status status;
        do {
            size_t queued;
            status = push_block((uint32_t)pushed, &queued);
            EXPECT(status == (queued == BLOCK_ROWS ? BW_OK : BW_ERROR_FULL));
            pushed += BLOCK_ROWS, kept += queued;
        } while (status == BW_OK);
        OK(bw_collector_push_rows(&camera, &picture, sizeof picture, NULL));
        OK(bw_link_flush(&link));
        for (;;) {
            const uint8_t *bytes;
            size_t size;
            bw_packet packet;
            OK(bw_link_poll(&link, pushed * 1000, &bytes, &size));
            EXPECT(bw_link_consume(&link, size + 1) == BW_ERROR_ARGUMENT);
            if (size == 0) break;
            OK(bw_packet_parse(&packet, bytes, size, size > CAP ? &shots : &readings));
            if (packet.source == 1) {
                received += check_readings(&packet);
            } else {
                OK(bw_packet_decode(&packet, 0, &decoded, sizeof decoded));
                EXPECT(memcmp(&decoded, &picture, sizeof picture) == 0 && size < sizeof picture / 2);
                frames++;
            }
            OK(bw_link_consume(&link, size));
        }
    }
    uint32_t dropped;
    OK(bw_collector_dropped(&meter, &dropped));
    EXPECT(frames == 3 && received == kept && kept >= 3 * QUEUE_ROWS && dropped == pushed - kept);
}

static void each_setter_changes_what_is_sent(void) {
    size_t sizes[3];
    for (int filter = 0; filter < 3; filter++) {
        reading rows[PACKET_ROWS];
        const uint8_t *bytes;
        start(&meter, 1);
        if (filter == 1) OK(bw_collector_set_clock_filter(&meter));
        if (filter == 2) OK(bw_collector_set_numeric_filter(&meter));
        OK(bw_collector_set_schema_period(&meter, 1500));
        for (uint32_t row = 0; row < PACKET_ROWS; row++) rows[row] = read_meter(row);
        for (uint64_t second = 0; second < 3; second++) {
            bw_packet packet;
            OK(bw_collector_push_rows(&meter, rows, sizeof rows, NULL));
            OK(bw_collector_poll(&meter, second * 1000000, &bytes, &sizes[filter]));
            EXPECT(bw_packet_parse(&packet, bytes, sizes[filter], NULL) == (second == 1 ? BW_ERROR_NO_SCHEMA : BW_OK));
            OK(bw_collector_consume(&meter, sizes[filter]));
        }
    }
    EXPECT(sizes[0] > sizes[1] && sizes[1] > sizes[2]);
}

static void settings_and_pushes_that_cannot_work_are_refused(void) {
    const reading row = read_meter(0);
    bw_collector *const twice[] = {&meter, &meter}, *const missing[] = {&meter, NULL};
    bw_link link;
    start(&meter, 1);
    EXPECT(bw_link_init(&link, twice, 2) == BW_ERROR_ARGUMENT);
    EXPECT(bw_link_init(&link, missing, 2) == BW_ERROR_NULL);
    EXPECT(bw_link_flush(&link) == BW_ERROR_NOT_SET_UP && bw_link_flush(NULL) == BW_ERROR_NULL);
    EXPECT(push_block(0, NULL) == BW_ERROR_ARGUMENT);
    EXPECT(bw_collector_push_rows(&meter, &row, sizeof row - 1, NULL) == BW_ERROR_ARGUMENT);
    EXPECT(bw_collector_push_rows(&meter, NULL, sizeof row, NULL) == BW_ERROR_NULL);

    EXPECT(bw_collector_set_max_packet_bytes(&meter, 90) == BW_ERROR_ARGUMENT);
    EXPECT(bw_collector_push(&meter, &row, sizeof row) == BW_ERROR_NOT_SET_UP);
    start(&meter, 1);
    OK(bw_collector_push(&meter, &row, sizeof row));
    EXPECT(bw_collector_set_max_packet_bytes(&meter, CAP) == BW_ERROR_ARGUMENT);
    start(&meter, 1);
    OK(bw_collector_set_sampling(&meter, BW_IRREGULAR, 1, 0));
    EXPECT(bw_collector_push(&meter, &row, sizeof row) == BW_ERROR_ARGUMENT);
}

static void a_name_must_be_utf8(void) {
    // The edges of RFC 3629's table, and their neighbours outside it.
    const char *good[] = {"", "\x7f", "\xc2\x80", "\xdf\xbf", "\xe0\xa0\x80", "\xed\x9f\xbf", "\xee\x80\x80",
                          "\xef\xbf\xbf", "\xf0\x90\x80\x80", "\xf4\x8f\xbf\xbf"};
    const char *bad[] = {"\x80", "\xc1\xbf", "\xc2", "\xc2\x7f", "\xe0\x9f\xbf", "\xed\xa0\x80", "\xed\xbf\xbf",
                         "\xf0\x8f\xbf\xbf", "\xf4\x90\x80\x80", "\xf8\x88\x80\x80\x80"};
    for (int at = 0; at < 20; at++) {
        const bw_field field = {at < 10 ? good[at] : bad[at - 10], BW_U8, 0, {0}, 0, {0}};
        uint8_t buffer[BW_SCHEMA_BYTES(1, 5)];
        bw_schema schema;
        EXPECT(bw_schema_init(&schema, &field, 1, buffer, sizeof buffer) == (at < 10 ? BW_OK : BW_ERROR_SCHEMA));
    }
}

int main(void) {
    a_declared_row_has_the_schema_of_its_fields();
    a_link_carries_datagrams_of_timed_blocks_beside_a_camera();
    each_setter_changes_what_is_sent();
    settings_and_pushes_that_cannot_work_are_refused();
    a_name_must_be_utf8();
    puts("the C collectors pass");
    return 0;
}
