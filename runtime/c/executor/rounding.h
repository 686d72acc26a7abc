/* Rounding, bit for bit as in kernels/rounding.py. */
#ifndef NPUC_ROUNDING_H
#define NPUC_ROUNDING_H

#include <stdint.h>

/* Also when size is optimised, the innermost loops make no calls and have the registers to
 * themselves. */
#ifdef __GNUC__
#define NPUC_INLINE static inline __attribute__((always_inline))
#define NPUC_OUT_OF_LINE static __attribute__((noinline))
#else
#define NPUC_INLINE static inline
#define NPUC_OUT_OF_LINE static
#endif

/* These wrap around, where a signed operation would be undefined. */
#define NPUC_PLUS(a, b) ((int64_t)((uint64_t)(a) + (uint64_t)(b)))
#define NPUC_MINUS(a, b) ((int64_t)((uint64_t)(a) - (uint64_t)(b)))
#define NPUC_TIMES(a, b) ((int64_t)((uint64_t)(a) * (uint64_t)(b)))
#define NPUC_LEFT(a, distance) ((int64_t)((uint64_t)(a) << (distance)))

typedef enum { NPUC_TO_ZERO, NPUC_DOWN, NPUC_TIES_AWAY, NPUC_TIES_EVEN } npuc_direction;

/* fraction * 2^(exponent - 31) */
typedef struct {
    int32_t fraction, exponent;
} npuc_multiplier;

int64_t npuc_round(double value, npuc_direction direction); /* It saturates, and NaN gives 0. */
/* The same for `value` times the double or the float32 at `scale`, as that type computes it. */
int64_t npuc_round_product(int64_t value, const uint8_t *scale, int is_double,
                           npuc_direction direction);
int64_t npuc_bound(int64_t value, int64_t low, int64_t high);
int64_t npuc_halve(int64_t value, int times); /* Ties go away from zero. */
/* The product, divided by 2^bits with ties up. */
int64_t npuc_multiply(int64_t a, int64_t b, int bits);

/* TFLite's double rounding of the low 32 bits of `value`. */
NPUC_INLINE int32_t npuc_rescale32(uint32_t value, npuc_multiplier by)
{
    int32_t high;
    if (by.exponent > 0) value = by.exponent > 31 ? 0 : value << by.exponent;
    high = (int32_t)(((int64_t)(int32_t)value * by.fraction + (1 << 30)) >> 31);
    if (by.exponent >= 0) return high;
    if (by.exponent < -31) return 0;
    high = (int32_t)((uint32_t)high - (high < 0)) >> ~by.exponent;
    return (int32_t)((uint32_t)high + 1) >> 1;
}

int64_t npuc_rescale(int64_t value, npuc_multiplier by); /* The same, as a call. */

#endif
