#include "fixed_point.h"

int npuc_bit_length(int64_t value)
{
    int length = 0;
    for (; value > 0; value >>= 1) length++;
    return length;
}

int64_t npuc_shift_left(int64_t value, int distance, int bits)
{
    return npuc_bound(NPUC_LEFT(value, distance), -((int64_t)1 << bits), ((int64_t)1 << bits) - 1);
}

/* Constants are kept with 31 fraction bits, and rounded where fewer are wanted. */
static int64_t narrowed(int64_t constant, int bits) { return npuc_halve(constant, 31 - bits); }

int64_t npuc_exp_of_negative(int64_t argument, int integer_bits, int bits)
{
    /* exp(-1/4), exp(-1/2) and so on, to exp(-16). */
    static const int32_t factors[] = {1672461947, 1302514674, 790015084, 290630308,
                                      39332535,   720401,     242};
    int point = bits - integer_bits;
    int64_t one = ((int64_t)1 << bits) - 1, quarter = (int64_t)1 << (point - 2);
    int64_t near = (argument & (quarter - 1)) - quarter;
    int64_t x = npuc_shift_left(near, integer_bits, bits) + ((int64_t)1 << (bits - 3));
    int64_t square = npuc_multiply(x, x, bits);
    int64_t high =
        npuc_halve(npuc_multiply(square, square, bits), 2) + npuc_multiply(square, x, bits);
    int64_t series =
        x + npuc_halve(npuc_multiply(high, narrowed(715827883, bits), bits) + square, 1);
    int64_t centre = narrowed(1895147668, bits); /* exp(-1/8) */
    int64_t result = npuc_bound(centre + npuc_multiply(series, centre, bits), -one, one);
    for (int power = -2; power < integer_bits && power < 5; power++)
        if ((near - argument) >> (point + power) & 1)
            result = npuc_multiply(result, narrowed(factors[power + 2], bits), bits);
    return argument == 0 ? one : argument < -((int64_t)32 << point) ? 0 : result;
}

int64_t npuc_twice_reciprocal(int64_t fraction, int bits)
{
    int64_t half = (fraction + ((int64_t)1 << bits)) >> 1;
    /* 48/17 and -32/17, with two integer bits. */
    int64_t estimate =
        narrowed(1515870810, bits) + npuc_multiply(half, narrowed(-1010580540, bits), bits);
    for (int step = 0; step < 3; step++) {
        int64_t residue = ((int64_t)1 << (bits - 2)) - npuc_multiply(half, estimate, bits);
        estimate += npuc_shift_left(npuc_multiply(estimate, residue, bits), 2, bits);
    }
    return estimate;
}
