/* The element-wise kernels of TFLite: integer arithmetic on codes, and then one multiplier. */
#ifndef NPUC_RESCALING_H
#define NPUC_RESCALING_H

#include "instruction.h"

typedef enum {
    NPUC_REQUANTIZE,
    NPUC_MUL,
    NPUC_PRELU,
    NPUC_ADD, /* From here on, each input is rescaled first. */
    NPUC_SUB,
    NPUC_SQUARED_DIFFERENCE
} npuc_combination;

typedef struct {
    npuc_combination how;
    unsigned inputs;
    int headroom;
    int32_t zeros[2], output_zero;
    int32_t low, high;            /* The clamp, less the output's zero point. */
    npuc_multiplier own[2], last; /* A PRELU's first is for positive inputs. */
} npuc_rescaling;

void npuc_read_rescaling(npuc_op *op, npuc_combination how, npuc_rescaling *r);

#endif
