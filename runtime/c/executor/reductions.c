/* Reductions over whole axes. */
#include "groups.h"
#include "reals.h"

NPUC_KERNEL(sum, 1, 1, ON_CODES)
{
    unsigned type = op->in[0].type;
    uint32_t input_zero = (uint32_t)npuc_zero_point(op, "input_zero", 0, op->in);
    int32_t output_zero = npuc_zero_point(op, "output_zero", 0, op->out);
    npuc_multiplier multiplier = npuc_multiplier_of(op, "multiplier", 0);
    npuc_range clamp = npuc_clamp(op);
    npuc_groups groups;
    npuc_walk walk;
    npuc_require(op, !npuc_integer(op, "round_once", 0, 0), NPUC_UNSUPPORTED);
    if (!npuc_each_group(op, npuc_axes(op), 1, &groups)) return;
    while (npuc_next_group(&groups)) {
        uint32_t total = 0 - input_zero * groups.size; /* It wraps around, as in TFLite. */
        for (npuc_each_term(&groups, &walk); npuc_next_line(&walk);)
            for (ptrdiff_t n = 0; n <= (ptrdiff_t)walk.left; n++)
                total += (uint32_t)npuc_load_code(walk.at[0] + n * walk.strides[0], type);
        npuc_store(
            groups.outer.at[1], op->out[0].type,
            npuc_bound(npuc_rescale(total, multiplier) + output_zero, clamp.low, clamp.high));
    }
}

enum { SUM, MEAN, MAX, MIN, PROD, L2 };

static double reduce_reals(int function, npuc_groups *groups, const npuc_codings *codings)
{
    double result = function == PROD;
    npuc_walk walk;
    int first = 1;
    for (npuc_each_term(groups, &walk); npuc_advance(&walk); first = 0) {
        double term = codings->on_reals ? npuc_load_real(walk.at[0], codings->in)
                                        : (double)npuc_load(walk.at[0], groups->terms[0].type);
        if (function == MAX || function == MIN)
            result = first || (function == MAX) == (term > result) ? term : result;
        else
            result = function == PROD ? result * term : result + term * (function == L2 ? term : 1);
    }
    return function == MEAN ? result / groups->size : function == L2 ? npuc_sqrt(result) : result;
}

static int64_t reduce_integers(int function, npuc_groups *groups)
{
    int64_t result = function == PROD;
    npuc_walk walk;
    int first = 1;
    for (npuc_each_term(groups, &walk); npuc_advance(&walk); first = 0) {
        int64_t term = npuc_load(walk.at[0], groups->terms[0].type);
        if (function == MAX || function == MIN)
            result = first || (function == MAX) == (term > result) ? term : result;
        else
            result = function == PROD ? NPUC_TIMES(result, term) : NPUC_PLUS(result, term);
    }
    return function == MEAN && groups->size ? result / groups->size : result;
}

NPUC_KERNEL(reduce, 1, 1, ON_INTEGERS)
{
    int function = npuc_choice(op, "function", "sum\0mean\0max\0min\0prod\0l2\0");
    npuc_reader clamp;
    int clamps = npuc_numbers(op, "clamp", &clamp) > 0;
    npuc_codings codings;
    npuc_groups groups;
    npuc_read_codings(op, 1, &codings);
    if (!npuc_each_group(op, npuc_axes(op), 1, &groups)) return;
    while (npuc_next_group(&groups)) {
        uint8_t *to = groups.outer.at[1];
        int64_t whole;
        if (codings.on_reals) {
            npuc_store_real(to, &codings, (float)reduce_reals(function, &groups, &codings));
            continue;
        }
        whole = function == L2 ? npuc_round(reduce_reals(L2, &groups, &codings), NPUC_DOWN)
                               : reduce_integers(function, &groups);
        npuc_store(to, op->out[0].type,
                   clamps ? npuc_bound(whole, codings.clamp.low, codings.clamp.high) : whole);
    }
}

NPUC_KERNEL(arg_extreme, 1, 1, ON_INTEGERS)
{
    int least = npuc_choice(op, "function", "max\0min\0"), last = npuc_integer(op, "last", 0, 0);
    npuc_groups groups;
    npuc_walk walk;
    if (!npuc_each_group(op, npuc_axes(op), 1, &groups)) return;
    while (npuc_next_group(&groups)) {
        int64_t best = 0, winner = 0, count = 0;
        for (npuc_each_term(&groups, &walk); npuc_advance(&walk); count++) {
            int64_t value = npuc_load(walk.at[0], op->in[0].type);
            if (!count || (value == best ? last : (value < best) == least))
                best = value, winner = count;
        }
        npuc_store(groups.outer.at[1], op->out[0].type, winner);
    }
}
