#include "isa.h"

#if NETC_AVX2

/* Asks the processor itself: some toolchains never set up what __builtin_cpu_supports reads. */
static Isa best_x86_isa(void) {
    enum { YMM_STATE = 0x06, ZMM_STATE = 0xe6 }; /* the registers that the system must save */
    const unsigned basics = bit_FMA | bit_OSXSAVE | bit_AVX, avx2 = bit_AVX2 | bit_BMI;
    const unsigned avx512 = bit_AVX512F | bit_AVX512BW;
    unsigned a, b, c, d, saved;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & basics) != basics) return NO_ISA;
    __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || (b & avx2) != avx2) return NO_ISA;
    if (NETC_AVX512 && (b & avx512) == avx512 && (saved & ZMM_STATE) == ZMM_STATE) return AVX512;
    return (saved & YMM_STATE) == YMM_STATE ? AVX2 : NO_ISA;
}
#endif

#if NETC_NEON && !defined __ARM_NEON
#include <sys/auxv.h>
static int has_neon(void) { return getauxval(AT_HWCAP) >> 12 & 1; }
#else
static int has_neon(void) { return NETC_NEON; }
#endif

API Isa best_isa(void) {
#if NETC_AVX2
    Isa isa = best_x86_isa();
    if (isa) return isa;
#endif
    return has_neon() ? NEON : NETC_WASM ? WASM : NETC_PORTABLE ? PORTABLE : NO_ISA;
}

API const char *isa_name(Isa isa) {
    static const char *const names[] = {
        [NO_ISA] = "",   [PORTABLE] = "portable", [WASM] = "wasm",
        [NEON] = "neon", [AVX2] = "avx2",         [AVX512] = "avx512",
    };
    return names[isa];
}
