/* Weights of 4 bits, which are stored two to a byte. */
#include "reals.h"

NPUC_KERNEL(unpack_int4, 1, 1, ON_ANYTHING)
{
    const npuc_view *pairs = &op->in[0];
    npuc_view *codes = &op->out[0];
    int last = pairs->rank - 1;
    ptrdiff_t second;
    npuc_walk walk;
    if (!npuc_expect(op, pairs->type == NPUC_UINT8 && codes->type == NPUC_INT8 && last >= 0 &&
                             codes->rank == pairs->rank && codes->ring_axis != last &&
                             codes->shape[last] == 2 * (uint64_t)pairs->shape[last]))
        return;
    /* The walk visits the first code of each pair. */
    second = codes->strides[last];
    codes->shape[last] /= 2;
    codes->strides[last] *= 2;
    for (int axis = 0; axis < last; axis++)
        npuc_expect(op, codes->shape[axis] == pairs->shape[axis]);
    if (npuc_each_element(op, 1, &walk)) {
        while (npuc_next_line(&walk)) {
            uint8_t *to = walk.at[0], *from = walk.at[1];
            for (uint32_t n = 0; n <= walk.left;
                 n++, to += walk.strides[0], from += walk.strides[1]) {
                to[0] = (uint8_t)(((*from & 15) ^ 8) - 8);
                to[second] = (uint8_t)(((*from >> 4) ^ 8) - 8);
            }
        }
    }
    codes->shape[last] *= 2;
    codes->strides[last] = second;
}
