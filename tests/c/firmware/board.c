// Start-up and peripherals of QEMU's mps2-an386, mps2-an505 and microbit.
#include "board.h"

#include <string.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))

#ifdef MICROBIT
#define TICKS_PER_MICRO 16

static void start_board(void) {
    REGISTER(0x40002500) = 4; // enable the UART
    REGISTER(0x40002008) = 1; // start sending
}

static void send(uint8_t byte) {
    REGISTER(0x4000211c) = 0;
    REGISTER(0x4000251c) = byte;
    while (!REGISTER(0x4000211c)) {}
}
#else
#ifdef AN505
#define TICKS_PER_MICRO 20
#define UART 0x50200000
#else
#define TICKS_PER_MICRO 25
#define UART 0x40004000
#endif

static void start_board(void) {
    REGISTER(0xe000ed88) |= 0xf << 20; // enable the floating-point unit
    __asm__ volatile("dsb\n isb");
    REGISTER(UART + 0x10) = TICKS_PER_MICRO * 1000000 / 115200;
    REGISTER(UART + 0x08) = 1; // enable sending
}

static void send(uint8_t byte) {
    while (REGISTER(UART + 0x04) & 1) {}
    REGISTER(UART) = byte;
}
#endif

size_t board_write(const uint8_t *bytes, size_t size) {
    size_t sent = 0;
    while (sent < size && sent < 16) send(bytes[sent++]);
    return sent;
}

void board_start_timer(uint32_t micros) {
    REGISTER(0xe000e014) = micros * TICKS_PER_MICRO - 1;
    REGISTER(0xe000e018) = 0;
    REGISTER(0xe000e010) = 7; // the core's clock, the interrupt, and go
}

void board_sleep(void) { __asm__ volatile("wfi"); }

enum { WRITE_TEXT = 0x04, TIME = 0x11, EXIT = 0x18, EXIT_GOOD = 0x20026, EXIT_BAD = 0x20023 };

static uint32_t call_host(uint32_t operation, uintptr_t argument) {
    register uint32_t r0 __asm__("r0") = operation;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

uint32_t board_boot_id(void) { return call_host(TIME, 0); }

void board_log(const char *text) { call_host(WRITE_TEXT, (uintptr_t)text); }

void abort(void) {
    for (;;) call_host(EXIT, EXIT_BAD);
}

extern char stack_top[], data_start[], data_end[], data_source[], bss_start[], bss_end[];
int main(void);

void reset(void) {
    memcpy(data_start, data_source, (uintptr_t)data_end - (uintptr_t)data_start);
    memset(bss_start, 0, (uintptr_t)bss_end - (uintptr_t)bss_start);
    start_board();
    call_host(EXIT, main() == 0 ? EXIT_GOOD : EXIT_BAD);
}

__attribute__((section(".vectors"), used)) static const struct {
    char *stack;
    void (*handlers[15])(void);
} VECTORS = {stack_top, {reset, abort, abort, [14] = on_timer}};
