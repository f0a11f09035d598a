// Start-up and peripherals of QEMU's RISC-V `virt`. No C library is linked.
#include <stdlib.h>

#include "board.h"

#define REGISTER(type, address) (*(volatile type *)(address))
#define UART_DATA REGISTER(uint8_t, 0x10000000)
#define UART_STATUS REGISTER(uint8_t, 0x10000005)
#define TIMER_COMPARE REGISTER(uint32_t, 0x02004000)
#define TIMER_COMPARE_HIGH REGISTER(uint32_t, 0x02004004)
#define TIMER REGISTER(uint32_t, 0x0200bff8)
#define WALL_CLOCK REGISTER(uint32_t, 0x00101000)
#define FINISHER REGISTER(uint32_t, 0x00100000)
// The assembler takes these instructions for an extension, which `rv32imac` does not name.
#define CSR(instruction) ".option push\n.option arch, +zicsr\n" instruction "\n.option pop"

enum { TICKS_PER_MICRO = 10, EXIT_GOOD = 0x5555, EXIT_BAD = 0x13333 };
#define TIMER_CAUSE 0x80000007u

static uint32_t period;

size_t board_write(const uint8_t *bytes, size_t size) {
    size_t sent = 0;
    while (sent < size && sent < 16) {
        while (!(UART_STATUS & 0x20)) {}
        UART_DATA = bytes[sent++];
    }
    return sent;
}

__attribute__((interrupt, aligned(4))) static void on_trap(void) {
    uint32_t cause;
    __asm__ volatile(CSR("csrr %0, mcause") : "=r"(cause));
    if (cause != TIMER_CAUSE) abort();
    TIMER_COMPARE += period;
    on_timer();
}

// The low half of the timer serves for the first seven minutes.
void board_start_timer(uint32_t micros) {
    period = micros * TICKS_PER_MICRO;
    TIMER_COMPARE = TIMER + period;
    TIMER_COMPARE_HIGH = 0;
    __asm__ volatile(CSR("csrs mie, %0\ncsrsi mstatus, 8") : : "r"(0x80) : "memory");
}

void board_sleep(void) { __asm__ volatile("wfi"); }

uint32_t board_boot_id(void) { return WALL_CLOCK; }

// On the UART, where `batchwire record` shows it.
void board_log(const char *text) {
    while (*text) text += board_write((const uint8_t *)text, 1);
}

void abort(void) {
    for (;;) FINISHER = EXIT_BAD;
}

extern char data_start[], data_end[], data_source[], bss_start[], bss_end[];
int main(void);

__attribute__((used)) static void start(void) {
    __builtin_memcpy(data_start, data_source, (uintptr_t)data_end - (uintptr_t)data_start);
    __builtin_memset(bss_start, 0, (uintptr_t)bss_end - (uintptr_t)bss_start);
    __asm__ volatile(CSR("csrw mtvec, %0") : : "r"(on_trap));
    if (main() != 0) abort();
    for (;;) FINISHER = EXIT_GOOD;
}

__attribute__((section(".vectors"), naked)) void reset(void) {
    __asm__("la sp, stack_top\nj start");
}
