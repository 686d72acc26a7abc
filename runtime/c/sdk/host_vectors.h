/* The vector types of one instruction set, whose file has defined LANES and TARGET.
 * The compiler gives them C's operators. That file adds the few operations that have none. */
#include <string.h>

#include "host_isa.h"

#define VECTOR NPUC_INLINE TARGET

typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t words __attribute__((vector_size(4 * LANES))); /* Their sums may wrap around. */
typedef float floats __attribute__((vector_size(4 * LANES)));

VECTOR ints load(const void *from)
{
    ints vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

VECTOR ints splat(int32_t value) { return value - (ints){0}; }

VECTOR ints plus(ints a, ints b) { return (ints)((words)a + (words)b); }

/* For a set that has no masked store. It takes fewer bytes than `from` has, up to 15. */
NPUC_INLINE void store_part(uint8_t *to, const void *from, size_t size)
{
    const uint8_t *bytes = from;
#define PIECE(piece) \
    if (size & (piece)) memcpy(to, bytes, piece), to += (piece), bytes += (piece);
    PIECE(8)
    PIECE(4)
    PIECE(2)
    PIECE(1)
#undef PIECE
}
