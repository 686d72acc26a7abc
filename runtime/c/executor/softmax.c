/* Softmax along the last axis: in TFLite's fixed point, and of reals. */
#include "fixed_point.h"
#include "groups.h"
#include "reals.h"
#include "softmax16_tables.h"

static int32_t greatest(npuc_groups *row)
{
    int32_t most = INT16_MIN;
    npuc_walk walk;
    for (npuc_each_term(row, &walk); npuc_advance(&walk);) {
        int32_t code = npuc_load_code(walk.at[0], row->terms[0].type);
        most = code > most ? code : most;
    }
    return most;
}

static int32_t exponential(npuc_multiplier scale, int64_t distance)
{
    if (distance > ((int64_t)31 << 26) >> scale.exponent) return 0;
    distance = npuc_multiply(-(distance << scale.exponent), scale.fraction, 31);
    return (int32_t)npuc_exp_of_negative(distance, 5, 31);
}

NPUC_KERNEL(softmax, 1, 1, ON_CODES)
{
    unsigned from = op->in[0].type, to = op->out[0].type;
    npuc_multiplier scale = npuc_multiplier_of(op, "multiplier", 0);
    npuc_range all = npuc_type_range(to);
    int32_t powers[256] = {0}; /* By the distance below a row's maximum, as they are needed. */
    npuc_groups row;
    npuc_walk walk;
    npuc_expect(op, from != NPUC_INT16 && scale.exponent >= 0);
    if (!npuc_each_group(op, npuc_last_axis(op), 0, &row)) return;
    while (npuc_next_group(&row)) {
        int32_t most = greatest(&row);
        int64_t total = 0, reciprocal;
        int length;
        for (npuc_each_term(&row, &walk); npuc_advance(&walk);) {
            uint8_t distance = (uint8_t)(most - npuc_load_code(walk.at[0], from));
            if (!powers[distance]) powers[distance] = exponential(scale, distance);
            total += npuc_halve(powers[distance], 12);
        }
        if (!npuc_require(op, total <= UINT32_MAX, NPUC_OVERFLOW)) return;
        length = npuc_bit_length(total);
        reciprocal = npuc_twice_reciprocal((NPUC_LEFT(total, 32) >> length & INT32_MAX), 31);
        reciprocal = npuc_shift_left(reciprocal, 1, 31);
        for (npuc_each_term(&row, &walk); npuc_advance(&walk);) {
            uint8_t distance = (uint8_t)(most - npuc_load_code(walk.at[0], from));
            int64_t share = npuc_halve(npuc_multiply(reciprocal, powers[distance], 31),
                                       length + (to == NPUC_INT16 ? -5 : 3));
            npuc_store_code(walk.at[1], to,
                            (int32_t)npuc_bound(share + all.low, all.low, all.high));
        }
    }
}

static int64_t interpolate(const int16_t *knots, int64_t code)
{
    const int16_t *knot;
    code = npuc_bound(code, INT16_MIN, INT16_MAX);
    knot = &knots[256 + (code >> 7)];
    return knot[0] + (((knot[1] - knot[0]) * (code & 127) + 64) >> 7);
}

static int64_t exponential16(npuc_multiplier scale, int32_t most, const uint8_t *at)
{
    int32_t below = npuc_load_code(at, NPUC_INT16) - most;
    return interpolate(exponential_knots, npuc_rescale(below, scale) + INT16_MAX);
}

NPUC_KERNEL(softmax16, 1, 1, ON_CODES)
{
    npuc_multiplier scale = npuc_multiplier_of(op, "multiplier", 0);
    npuc_groups row;
    npuc_walk walk;
    npuc_require(op, !npuc_integer(op, "float32_tables", 0, 0), NPUC_UNSUPPORTED);
    npuc_expect(op, op->in[0].type == NPUC_INT16 && op->out[0].type == NPUC_INT16);
    if (!npuc_each_group(op, npuc_last_axis(op), 0, &row)) return;
    while (npuc_next_group(&row)) {
        int32_t most = greatest(&row);
        int64_t total = 0, share;
        int length;
        for (npuc_each_term(&row, &walk); npuc_advance(&walk);)
            total += exponential16(scale, most, walk.at[0]);
        length = (int)npuc_bound(npuc_bit_length(total), 2, 62);
        share = interpolate(reciprocal_knots,
                            (((NPUC_LEFT(total, 31) >> length) + (1 << 13)) >> 14) - (3 << 15));
        for (npuc_each_term(&row, &walk); npuc_advance(&walk);) {
            int64_t code = npuc_multiply(exponential16(scale, most, walk.at[0]), share, length - 1);
            npuc_store_code(walk.at[1], NPUC_INT16, (int32_t)npuc_bound(code, 0, INT16_MAX));
        }
    }
}

typedef struct {
    npuc_codings codings;
    npuc_groups row;
    float beta;
    int masked;
} scores;

static float score(const npuc_op *op, const scores *s, uint32_t index)
{
    float x = npuc_load_real(npuc_element(s->row.terms, index), s->codings.in);
    if (!s->masked) return x;
    x *= s->beta;
    return x + npuc_beside(op, 1, &s->codings, &s->row, index);
}

static void real_softmax(npuc_op *op, int masked)
{
    int logarithm = npuc_integer(op, "log", 0, 0), guard = npuc_integer(op, "guard", 0, 0);
    scores s;
    s.beta = (float)npuc_real(op, "beta", 0, 1);
    s.masked = masked;
    if (!npuc_each_row(op, masked ? 2 : 1, &s.codings, &s.row)) return;
    while (npuc_next_group(&s.row)) {
        float most = score(op, &s, 0), factor = masked ? 1 : s.beta;
        double peaks = 0, rest = 0, divisor; /* The peaks' 1 would swallow the small terms. */
        for (uint32_t n = 0; n < s.row.size; n++) {
            float x = score(op, &s, n);
            if (x > most || x != x) most = x;
        }
        for (uint32_t n = 0; n < s.row.size; n++) {
            float below = (score(op, &s, n) - most) * factor;
            *(below == 0 ? &peaks : &rest) += npuc_exp(below);
        }
        divisor = logarithm ? npuc_log1p(rest + (peaks - 1)) : rest + peaks;
        for (uint32_t n = 0; n < s.row.size; n++) {
            float below = (score(op, &s, n) - most) * factor;
            float share = (float)(logarithm ? below - divisor : npuc_exp(below) / divisor);
            npuc_store_real(npuc_element(&s.row.terms[1], n), &s.codings,
                            guard && share != share ? 0 : share);
        }
    }
}

NPUC_KERNEL(real_softmax, 1, 1, ON_NUMBERS) { real_softmax(op, 0); }

NPUC_KERNEL(masked_softmax, 2, 1, ON_REALS) { real_softmax(op, 1); }
