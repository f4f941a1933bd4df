/* The AVX-512 intrinsics that netc uses, lane by lane, for a processor that lacks them. */

#pragma once
#include <immintrin.h>
#include <math.h>

#define EACH_LANE(value)                                \
    ({                                                  \
        __m512 lanes_;                                  \
        for (int l = 0; l < 16; l++) lanes_[l] = value; \
        lanes_;                                         \
    })

#undef _mm512_cmp_ps_mask
#define _mm512_set1_ps(x) EACH_LANE(x)
#define _mm512_fmadd_ps(a, b, c) EACH_LANE(fmaf(a[l], b[l], c[l]))
#define _mm512_max_ps(a, b) EACH_LANE(a[l] > b[l] ? a[l] : b[l])
#define _mm512_min_ps(a, b) EACH_LANE(a[l] < b[l] ? a[l] : b[l])
#define _mm512_sqrt_ps(x) EACH_LANE(sqrtf(x[l]))
#define _mm512_rsqrt14_ps(x) EACH_LANE((1 + 0x1p-14f) / sqrtf(x[l]))
#define _mm512_mask_mul_ps(rest, mask, a, b) EACH_LANE(mask >> l & 1 ? a[l] * b[l] : rest[l])
#define _mm512_mask_storeu_ps(y, mask, x) \
    for (int l = 0; l < 16; l++)          \
        if (mask >> l & 1) y[l] = x[l]
#define _mm512_cmp_ps_mask(a, b, test)                                       \
    ({                                                                       \
        int mask_ = 0;                                                       \
        for (int k = 0; k < 16; k++)                                         \
            mask_ |= (test == _CMP_LT_OQ ? a[k] < b[k] : a[k] != b[k]) << k; \
        mask_;                                                               \
    })
