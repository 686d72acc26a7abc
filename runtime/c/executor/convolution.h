/* The parameters of convolutions and dense layers, checked against their operands. */
#ifndef NPUC_CONVOLUTION_H
#define NPUC_CONVOLUTION_H

#include "weighted.h"
#include "windows.h"

typedef enum { NPUC_PLAIN, NPUC_DEPTHWISE, NPUC_TRANSPOSED } npuc_form;

/* A depthwise convolution is one with a group for each input channel. */
typedef struct {
    npuc_weighted weighted;
    npuc_window window;
    npuc_form form;
    uint32_t groups, group_inputs, group_outputs;
} npuc_convolution;

void npuc_read_convolution(npuc_op *op, npuc_form form, npuc_part part, npuc_convolution *c);
void npuc_read_dense(npuc_op *op, npuc_part part, npuc_weighted *w);

NPUC_INLINE int npuc_is_in_place(const npuc_op *op)
{
    const npuc_view *x = op->in, *y = op->out;
    return x->data == y->data && x->ring_axis < 0 && y->ring_axis < 0 && npuc_count(x);
}

/* The axis along which a line runs. In place, the compiler counts on the one whose pixels lie
 * closer together. Otherwise the longer one has less overhead. */
NPUC_INLINE int npuc_line_axis(const npuc_op *op)
{
    const npuc_view *x = op->in, *y = op->out;
    if (npuc_is_in_place(op)) return x->strides[1] < x->strides[2] ? 1 : 2;
    if (x->ring_axis == 1 || y->ring_axis == 1) return 2;
    return x->ring_axis == 2 || y->ring_axis == 2 || y->shape[1] > y->shape[2] ? 1 : 2;
}

/* The quick way for most depthwise convolutions of bytes, with `size` codes of room to work in.
 * Gives 0, and does nothing, for the others. */
int npuc_filter_planes(npuc_op *op, const npuc_convolution *c, int16_t *room, int32_t size);

#endif
