/* e^x in place, to the end of the last vector. */

#ifndef ISA
#include "../kernels/softmax.c"
#else

LEAF void SIMD(exponentials)(float *x, Int count) {
    for (Int i = 0; i < count; i += LANES) store(x + i, exponential(load(x + i)));
}

#endif
