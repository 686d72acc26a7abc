/* NEON with the dot product of Armv8.2. */
#include "host_isa.h"

#ifdef NPUC_NEON_DOT
#define SYMBOL npuc_neon_dot
#define NAME "neon-dot"
#define QUAD_TYPE NPUC_INT8

#ifdef __ARM_FEATURE_DOTPROD
#define TARGET
static int is_present(void) { return 1; }
#else
#include <sys/auxv.h>
#ifdef __clang__
#define TARGET __attribute__((target("dotprod")))
#else
#define TARGET __attribute__((target("arch=armv8.2-a+dotprod")))
#endif
static int is_present(void) { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
#endif

#include "host_neon.h"

VECTOR ints add_quads(ints sums, ints x, ints weights)
{
    return (ints)vdotq_s32((int32x4_t)sums, (int8x16_t)x, (int8x16_t)weights);
}

#include "host_microkernels.h"
#endif
