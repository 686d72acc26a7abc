/* Kernels that scale each element by a measure of its neighbours. */
#include "fixed_point.h"
#include "groups.h"
#include "reals.h"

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
    root.fraction = (int32_t)NPUC_LEFT(npuc_multiply(x, 1518500250, 31),
                                       pairs > 11 ? pairs - 11 : 0); /* sqrt(1/2) */
    root.exponent = pairs > 11 ? 0 : pairs - 11;
    return root;
}

NPUC_KERNEL(unit_length, 1, 1, ON_CODES)
{
    unsigned type = op->out[0].type;
    int64_t zero = npuc_zero_point(op, "input_zero", 0, op->in);
    int64_t output_zero = npuc_zero_point(op, "output_zero", 0, op->out);
    int64_t factor = type == NPUC_INT8 ? 1 : 128; /* TFLite brings in the 128 elsewhere for each. */
    npuc_range all = npuc_type_range(type);
    npuc_groups row;
    npuc_walk walk;
    npuc_expect(op, op->in[0].type == type);
    if (!npuc_each_group(op, npuc_last_axis(op), 0, &row)) return;
    while (npuc_next_group(&row)) {
        int64_t total = 0;
        npuc_multiplier root;
        for (npuc_each_term(&row, &walk); npuc_advance(&walk);) {
            int64_t x = npuc_load_code(walk.at[0], type) - zero;
            total += x * x;
        }
        if (!npuc_require(op, total <= INT32_MAX, NPUC_OVERFLOW)) return;
        root = inverse_root(total);
        root.exponent += factor == 1 ? 7 : 0;
        for (npuc_each_term(&row, &walk); npuc_advance(&walk);) {
            int64_t steps = npuc_rescale((npuc_load_code(walk.at[0], type) - zero) * factor, root);
            npuc_store(walk.at[1], type, npuc_bound(steps + output_zero, all.low, all.high));
        }
    }
}

/* An element of the input. A layer norm multiplies it by its fourth input. */
static float term(const npuc_op *op, int affine, const npuc_codings *codings,
                  const npuc_groups *group, const npuc_walk *walk, uint32_t index)
{
    float x = npuc_load_real(walk->at[0], codings->in);
    return affine ? x * npuc_beside(op, 3, codings, group, index) : x;
}

static void normalize(npuc_op *op, int affine)
{
    enum { STANDARD, RMS, L1, L2 };
    int norm = npuc_choice(op, "norm", "standard\0rms\0l1\0l2\0");
    double epsilon = npuc_real(op, "epsilon", 0, 0);
    npuc_codings codings;
    npuc_groups group;
    npuc_walk walk;
    if (!affine) npuc_read_codings(op, 1, &codings);
    if (affine ? !npuc_each_row(op, 4, &codings, &group)
               : !npuc_require(op, codings.on_reals, NPUC_UNSUPPORTED) ||
                     !npuc_each_group(op, npuc_axes(op), 0, &group))
        return;
    while (npuc_next_group(&group)) {
        double mean = 0, sum = 0, length;
        uint32_t index = 0;
        for (npuc_each_term(&group, &walk); norm == STANDARD && npuc_advance(&walk);)
            mean += term(op, affine, &codings, &group, &walk, index++);
        mean /= group.size;
        index = 0;
        for (npuc_each_term(&group, &walk); npuc_advance(&walk);) {
            double x = term(op, affine, &codings, &group, &walk, index++) - mean;
            sum += norm != L1 ? x * x : x < 0 ? -x : x;
        }
        length = norm == L1 ? sum : npuc_sqrt(norm == L2 ? sum : sum / group.size + epsilon);
        if (norm >= L1 && length < epsilon) length = epsilon;
        index = 0;
        for (npuc_each_term(&group, &walk); npuc_advance(&walk);) {
            double x = term(op, affine, &codings, &group, &walk, index) - mean;
            float y = norm < L1 || sum > 0 ? (float)(x / length) : 0;
            if (affine) y *= npuc_beside(op, 1, &codings, &group, index);
            if (affine) y += npuc_beside(op, 2, &codings, &group, index++);
            npuc_store_real(walk.at[1], &codings, y);
        }
    }
}

NPUC_KERNEL(normalize, 1, 1, ON_REALS) { normalize(op, 0); }

NPUC_KERNEL(layer_norm, 4, 1, ON_REALS) { normalize(op, 1); }

NPUC_KERNEL(local_response, 1, 1, ON_REALS)
{
    uint32_t before = (uint32_t)npuc_integer(op, "before", 0, 0);
    uint32_t after = (uint32_t)npuc_integer(op, "after", 0, 0);
    double bias = npuc_real(op, "bias", 0, 0), alpha = npuc_real(op, "alpha", 0, 0);
    double beta = npuc_real(op, "beta", 0, 0);
    npuc_codings codings;
    npuc_groups row;
    npuc_require(op, bias > 0 && alpha >= 0, NPUC_UNSUPPORTED);
    if (!npuc_each_row(op, 1, &codings, &row)) return;
    while (npuc_next_group(&row)) {
        for (uint32_t at = 0; at < row.size; at++) {
            double sum = 0, x;
            for (uint32_t n = at < before ? 0 : at - before; n < row.size && n <= at + after; n++) {
                x = npuc_load_real(npuc_element(row.terms, n), codings.in);
                sum += x * x;
            }
            x = npuc_load_real(npuc_element(row.terms, at), codings.in);
            x /= npuc_exp(beta * npuc_log(bias + alpha * sum));
            npuc_store_real(npuc_element(&row.terms[1], at), &codings, (float)x);
        }
    }
}
