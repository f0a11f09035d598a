// A UART, a timer interrupt and a boot id. On a real board, its HAL gives these.
#ifndef BOARD_H
#define BOARD_H

#include <stddef.h>
#include <stdint.h>

// Takes as many bytes as a FIFO would, and gives their number.
size_t board_write(const uint8_t *bytes, size_t size);
// Calls `on_timer` from an interrupt, every `micros`.
void board_start_timer(uint32_t micros);
void on_timer(void);
// Waits for an interrupt.
void board_sleep(void);
// A number that differs from boot to boot.
uint32_t board_boot_id(void);
// Prints on the host.
void board_log(const char *text);

#endif
