// What the double makes of a launch.
#pragma once

#include "memory.h"

// A launch with its arguments copied: what it touches, what each thread does, and what follows.
struct Work {
    std::vector<Access> accesses;
    std::function<void()> run, after = nullptr;
};
using Kernel = std::function<Work(void** arguments, unsigned blocks)>;

template <typename T> T argument(void** arguments, int index) { return *(T*)arguments[index]; }
