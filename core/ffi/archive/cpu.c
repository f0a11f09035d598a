// Compiles only if the library that -DFOR_... names suits the compiler's flags.
#if defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M' && !defined(__ARM_BIG_ENDIAN)
#if !defined(__ARM_PCS_VFP)
#define SUITS FOR_cortex_m0
#elif __ARM_ARCH >= 8
#define SUITS FOR_cortex_m33
#else
#define SUITS FOR_cortex_m4f
#endif
#elif __riscv_xlen == 32 && __riscv_mul && __riscv_atomic && __riscv_compressed
#if __riscv_float_abi_soft && !__riscv_abi_rve
#define SUITS FOR_rv32imac
#endif
#endif

#if !SUITS
#error "this library does not suit these flags"
#endif
typedef int suits;
