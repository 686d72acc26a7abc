#include "rounding.h"

#include "packing.h"

/* All of this works on the bits of a real number, which spares a CPU without an FPU for doubles
 * three kilobytes of library routines. */

static int leading_zeros(uint64_t value) /* It is not 0. */
{
#ifdef __GNUC__
    return __builtin_clzll(value);
#else
    int count = 0;
    for (; !(value >> 63); value <<= 1) count++;
    return count;
#endif
}

/* digits / 2^shift, as a whole number. `digits` is from 1 to 2^63. */
static int64_t round_shifted(uint64_t digits, int shift, int negative, npuc_direction direction)
{
    const uint64_t half = (uint64_t)1 << 63;
    uint64_t whole = 0, rest = shift == 64 ? digits : 1;
    if (shift <= -leading_zeros(digits)) return negative ? INT64_MIN : INT64_MAX;
    if (shift <= 0)
        whole = digits << -shift, rest = 0;
    else if (shift < 64)
        whole = digits >> shift, rest = digits << (64 - shift);
    if (direction == NPUC_DOWN) whole += negative && rest;
    if (direction >= NPUC_TIES_AWAY)
        whole += rest > half - (direction == NPUC_TIES_AWAY || (whole & 1));
    return negative ? -(int64_t)whole : (int64_t)whole;
}

int64_t npuc_round(double value, npuc_direction direction)
{
    const uint64_t one = (uint64_t)1 << 52;
    uint64_t bits;
    npuc_move(&bits, &value, sizeof bits);
    if (bits << 1 > (uint64_t)0x7ff << 53 || !(bits << 1)) return 0;
    return round_shifted((bits & (one - 1)) | one, 1075 - (int)(bits >> 52 & 0x7ff),
                         (int)(bits >> 63), direction);
}

/* As a real type with that many digits holds it. */
static uint64_t keep_digits(uint64_t value, int digits)
{
    int excess = 64 - leading_zeros(value) - digits;
    return excess > 0 ? (uint64_t)round_shifted(value, excess, 0, NPUC_TIES_EVEN) << excess : value;
}

/* The high half of the product. Its last bit is set if any of the low half is. */
static uint64_t high_product(uint64_t a, uint64_t b)
{
    uint64_t low = (uint64_t)(uint32_t)a * (uint32_t)b,
             middle = (a >> 32) * (uint32_t)b + (low >> 32);
    uint64_t other = (uint32_t)a * (b >> 32) + (uint32_t)middle;
    return ((a >> 32) * (b >> 32) + (middle >> 32) + (other >> 32)) |
           ((uint32_t)(low | other) != 0);
}

int64_t npuc_round_product(int64_t value, const uint8_t *scale, int is_double,
                           npuc_direction direction)
{
    const int digits = is_double ? 53 : 24;
    uint64_t bits = 0, size = value < 0 ? 0 - (uint64_t)value : (uint64_t)value, fraction;
    int exponent, zeros;
    if (!size) return 0;
    if (is_double)
        npuc_move(&bits, scale, 8);
    else
        npuc_move((uint8_t *)&bits + 4, scale, 4);
    exponent = is_double ? (int)(bits >> 52 & 0x7ff) - 1023 : (int)(bits >> 55 & 0xff) - 127;
    fraction = ((is_double ? bits << 11 : bits << 8) | (uint64_t)1 << 63) >> 1;
    zeros = leading_zeros(size = keep_digits(size, digits));
    size = keep_digits(high_product(size << zeros, fraction), digits);
    return round_shifted(size, zeros - 2 - exponent, (value < 0) != (int)(bits >> 63), direction);
}

int64_t npuc_bound(int64_t value, int64_t low, int64_t high)
{
    value = value < low ? low : value;
    return value > high ? high : value;
}

int64_t npuc_halve(int64_t value, int times)
{
    if (times <= 0 || times > 62) return times <= 0 ? value : 0;
    return NPUC_PLUS(value, ((int64_t)1 << (times - 1)) - (value < 0)) >> times;
}

int64_t npuc_multiply(int64_t a, int64_t b, int bits)
{
    return NPUC_PLUS(NPUC_TIMES(a, b), ((uint64_t)1 << bits) >> 1) >> bits;
}

int64_t npuc_rescale(int64_t value, npuc_multiplier by)
{
    return npuc_rescale32((uint32_t)value, by);
}
