#include "arithmetic.h"

#define HUGE_REAL 1099511627776.0

int64_t npuc_bound(int64_t value, int64_t low, int64_t high)
{
    value = value < low ? low : value;
    return value > high ? high : value;
}

int npuc_bit_length(int64_t value)
{
    int length = 0;
    for (; value > 0; value >>= 1) length++;
    return length;
}

int64_t npuc_halve(int64_t value, int times)
{
    if (times <= 0 || times > 62) return times <= 0 ? value : 0;
    return NPUC_PLUS(value, ((int64_t)1 << (times - 1)) - (value < 0)) >> times;
}

int64_t npuc_wrap32(int64_t value)
{
    return (int64_t)((uint32_t)value ^ 0x80000000u) - ((int64_t)1 << 31);
}

int64_t npuc_rescale(int64_t value, npuc_multiplier multiplier)
{
    int left = (int)npuc_bound(multiplier.exponent, 0, 31);
    int64_t wide = npuc_wrap32(NPUC_LEFT(value, left));
    return npuc_halve((wide * multiplier.fraction + (1 << 30)) >> 31, -multiplier.exponent);
}

static double tame(double value)
{
    return value > HUGE_REAL    ? HUGE_REAL
           : value < -HUGE_REAL ? -HUGE_REAL
           : value == value     ? value
                                : 0;
}

int64_t npuc_floor(double value)
{
    int64_t whole = (int64_t)tame(value);
    return whole - ((double)whole > tame(value));
}

int64_t npuc_round_away(double value)
{
    int64_t whole = (int64_t)tame(value);
    return whole + (int64_t)((tame(value) - (double)whole) * 2);
}

int64_t npuc_round_even(double value)
{
    int64_t whole = npuc_floor(value);
    double rest = tame(value) - (double)whole;
    return whole + (rest > 0.5 || (rest == 0.5 && (whole & 1)));
}

int64_t npuc_multiply(int64_t a, int64_t b, int bits)
{
    return NPUC_PLUS(NPUC_TIMES(a, b), (int64_t)1 << (bits - 1)) >> bits;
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

npuc_coding npuc_coding_of(npuc_op *op, size_t inputs)
{
    npuc_coding coding = {0, {0, 0, 0}, {0, 0, 0}, 0, {0, 0}};
    coding.scaled = npuc_length(op, "scales") > 0;
    coding.output = inputs;
    coding.clamp = npuc_clamp(op);
    for (size_t n = 0; coding.scaled && n <= inputs; n++) {
        double scale = npuc_real(op, "scales", n, 0);
        const npuc_view *view = n < inputs ? &op->in[n] : &op->out[0];
        if (!npuc_require(op, scale > 0 && scale < 3e38 && npuc_is_code(view->at.type),
                          NPUC_UNSUPPORTED))
            break;
        coding.scales[n] = (float)scale;
        coding.zeros[n] = npuc_zero_point(op, "zeros", n);
    }
    return coding;
}

float npuc_decode(const npuc_coding *coding, size_t input, int64_t code)
{
    return (float)(code - coding->zeros[input]) * coding->scales[input];
}

int64_t npuc_encode(const npuc_coding *coding, float real)
{
    float steps = real / coding->scales[coding->output];
    return npuc_bound(npuc_round_even(steps) + coding->zeros[coding->output], coding->clamp.low,
                      coding->clamp.high);
}
