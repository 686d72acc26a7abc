#include "windows.h"

#define FARTHEST (1 << 30)

void npuc_read_window(npuc_op *op, const uint32_t *size, const char *before, size_t spacing,
                      npuc_window *w)
{
    const npuc_view *x = op->in, *y = op->out;
    npuc_expect(op, x->rank == 4 && y->rank == 4 && x->shape[0] == y->shape[0]);
    for (size_t axis = 0; axis < 2; axis++) {
        w->size[axis] = (int32_t)(size ? size[axis] : npuc_positive(op, "size", axis));
        w->stride[axis] = (int32_t)npuc_positive(op, "stride", axis);
        w->dilation[axis] = (int32_t)npuc_positive(op, "dilation", axis);
        w->before[axis] = npuc_integer(op, before, spacing * axis, 0);
        npuc_expect(op, w->size[axis] > 0 && w->before[axis] > -FARTHEST &&
                            w->before[axis] < FARTHEST &&
                            ((int64_t)y->shape[axis + 1] - 1) * w->stride[axis] +
                                    ((int64_t)w->size[axis] - 1) * w->dilation[axis] <
                                FARTHEST);
    }
}
