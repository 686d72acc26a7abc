/* AVX2 with VNNI's products. */
#include "host_isa.h"

#ifdef NPUC_AVX_VNNI
#include <cpuid.h>

#define SYMBOL npuc_avx_vnni
#define NAME "avx-vnni"
#define TARGET __attribute__((target("avx2,avxvnni")))
#define QUAD_TYPE NPUC_UINT8
#include "host_avx2.h"

static int is_present(void)
{
    unsigned features = 0, others[3];
    __get_cpuid_count(7, 1, &features, &others[0], &others[1], &others[2]);
    return __builtin_cpu_supports("avx2") && (features >> 4 & 1);
}

/* With the intrinsics, GCC copies each sum to another register and back at every step. */
VECTOR ints add_quads(ints sums, ints x, ints weights)
{
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(x), "x"(weights));
    return sums;
}

VECTOR ints add_pairs(ints sums, ints x, ints weights)
{
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(x), "x"(weights));
    return sums;
}

#include "host_microkernels.h"
#endif
