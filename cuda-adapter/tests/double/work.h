// What the double makes of a launch.
#pragma once

#include "memory.h"

// A launch with its arguments copied: what it touches, and what each thread does.
struct Work {
    std::vector<Access> accesses;
    std::function<void()> run;
};
using Kernel = std::function<Work(void** arguments, unsigned blocks)>;

template <typename T> T argument(void** arguments, int index) { return *(T*)arguments[index]; }
