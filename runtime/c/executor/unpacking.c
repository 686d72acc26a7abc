/* Weights of 4 bits, which are stored two to a byte. */
#include "reals.h"

NPUC_INLINE uint8_t sign_extended(unsigned half) { return (uint8_t)((half ^ 8) - 8); }

NPUC_KERNEL(unpack_int4, 1, 1, ON_ANYTHING)
{
    const npuc_view *pairs = &op->in[0], *codes = &op->out[0];
    int last = pairs->rank - 1;
    uint32_t run;
    if (!npuc_expect(op, pairs->type == NPUC_UINT8 && codes->type == NPUC_INT8 && last >= 0 &&
                             codes->rank == pairs->rank))
        return;
    for (int axis = 0; axis <= last; axis++)
        npuc_expect(op, codes->shape[axis] == (uint64_t)pairs->shape[axis] << (axis == last));
    if (!npuc_ready(op)) return;
    /* A row's addresses rise evenly, unless it wraps around a ring. */
    run = pairs->ring_axis == last || codes->ring_axis == last ? 1 : pairs->shape[last];
    for (uint32_t first = 0, count = npuc_count(pairs); first < count; first += run) {
        const uint8_t *from = npuc_element(pairs, first);
        uint8_t *even = npuc_element(codes, 2 * first), *odd = npuc_element(codes, 2 * first + 1);
        const ptrdiff_t from_stride = pairs->strides[last], to_stride = 2 * codes->strides[last];
        for (ptrdiff_t n = 0; n < (ptrdiff_t)run; n++) {
            unsigned pair = from[n * from_stride];
            even[n * to_stride] = sign_extended(pair & 15);
            odd[n * to_stride] = sign_extended(pair >> 4);
        }
    }
}
