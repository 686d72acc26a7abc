/* What AVX2 and AVX-VNNI share: all but the products. */
#include <immintrin.h>

#define LANES 8
#define ROWS 4
#include "host_vectors.h"

VECTOR ints load_codes(const uint8_t *from, unsigned type)
{
    if (type == NPUC_INT16) return (ints)_mm256_cvtepi16_epi32(_mm_loadu_si128((const void *)from));
    return (ints)(type == NPUC_INT8 ? _mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)from))
                                    : _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from)));
}

VECTOR void store_codes(uint8_t *to, unsigned type, ints codes, uint32_t count)
{
    size_t size = type == NPUC_INT16 ? 2 * count : count;
    __m128i packed = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)codes),
                                     _mm256_extracti128_si256((__m256i)codes, 1));
    if (type != NPUC_INT16) packed = _mm_shuffle_epi8(packed, _mm_set1_epi64x(0x0e0c0a0806040200));
    if (size == sizeof packed)
        memcpy(to, &packed, sizeof packed);
    else
        store_part(to, &packed, size);
}

VECTOR ints high_product(ints x, ints fraction)
{
    const __m256i half = _mm256_set1_epi64x(1 << 30), a = (__m256i)x, b = (__m256i)fraction;
    __m256i even = _mm256_add_epi64(_mm256_mul_epi32(a, b), half);
    __m256i odd = _mm256_add_epi64(
        _mm256_mul_epi32(_mm256_srli_epi64(a, 32), _mm256_srli_epi64(b, 32)), half);
    return (ints)_mm256_blend_epi32(_mm256_srli_epi64(even, 31), _mm256_add_epi64(odd, odd), 0xaa);
}

VECTOR ints least(ints a, ints b) { return (ints)_mm256_min_epi32((__m256i)a, (__m256i)b); }

VECTOR ints greatest(ints a, ints b) { return (ints)_mm256_max_epi32((__m256i)a, (__m256i)b); }

VECTOR ints round_to_even(floats x) { return (ints)_mm256_cvtps_epi32((__m256)x); }
