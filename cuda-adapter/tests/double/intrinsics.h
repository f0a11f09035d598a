// The intrinsics of numeric.cuh. A volatile result is rounded, and so cannot be fused with the next step.
#pragma once

template <typename To, typename From> inline To same_bits(From from) {
    To to;
    __builtin_memcpy(&to, &from, sizeof to);
    return to;
}

inline double rounded(double result) {
    volatile double stored = result;
    return stored;
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline unsigned __float_as_uint(float value) { return same_bits<unsigned>(value); }
inline long long __double_as_longlong(double value) { return same_bits<long long>(value); }
inline double __longlong_as_double(long long bits) { return same_bits<double>(bits); }
inline double __dadd_rn(double a, double b) { return rounded(a + b); }
inline double __dmul_rn(double a, double b) { return rounded(a * b); }
inline double __ddiv_rn(double a, double b) { return rounded(a / b); }
