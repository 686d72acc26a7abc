/* Element-wise kernels on quantised codes. */
#include "arithmetic.h"

typedef enum { REQUANTIZE, MUL, PRELU, ADD, SUB, SQUARED_DIFFERENCE } combination;

static void combine(npuc_op *op, combination how)
{
    const npuc_view *y = &op->out[0];
    size_t count = how == REQUANTIZE ? 1 : 2;
    int headroom = y->at.type == NPUC_INT16 ? 15 : 20;
    int64_t zeros[2] = {0, 0}, output_zero = npuc_zero_point(op, "output_zero", 0);
    npuc_multiplier last = npuc_multiplier_of(op, "multiplier", 0), own[2] = {{0, 0}, {0, 0}};
    npuc_range clamp = npuc_clamp(op);
    npuc_index out, room;
    if (how == SQUARED_DIFFERENCE) headroom = y->at.type == NPUC_INT16 ? 0 : 7;
    if (how == PRELU) own[0] = npuc_multiplier_of(op, "positive_multiplier", 0);
    for (size_t n = 0; n < count; n++) {
        npuc_require(op, npuc_is_code(op->in[n].at.type), NPUC_MALFORMED);
        zeros[n] = npuc_zero_point(op, "input_zeros", n);
        if (how >= ADD) own[n] = npuc_multiplier_of(op, "input_multipliers", n);
    }
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out)) {
        int64_t x[2] = {1, 1}, value;
        for (size_t n = 0; n < count; n++) {
            x[n] = npuc_get(op, &op->in[n], npuc_broadcast(op, &op->in[n], out, room)) - zeros[n];
            if (how >= ADD) x[n] = npuc_rescale(NPUC_LEFT(x[n], headroom), own[n]);
        }
        value = how < ADD ? x[0] * x[1] : how == ADD ? x[0] + x[1] : x[0] - x[1];
        if (how == SQUARED_DIFFERENCE) value = NPUC_TIMES(value, value);
        value = how == PRELU && x[0] >= 0 ? npuc_rescale(x[0], own[0]) : npuc_rescale(value, last);
        npuc_put(op, y, out, npuc_bound(value + output_zero, clamp.low, clamp.high));
    }
}

void npuc_requantize(npuc_op *op) { combine(op, REQUANTIZE); }

void npuc_mul(npuc_op *op) { combine(op, MUL); }

void npuc_prelu(npuc_op *op) { combine(op, PRELU); }

void npuc_add(npuc_op *op) { combine(op, ADD); }

void npuc_sub(npuc_op *op) { combine(op, SUB); }

void npuc_squared_difference(npuc_op *op) { combine(op, SQUARED_DIFFERENCE); }

void npuc_lookup(npuc_op *op)
{
    const npuc_view *x = &op->in[0], *table = &op->in[1], *y = &op->out[0];
    npuc_index out, entry = {0};
    npuc_require(op, npuc_is_code(x->at.type) && table->at.type == y->at.type, NPUC_MALFORMED);
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out)) {
        entry[0] = npuc_get(op, x, out) - npuc_type_range(x->at.type).low;
        npuc_put_bytes(op, y, out, npuc_locate(op, table, entry));
    }
}

static float scale_of(npuc_op *op, const npuc_view *reals, const npuc_view *codes)
{
    double scale = npuc_real(op, "scale", 0, 0);
    int fits =
        scale > 0 && scale < 3e38 && reals->at.type == NPUC_FLOAT32 && npuc_is_code(codes->at.type);
    return npuc_require(op, fits, NPUC_MALFORMED) ? (float)scale : 1;
}

void npuc_quantize(npuc_op *op)
{
    static const char *const ties[] = {"away", "even", NULL};
    const npuc_view *y = &op->out[0];
    float scale = scale_of(op, &op->in[0], y);
    int even = npuc_choice(op, "ties", ties);
    int64_t zero = npuc_zero_point(op, "zero_point", 0);
    npuc_range all = npuc_type_range(y->at.type);
    npuc_index out;
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out)) {
        float steps = (float)npuc_get_real(op, &op->in[0], out) / scale;
        npuc_put(op, y, out,
                 npuc_bound((even ? npuc_round_even(steps) : npuc_round_away(steps)) + zero,
                            all.low, all.high));
    }
}

void npuc_dequantize(npuc_op *op)
{
    const npuc_view *y = &op->out[0];
    float scale = scale_of(op, y, &op->in[0]);
    int64_t zero = npuc_zero_point(op, "zero_point", 0);
    npuc_index out;
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out)) {
        float real = (float)(npuc_get(op, &op->in[0], out) - zero) * scale;
        npuc_put_bytes(op, y, out, &real);
    }
}
