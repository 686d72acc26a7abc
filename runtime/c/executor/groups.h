/* Kernels that take the elements along some axes together: reductions, and rows that are scaled. */
#ifndef NPUC_GROUPS_H
#define NPUC_GROUPS_H

#include "instruction.h"

typedef struct {
    npuc_walk outer;    /* Its views are the first input and the output, less those axes. */
    npuc_view terms[2]; /* The present group of each. */
    unsigned sides;     /* 1 if the output has only one element for a group. */
    uint32_t size;
} npuc_groups;

unsigned npuc_axes(npuc_op *op); /* The parameter `axes`, as a mask. */
unsigned npuc_last_axis(npuc_op *op);
/* Gives whether the kernel should compute. */
int npuc_each_group(npuc_op *op, unsigned axes, int reduces, npuc_groups *groups);
int npuc_next_group(npuc_groups *groups);
/* Begins a walk over the group: `at[0]` is in the input, and `at[1]` in the output. */
void npuc_each_term(npuc_groups *groups, npuc_walk *walk);

#endif
