/* Transcendental functions in fixed point, bit for bit as in kernels/fixed_point.py. */
#ifndef NPUC_FIXED_POINT_H
#define NPUC_FIXED_POINT_H

#include "rounding.h"

int npuc_bit_length(int64_t value);

/* `bits` is the width that a value stands for, less the sign: 31 or 15. */
int64_t npuc_shift_left(int64_t value, int distance, int bits);
int64_t npuc_exp_of_negative(int64_t argument, int integer_bits, int bits);
int64_t npuc_twice_reciprocal(int64_t fraction, int bits);

#endif
