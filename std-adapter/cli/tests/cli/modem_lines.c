// Preloaded into the CLI. A pseudo-terminal has no DTR line, so standard error tells of each change.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>

int ioctl(int descriptor, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    int *argument = va_arg(rest, int *);
    va_end(rest);
    if ((request == TIOCMBIS || request == TIOCMBIC) && *argument & TIOCM_DTR) {
        fputs(request == TIOCMBIS ? "DTR raised\n" : "DTR lowered\n", stderr);
    }
    int (*real)(int, unsigned long, ...) = dlsym(RTLD_NEXT, "ioctl");
    return real(descriptor, request, argument);
}
