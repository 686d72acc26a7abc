/* AVX2. Its product of bytes saturates, so it multiplies 16-bit codes. */
#include "host_isa.h"

#ifdef NPUC_X86
#define SYMBOL npuc_avx2
#define NAME "avx2"
#define TARGET __attribute__((target("avx2")))
#include "host_avx2.h"

static int is_present(void) { return __builtin_cpu_supports("avx2"); }

VECTOR ints add_pairs(ints sums, ints x, ints weights)
{
    return plus(sums, (ints)_mm256_madd_epi16((__m256i)x, (__m256i)weights));
}

#include "host_microkernels.h"
#endif
