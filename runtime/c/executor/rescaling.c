#include "rescaling.h"

void npuc_read_rescaling(npuc_op *op, npuc_combination how, npuc_rescaling *r)
{
    npuc_range clamp = npuc_clamp(op);
    int wide = op->out[0].type == NPUC_INT16;
    r->how = how;
    r->inputs = how == NPUC_REQUANTIZE ? 1 : 2;
    r->headroom = how == NPUC_SQUARED_DIFFERENCE ? (wide ? 0 : 7) : wide ? 15 : 20;
    r->output_zero = npuc_zero_point(op, "output_zero", 0, op->out);
    r->low = (int32_t)clamp.low - r->output_zero;
    r->high = (int32_t)clamp.high - r->output_zero;
    r->own[0] = r->own[1] = r->last = npuc_multiplier_of(op, "multiplier", 0);
    if (how == NPUC_PRELU) r->own[0] = npuc_multiplier_of(op, "positive_multiplier", 0);
    for (unsigned n = 0; n < r->inputs; n++) {
        r->zeros[n] = npuc_zero_point(op, "input_zeros", n, &op->in[n]);
        if (how >= NPUC_ADD) r->own[n] = npuc_multiplier_of(op, "input_multipliers", n);
    }
}

static void combine(npuc_op *op, npuc_combination how)
{
    npuc_rescaling r;
    npuc_walk walk;
    npuc_read_rescaling(op, how, &r);
    if (!npuc_each_element(op, r.inputs, &walk)) return;
    while (npuc_advance(&walk)) {
        uint32_t x[2] = {1, 1}, value;
        int32_t code;
        for (unsigned n = 0; n < r.inputs; n++) {
            x[n] = (uint32_t)(npuc_load_code(walk.at[n + 1], op->in[n].type) - r.zeros[n]);
            if (how >= NPUC_ADD) x[n] = (uint32_t)npuc_rescale32(x[n] << r.headroom, r.own[n]);
        }
        value = how < NPUC_ADD ? x[0] * x[1] : how == NPUC_ADD ? x[0] + x[1] : x[0] - x[1];
        if (how == NPUC_SQUARED_DIFFERENCE) value *= value;
        code = how == NPUC_PRELU && (int32_t)x[0] >= 0 ? (int32_t)npuc_rescale(x[0], r.own[0])
                                                       : npuc_rescale32(value, r.last);
        code = code < r.low ? r.low : code;
        npuc_store_code(walk.at[0], op->out[0].type,
                        (code > r.high ? r.high : code) + r.output_zero);
    }
}

NPUC_KERNEL(requantize, 1, 1, ON_CODES) { combine(op, NPUC_REQUANTIZE); }

NPUC_KERNEL(mul, 2, 1, ON_CODES) { combine(op, NPUC_MUL); }

NPUC_KERNEL(prelu, 2, 1, ON_CODES) { combine(op, NPUC_PRELU); }

NPUC_KERNEL(add, 2, 1, ON_CODES) { combine(op, NPUC_ADD); }

NPUC_KERNEL(sub, 2, 1, ON_CODES) { combine(op, NPUC_SUB); }

NPUC_KERNEL(squared_difference, 2, 1, ON_CODES) { combine(op, NPUC_SQUARED_DIFFERENCE); }
