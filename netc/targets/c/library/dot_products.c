#include "dot_products.h"

#if NETC_AVX2
#include <stdatomic.h>

enum { WAS_ASKED = 1, AVX512_VNNI = 2, AVX_VNNI = 4, AVX512_BF16 = 8 };

/* Asks the processor once, since in a virtual machine each question takes many microseconds. */
static int x86_dot_products(void) {
    static atomic_int known;
    if (known) return known;
    unsigned last, a, b, c, d;
    __cpuid_count(7, 0, last, b, c, d);
    int found = WAS_ASKED | (c >> 11 & 1 ? AVX512_VNNI : 0);
    if (last >= 1) {
        __cpuid_count(7, 1, a, b, c, d);
        found |= (a >> 4 & 1 ? AVX_VNNI : 0) | (a >> 5 & 1 ? AVX512_BF16 : 0);
    }
    known = found;
    return found;
}
#elif BUILDS_SDOT && !defined __ARM_FEATURE_DOTPROD
#include <sys/auxv.h>
#endif

API int has_byte_dot(Isa isa) {
#if NETC_AVX2
    if (isa == AVX512) return NETC_DOT && (x86_dot_products() & AVX512_VNNI);
    return isa == AVX2 && BUILDS_AVX_VNNI && (x86_dot_products() & AVX_VNNI);
#elif BUILDS_SDOT && !defined __ARM_FEATURE_DOTPROD
    return isa == NEON && (getauxval(AT_HWCAP) >> 20 & 1); /* HWCAP_ASIMDDP */
#else
    return isa == NEON && BUILDS_SDOT;
#endif
}

API int has_bf16_dot(Isa isa) {
#if NETC_AVX2
    if (isa == AVX512) return BUILDS_BF16_DOT && (x86_dot_products() & AVX512_BF16);
#endif
    (void)isa;
    return 0;
}
