// Stands in for the library, so that `benches/run sensors` can size the same firmware without it.
#include "batchwire.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

const char *bw_status_text(bw_status status) { return ""; }

bw_status bw_schema_init(bw_schema *schema, const bw_field *fields, size_t count, uint8_t *buffer,
                         size_t buffer_size) {
    return BW_OK;
}

bw_status bw_collector_init(bw_collector *collector, const bw_schema *schema,
                            const bw_collector_options *options, uint8_t *memory, size_t memory_size) {
    return BW_OK;
}

bw_status bw_collector_push(bw_collector *collector, const void *row, size_t row_size) { return BW_OK; }

bw_status bw_collector_poll(bw_collector *collector, uint64_t now_us, const uint8_t **bytes, size_t *size) {
    *size = 0;
    return BW_OK;
}

bw_status bw_collector_consume(bw_collector *collector, size_t size) { return BW_OK; }

bw_status bw_collector_flush(bw_collector *collector) { return BW_OK; }
