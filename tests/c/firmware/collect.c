// Samples from a timer interrupt, and packets out of the UART. Copy this to start your own.
#include <stdlib.h>

#include "batchwire.h"
#include "board.h"

enum { PERIOD_US = 1000, SAMPLES = 3000, PACKET_ROWS = 128, QUEUE_ROWS = 300 };

// One row: its struct, and its schema.
#define SAMPLE_FIELDS(FIELD, WITH)                         \
    FIELD(uint32_t, time) WITH(time_unit, BW_MICROSECONDS) \
    FIELD(int16_t, imu, 6)                                 \
    FIELD(float, temperature)
BW_ROW(sample, SAMPLE_FIELDS);

static uint8_t memory[BW_ROW_COLLECTOR_BYTES(sample, PACKET_ROWS, QUEUE_ROWS)];
static bw_collector collector;
static volatile uint32_t ticks;

// A stand-in for a sensor, with the same values as the Rust firmware's.
static sample read_sensor(uint32_t number) {
    sample row = {.time = number * PERIOD_US, .temperature = 20.0f + (number / 64) * 0.125f};
    for (uint32_t axis = 0; axis < 6; axis++) {
        int phase = number * (axis + 1) % 1024;
        row.imu[axis] = abs(phase - 512) * 3 - 700 + ((number + 977 * axis) * 2654435761u >> 29);
    }
    return row;
}

void on_timer(void) {
    if (ticks < SAMPLES) {
        sample row = read_sensor(ticks);
        // A row that does not fit is counted, and the desktop is told.
        bw_collector_push(&collector, &row, sizeof row);
    }
    ticks++;
}

static void check(bw_status status) {
    if (status != BW_OK) {
        board_log(bw_status_text(status));
        abort();
    }
}

// Sends until nothing more is due.
static void drain(void) {
    for (;;) {
        const uint8_t *bytes;
        size_t size;
        check(bw_collector_poll(&collector, (uint64_t)ticks * PERIOD_US, &bytes, &size));
        if (size == 0) return;
        check(bw_collector_consume(&collector, board_write(bytes, size)));
    }
}

int main(void) {
    static const uint8_t MESSAGE[] = "Booting.\r\n";
    board_write(MESSAGE, sizeof MESSAGE - 1);

    bw_schema schema;
    bw_collector_options options = {
        .packet_rows = PACKET_ROWS, .source = 1, .boot = board_boot_id(), .deadline_ms = 250};
    check(sample_schema(&schema));
    check(bw_collector_init(&collector, &schema, &options, memory, sizeof memory));
    board_start_timer(PERIOD_US);

    while (ticks < SAMPLES) {
        // Half a second in which the link is down, to show rows being dropped and counted.
        if (ticks < 1000 || ticks >= 1500) drain();
        board_sleep();
    }
    check(bw_collector_flush(&collector));
    drain();
    return 0;
}
