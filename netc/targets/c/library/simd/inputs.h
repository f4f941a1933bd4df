/* Checks the values of an input. */

#ifndef ISA
#include "../net.c"
#else

LEAF int SIMD(has_nan)(const float *x, Int count) {
    ivec found = {0};
    Int i = 0;
    for (; i + LANES <= count; i += LANES) found |= (ivec)(load(x + i) != load(x + i));
    int any = 0;
    for (; i < count; i++) any |= x[i] != x[i];
    for (int lane = 0; lane < LANES; lane++) any |= found[lane];
    return any;
}

#endif
