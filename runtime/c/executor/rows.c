/* Kernels that need the whole of the last axis: softmax, and scaling to unit length. */
#include "arithmetic.h"
#include "softmax16_tables.h"

typedef struct {
    npuc_op *op;
    npuc_index at;
    unsigned axis;
    int64_t length;
    npuc_range all;
    npuc_multiplier multiplier;
} row;

static int64_t get(row *r, int64_t number)
{
    r->at[r->axis] = number;
    return npuc_get(r->op, &r->op->in[0], r->at);
}

static void put(row *r, int64_t number, int64_t value)
{
    r->at[r->axis] = number;
    npuc_put(r->op, &r->op->out[0], r->at, npuc_bound(value, r->all.low, r->all.high));
}

static int64_t greatest(row *r)
{
    int64_t most = INT16_MIN;
    for (int64_t n = 0; n < r->length; n++) most = npuc_bound(get(r, n), most, INT16_MAX);
    return most;
}

static void each_row(npuc_op *op, void (*work)(row *), int has_multiplier)
{
    const npuc_view *y = &op->out[0];
    row r = {NULL, {0}, 0, 0, {0, 0}, {0, 0}};
    if (has_multiplier) r.multiplier = npuc_multiplier_of(op, "multiplier", 0);
    if (!npuc_require(op, y->at.rank > 0, NPUC_MALFORMED) ||
        !npuc_has_rank(op, &op->in[0], y->at.rank))
        return;
    r.op = op;
    r.axis = y->at.rank - 1u;
    r.length = y->at.shape[r.axis];
    r.all = npuc_type_range(y->at.type);
    for (int more = npuc_first(op, y, 1u << r.axis, r.at); more;
         more = npuc_next(op, y, 1u << r.axis, r.at))
        work(&r);
}

static int64_t exponential(const row *r, int64_t distance)
{
    int exponent = (int)npuc_bound(r->multiplier.exponent, 0, 31);
    if (distance > ((int64_t)31 << 26) >> exponent) return 0;
    return npuc_exp_of_negative(npuc_multiply(-(distance << exponent), r->multiplier.fraction, 31),
                                5, 31);
}

static void softmax(row *r)
{
    int64_t most = greatest(r), total = 0, reciprocal;
    int length, bits = 8 * (int)npuc_type_size(r->op->out[0].at.type);
    for (int64_t n = 0; n < r->length; n++)
        total += npuc_halve(exponential(r, most - get(r, n)), 12);
    if (!npuc_require(r->op, total <= UINT32_MAX, NPUC_OVERFLOW)) return;
    length = npuc_bit_length(total);
    reciprocal = npuc_shift_left(
        npuc_twice_reciprocal((NPUC_LEFT(total, 32) >> length) - ((int64_t)1 << 31), 31), 1, 31);
    for (int64_t n = 0; n < r->length; n++) {
        int64_t share = npuc_multiply(reciprocal, exponential(r, most - get(r, n)), 31);
        put(r, n, npuc_halve(share, length + 11 - bits) + r->all.low);
    }
}

static int64_t interpolate(const int16_t *knots, int64_t code)
{
    const int16_t *knot;
    code = npuc_bound(code, INT16_MIN, INT16_MAX);
    knot = &knots[256 + (code >> 7)];
    return knot[0] + (((knot[1] - knot[0]) * (code & 127) + 64) >> 7);
}

static int64_t exponential16(const row *r, int64_t distance)
{
    return interpolate(exponential_knots, npuc_rescale(-distance, r->multiplier) + INT16_MAX);
}

static void softmax16(row *r)
{
    int64_t most = greatest(r), total = 0, share;
    int length;
    for (int64_t n = 0; n < r->length; n++) total += exponential16(r, most - get(r, n));
    length = (int)npuc_bound(npuc_bit_length(total), 2, 62);
    share = interpolate(reciprocal_knots,
                        (((NPUC_LEFT(total, 31) >> length) + (1 << 13)) >> 14) - (3 << 15));
    for (int64_t n = 0; n < r->length; n++)
        put(r, n,
            npuc_bound(npuc_multiply(exponential16(r, most - get(r, n)), share, length - 1), 0,
                       INT16_MAX));
}

/* By five Newton steps with three integer bits. */
static npuc_multiplier inverse_root(int64_t value)
{
    npuc_multiplier root = {INT32_MAX, 0};
    int pairs = ((31 - npuc_bit_length(value)) >> 1) - 1;
    int64_t half, x = 1 << 28;
    if (value <= 1) return root;
    half = npuc_halve((pairs >= 0 ? value << 2 * pairs : value >> -2 * pairs) >> 1, 1);
    for (int step = 0; step < 5; step++) {
        int64_t cube = npuc_shift_left(npuc_multiply(npuc_multiply(x, x, 31), x, 31), 6, 31);
        x = npuc_shift_left(npuc_multiply(x, 3 << 27, 31) - npuc_multiply(half, cube, 31), 3, 31);
    }
    root.fraction =
        NPUC_LEFT(npuc_multiply(x, 1518500250, 31), pairs > 11 ? pairs - 11 : 0); /* sqrt(1/2) */
    root.exponent = pairs > 11 ? 0 : pairs - 11;
    return root;
}

static void unit_length(row *r)
{
    int64_t zero = npuc_zero_point(r->op, "input_zero", 0),
            output_zero = npuc_zero_point(r->op, "output_zero", 0);
    int64_t total = 0,
            factor = r->all.low ? 1 : 128; /* TFLite brings in the 128 elsewhere for each type. */
    npuc_multiplier root;
    for (int64_t n = 0; n < r->length; n++) total += (get(r, n) - zero) * (get(r, n) - zero);
    if (!npuc_require(r->op, total <= INT32_MAX, NPUC_OVERFLOW)) return;
    root = inverse_root(total);
    root.exponent += factor == 1 ? 7 : 0;
    for (int64_t n = 0; n < r->length; n++)
        put(r, n, npuc_rescale((get(r, n) - zero) * factor, root) + output_zero);
}

void npuc_softmax(npuc_op *op) { each_row(op, softmax, 1); }

void npuc_softmax16(npuc_op *op)
{
    npuc_require(op, !npuc_integer(op, "float32_tables", 0, 0), NPUC_UNSUPPORTED);
    each_row(op, softmax16, 1);
}

void npuc_unit_length(npuc_op *op) { each_row(op, unit_length, 0); }
