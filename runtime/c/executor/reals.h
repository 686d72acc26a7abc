/* Kernels that are defined on real numbers, as in kernels/real.py. They may take and give codes. */
#ifndef NPUC_REALS_H
#define NPUC_REALS_H

#include "instruction.h"

/* How an operand stands for real numbers. With a scale of 0 it holds them as they are. */
typedef struct {
    uint8_t type;
    float scale;
    int32_t zero;
} npuc_coding;

typedef struct {
    int on_reals; /* Otherwise all operands are plain integers, and only `clamp` counts. */
    npuc_coding in[4], out;
    npuc_range clamp;
    float least, most; /* The clamp of an output of reals. */
    npuc_direction ties;
} npuc_codings;

void npuc_read_codings(npuc_op *op, size_t inputs, npuc_codings *codings);
void npuc_read_conversion(npuc_op *op, npuc_codings *codings); /* Of quantize and dequantize. */
float npuc_load_real(const uint8_t *at, const npuc_coding *coding);
void npuc_store_real(uint8_t *at, const npuc_codings *codings, float real);

/* The runtime needs no libm. Each is within a few units in the last place, so that rounding to
 * float32 gives what NumPy's float64 gives, but for about one value in a hundred million. */
double npuc_sqrt(double value);
double npuc_exp(double value);
double npuc_log(double value);
double npuc_log1p(double value);

#endif
