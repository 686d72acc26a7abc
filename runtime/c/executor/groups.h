/* Kernels that take the elements along some axes together: reductions, and rows that are scaled. */
#ifndef NPUC_GROUPS_H
#define NPUC_GROUPS_H

#include "reals.h"

typedef struct {
    npuc_walk outer;    /* Its views are the first input and the output, less those axes. */
    npuc_view terms[2]; /* The present group of each. */
    unsigned sides;     /* 1 if the output has only one element for a group. */
    uint32_t size;
    uint32_t start; /* The position of the present row, if groups are rows. */
} npuc_groups;

unsigned npuc_axes(npuc_op *op); /* The parameter `axes`, as a mask. */
unsigned npuc_last_axis(npuc_op *op);
/* Gives whether the kernel should compute. */
int npuc_each_group(npuc_op *op, unsigned axes, int reduces, npuc_groups *groups);
int npuc_next_group(npuc_groups *groups);
/* Broadcasts the later inputs to the first, so that one position finds an element in each. */
int npuc_each_row(npuc_op *op, size_t inputs, npuc_codings *codings, npuc_groups *rows);
/* Begins a walk over the group: `at[0]` is in the input, and `at[1]` in the output. */
void npuc_each_term(npuc_groups *groups, npuc_walk *walk);

/* The element of a later input that goes with one of the present row. */
NPUC_INLINE float npuc_beside(const npuc_op *op, size_t input, const npuc_codings *codings,
                              const npuc_groups *row, uint32_t index)
{
    return npuc_load_real(npuc_element(&op->in[input], row->start + index), &codings->in[input]);
}

#endif
