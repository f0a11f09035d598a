// A test double of libcuda.so.1. It is stricter than the driver, and does its work as late as it may.
// It is only ever for tests: it says nothing about PTX, a device's memory ordering, or speed.

#include "control.h"
#include "contexts.h"
#include "streams.h"
#include "memory.h"
#include "fibers.h"
#include "modules.h"
