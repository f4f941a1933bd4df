#include "bf16.h"

#include "../epilogue.h"

#if NETC_AVX512 && BUILDS_BF16_DOT
#define ISA avx512
#define SUMS floats
#define FORM bf16
#include "../simd/bf16.h"
#include "../simd/product.h"
#undef FORM
#undef SUMS
#undef ISA
#endif

API void use_bf16_dot(State *state) {
    (void)state;
#if NETC_AVX512 && BUILDS_BF16_DOT
    assert(state->isa == AVX512);
    state->multiply = multiply_bf16_avx512;
    state->convert_line = narrow_line_avx512;
    state->narrow = narrow_pixels_avx512;
#endif
}
