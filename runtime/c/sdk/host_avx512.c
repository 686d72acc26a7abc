/* AVX-512 with VNNI. A CPU with an earlier AVX-512 uses AVX2. */
#include "host_isa.h"

#ifdef NPUC_X86
#include <immintrin.h>

#define SYMBOL npuc_avx512
#define NAME "avx512-vnni"
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")))
#define LANES 16
#define ROWS 8
#define QUAD_TYPE NPUC_UINT8
#include "host_vectors.h"

static int is_present(void)
{
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
}

VECTOR ints load_codes(const uint8_t *from, unsigned type)
{
    if (type == NPUC_INT16)
        return (ints)_mm512_cvtepi16_epi32(_mm256_loadu_si256((const void *)from));
    return (ints)(type == NPUC_INT8 ? _mm512_cvtepi8_epi32(_mm_loadu_si128((const void *)from))
                                    : _mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from)));
}

VECTOR void store_codes(uint8_t *to, unsigned type, ints codes, uint32_t count)
{
    __mmask16 mask = (__mmask16)((1u << count) - 1);
    if (type == NPUC_INT16)
        _mm256_mask_storeu_epi16(to, mask, _mm512_cvtepi32_epi16((__m512i)codes));
    else
        _mm_mask_storeu_epi8(to, mask, _mm512_cvtepi32_epi8((__m512i)codes));
}

/* With the intrinsics, GCC copies each sum to another register and back at every step. */
VECTOR ints add_quads(ints sums, ints x, ints weights)
{
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(weights));
    return sums;
}

VECTOR ints add_pairs(ints sums, ints x, ints weights)
{
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(weights));
    return sums;
}

VECTOR ints high_product(ints x, ints fraction)
{
    const __m512i half = _mm512_set1_epi64(1 << 30), a = (__m512i)x, b = (__m512i)fraction;
    __m512i even = _mm512_add_epi64(_mm512_mul_epi32(a, b), half);
    __m512i odd = _mm512_add_epi64(
        _mm512_mul_epi32(_mm512_srli_epi64(a, 32), _mm512_srli_epi64(b, 32)), half);
    return (ints)_mm512_mask_blend_epi32(0xaaaa, _mm512_srli_epi64(even, 31),
                                         _mm512_add_epi64(odd, odd));
}

VECTOR ints least(ints a, ints b) { return (ints)_mm512_min_epi32((__m512i)a, (__m512i)b); }

VECTOR ints greatest(ints a, ints b) { return (ints)_mm512_max_epi32((__m512i)a, (__m512i)b); }

VECTOR ints round_to_even(floats x) { return (ints)_mm512_cvtps_epi32((__m512)x); }

#include "host_microkernels.h"
#endif
