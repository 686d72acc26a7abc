/* Rounding and fixed point, bit for bit as in the simulator's kernels. */
#ifndef NPUC_ARITHMETIC_H
#define NPUC_ARITHMETIC_H

#include "instruction.h"

/* These wrap around, where a signed operation would be undefined. */
#define NPUC_PLUS(a, b) ((int64_t)((uint64_t)(a) + (uint64_t)(b)))
#define NPUC_MINUS(a, b) ((int64_t)((uint64_t)(a) - (uint64_t)(b)))
#define NPUC_TIMES(a, b) ((int64_t)((uint64_t)(a) * (uint64_t)(b)))
#define NPUC_LEFT(a, distance) ((int64_t)((uint64_t)(a) << (distance)))

int64_t npuc_bound(int64_t value, int64_t low, int64_t high);
int npuc_bit_length(int64_t value);
int64_t npuc_halve(int64_t value, int times); /* Ties go away from zero. */
int64_t npuc_wrap32(int64_t value);           /* As a 32-bit register holds it. */
int64_t npuc_rescale(int64_t value, npuc_multiplier multiplier);

/* NaN gives 0, and all saturate at 2^40. */
int64_t npuc_floor(double value);
int64_t npuc_round_away(double value);
int64_t npuc_round_even(double value);

/* `bits` is the width that a value stands for, less the sign: 31 or 15. */
int64_t npuc_multiply(int64_t a, int64_t b, int bits);
int64_t npuc_shift_left(int64_t value, int distance, int bits);
int64_t npuc_exp_of_negative(int64_t argument, int integer_bits, int bits);
int64_t npuc_twice_reciprocal(int64_t fraction, int bits);

/* The scales of a kernel that is defined on reals, as an ONNX QDQ group is. */
typedef struct {
    int scaled;
    float scales[3]; /* Of the inputs, and then of the output. */
    int64_t zeros[3];
    size_t output;
    npuc_range clamp;
} npuc_coding;

npuc_coding npuc_coding_of(npuc_op *op, size_t inputs);
float npuc_decode(const npuc_coding *coding, size_t input, int64_t code);
int64_t npuc_encode(const npuc_coding *coding, float real);

#endif
