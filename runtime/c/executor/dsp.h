/* The innermost loops, with Arm's DSP instructions where a Cortex-M has them, and else in plain C.
 * SMLAD multiplies two pairs of 16-bit numbers, and adds both products to a sum. The loops are in
 * assembly because GCC, when it optimises for size, keeps their sums on the stack. */
#ifndef NPUC_DSP_H
#define NPUC_DSP_H

#include "weighted.h"

#if defined(__GNUC__) && defined(__thumb2__) && defined(__ARM_FEATURE_SIMD32) && \
    defined(__ARM_FEATURE_UNALIGNED)
#define NPUC_DSP
#endif

/* Puts each four terms in the order in which npuc_dot_bytes takes them. */
NPUC_INLINE void npuc_order_terms(int16_t *terms, uint32_t count)
{
#ifdef NPUC_DSP /* SXTB16 extends bytes 0 and 2 of a word, or bytes 1 and 3. */
    for (int16_t *end = terms + count / 4 * 4; terms != end; terms += 4) {
        int16_t second = terms[1];
        terms[1] = terms[2];
        terms[2] = second;
    }
#else
    (void)terms, (void)count;
#endif
}

/* Two patches times the same weights, of which there are a positive multiple of 4. The patches lie
 * NPUC_PATCH_TERMS apart, and on 4-byte boundaries. */
NPUC_INLINE void npuc_dot_bytes(const int16_t *terms, const int8_t *weights, const int8_t *end,
                                int32_t *first, int32_t *second)
{
#ifdef NPUC_DSP
    int32_t even, odd, a, b;
    __asm__(
        "1: ldr %[odd], [%[weights]], #4\n"
        "ldrd %[a], %[b], [%[terms], %[apart]]\n"
        "sxtb16 %[even], %[odd]\n"
        "sxtb16 %[odd], %[odd], ror #8\n"
        "smlad %[second], %[a], %[even], %[second]\n"
        "smlad %[second], %[b], %[odd], %[second]\n"
        "ldrd %[a], %[b], [%[terms]], #8\n"
        "smlad %[first], %[a], %[even], %[first]\n"
        "smlad %[first], %[b], %[odd], %[first]\n"
        "cmp %[weights], %[end]\n"
        "bne 1b"
        : [first] "+&r"(*first), [second] "+&r"(*second), [terms] "+&r"(terms),
          [weights] "+&r"(weights), [even] "=&r"(even), [odd] "=&r"(odd), [a] "=&r"(a), [b] "=&r"(b)
        : [end] "r"(end), [apart] "I"(2 * NPUC_PATCH_TERMS)
        : "cc", "memory");
#else
    for (; weights != end; weights++, terms++) {
        *first += terms[0] * *weights;
        *second += terms[NPUC_PATCH_TERMS] * *weights;
    }
#endif
}

/* Two windows, `apart` terms from each other, times a positive and even number of taps. */
NPUC_INLINE void npuc_dot_halves(const int16_t *terms, ptrdiff_t apart, const int16_t *taps,
                                 const int16_t *end, int32_t *first, int32_t *second)
{
#ifdef NPUC_DSP
    int32_t pair, a, b;
    __asm__("1: ldr %[pair], [%[taps]], #4\n"
            "ldr %[b], [%[terms], %[apart], lsl #1]\n"
            "ldr %[a], [%[terms]], #4\n"
            "smlad %[second], %[b], %[pair], %[second]\n"
            "smlad %[first], %[a], %[pair], %[first]\n"
            "cmp %[taps], %[end]\n"
            "bne 1b"
            : [first] "+&r"(*first), [second] "+&r"(*second), [terms] "+&r"(terms),
              [taps] "+&r"(taps), [pair] "=&r"(pair), [a] "=&r"(a), [b] "=&r"(b)
            : [end] "r"(end), [apart] "r"(apart)
            : "cc", "memory");
#else
    for (; taps != end; taps++, terms++) {
        *first += terms[0] * *taps;
        *second += terms[apart] * *taps;
    }
#endif
}

/* (a * b + 2^30) >> 31 */
NPUC_INLINE int32_t npuc_high_product(int32_t a, int32_t b)
{
#ifdef NPUC_DSP
    uint32_t low = 1 << 30, high = 0;
    __asm__("smlal %0, %1, %2, %3" : "+r"(low), "+r"(high) : "r"(a), "r"(b));
    return (int32_t)(high << 1 | low >> 31);
#else
    return (int32_t)(((int64_t)a * b + (1 << 30)) >> 31);
#endif
}

#endif
