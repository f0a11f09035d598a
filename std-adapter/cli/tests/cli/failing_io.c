// Preloaded into the CLI. Its FAIL_CALLth read, write, seek or sync of a file or of standard
// input or output fails with EIO, and standard error says so. Reads are counted apart from the
// rest, since another thread may make them, and FAIL_READS says which count is meant.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static int fails(const char *call, int descriptor) {
    static atomic_int calls;
    struct stat file;
    int counts = descriptor < 2 || (fstat(descriptor, &file) == 0 && S_ISREG(file.st_mode));
    if ((strcmp(call, "read") == 0) != (*getenv("FAIL_READS") == '1')) return 0;
    if (!counts || descriptor == 2 || ++calls != atoi(getenv("FAIL_CALL"))) return 0;
    fprintf(stderr, "failing %s\n", call);
    errno = EIO;
    return 1;
}

#define WRAP(type, call, parameters, ...)                                      \
    type call parameters {                                                     \
        type(*real) parameters = dlsym(RTLD_NEXT, #call);                      \
        return fails(#call, descriptor) ? -1 : real(__VA_ARGS__);              \
    }

WRAP(ssize_t, read, (int descriptor, void *bytes, size_t len), descriptor, bytes, len)
WRAP(ssize_t, write, (int descriptor, const void *bytes, size_t len), descriptor, bytes, len)
WRAP(ssize_t, writev, (int descriptor, const struct iovec *parts, int len), descriptor, parts, len)
WRAP(off64_t, lseek64, (int descriptor, off64_t offset, int from), descriptor, offset, from)
WRAP(int, fsync, (int descriptor), descriptor)
WRAP(int, fdatasync, (int descriptor), descriptor)
