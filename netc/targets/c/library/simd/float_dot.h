/* The dot product of one float is a multiply-add. */

#ifndef ISA
#include "../kernels/product.c"
#else

enum { SIMD(EXISTS_float) = 1 };

INLINE int SIMD(MR_float)(int vectors) { return MR(vectors); }
INLINE vec SIMD(dot_float)(vec sums, vec x, vec w) { return mul_add(x, w, sums); }

#endif
