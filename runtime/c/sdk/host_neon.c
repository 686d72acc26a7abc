/* NEON, as every 64-bit Arm CPU has it. */
#include "host_isa.h"

#ifdef NPUC_NEON
#define SYMBOL npuc_neon
#define NAME "neon"
#define TARGET
#include "host_neon.h"

static int is_present(void) { return 1; }

#include "host_microkernels.h"
#endif
