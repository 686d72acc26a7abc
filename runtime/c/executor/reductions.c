/* Pools, and reductions over whole axes. */
#include "arithmetic.h"

static void pool(npuc_op *op, int averages)
{
    const npuc_view *x = &op->in[0], *y = &op->out[0];
    npuc_coding coding = npuc_coding_of(op, 1);
    int64_t size[2], stride[2], dilation[2], before[2];
    npuc_index out, from;
    for (size_t axis = 0; axis < 2; axis++) {
        size[axis] = npuc_positive(op, "size", axis);
        stride[axis] = npuc_positive(op, "stride", axis);
        dilation[axis] = npuc_positive(op, "dilation", axis);
        before[axis] = npuc_integer(op, "padding", 2 * axis, 0);
    }
    if (!npuc_has_rank(op, x, 4) || !npuc_has_rank(op, y, 4)) return;
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out)) {
        int64_t first[2], end[2], count = 0, sum = 0, most = npuc_type_range(x->at.type).low,
                                  result;
        float real_sum = 0;
        for (int axis = 0; axis < 2; axis++) { /* Padding takes no part. */
            int64_t start = out[axis + 1] * stride[axis] - before[axis];
            first[axis] =
                start < 0 ? (start % dilation[axis] + dilation[axis]) % dilation[axis] : start;
            end[axis] =
                npuc_bound(start + (size[axis] - 1) * dilation[axis] + 1, 0, x->at.shape[axis + 1]);
        }
        npuc_copy_index(from, out);
        for (from[1] = first[0]; from[1] < end[0]; from[1] += dilation[0]) {
            for (from[2] = first[1]; from[2] < end[1]; from[2] += dilation[1], count++) {
                int64_t value = npuc_get(op, x, from);
                most = value > most ? value : most;
                sum = NPUC_PLUS(sum, value);
                if (coding.scaled) real_sum += npuc_decode(&coding, 0, value);
            }
        }
        count += !count;
        if (averages && !coding.scaled)
            npuc_require(op, sum <= INT32_MAX - count / 2 && sum >= count / 2 - INT32_MAX,
                         NPUC_OVERFLOW);
        if (coding.scaled)
            result = npuc_encode(&coding, averages ? real_sum / (float)count
                                                   : npuc_decode(&coding, 0, most));
        else
            result = averages ? (sum + (sum < 0 ? -count : count) / 2) / count : most;
        npuc_put(op, y, out, npuc_bound(result, coding.clamp.low, coding.clamp.high));
    }
}

void npuc_max_pool(npuc_op *op) { pool(op, 0); }

void npuc_average_pool(npuc_op *op) { pool(op, 1); }

/* The mask of the axes that a reduction keeps. */
static unsigned kept_axes(npuc_op *op)
{
    unsigned kept = ~0u;
    size_t count = npuc_length(op, "axes");
    npuc_has_rank(op, &op->in[0], op->out[0].at.rank);
    for (size_t n = 0; n < count && n < NPUC_MAX_RANK; n++)
        kept &= ~(1u << npuc_axis(op, "axes", n, &op->in[0]));
    return kept;
}

void npuc_sum(npuc_op *op)
{
    const npuc_view *x = &op->in[0], *y = &op->out[0];
    unsigned kept = kept_axes(op);
    int64_t input_zero = npuc_zero_point(op, "input_zero", 0),
            output_zero = npuc_zero_point(op, "output_zero", 0);
    npuc_multiplier multiplier = npuc_multiplier_of(op, "multiplier", 0);
    npuc_range clamp = npuc_clamp(op);
    npuc_index out, from;
    npuc_require(op, !npuc_integer(op, "round_once", 0, 0), NPUC_UNSUPPORTED);
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out)) {
        int64_t total = 0;
        npuc_copy_index(from, out);
        for (int terms = npuc_first(op, x, kept, from); terms; terms = npuc_next(op, x, kept, from))
            total += npuc_get(op, x, from) - input_zero;
        npuc_put(op, y, out,
                 npuc_bound(npuc_rescale(total, multiplier) + output_zero, clamp.low, clamp.high));
    }
}

/* Newton's steps from above only fall, until they are within a unit in the last place. */
static double square_root(double value)
{
    double root = value > 1 ? value : 1, next;
    while (value > 0 && (next = (root + value / root) / 2) < root) root = next;
    return value > 0 ? root : 0;
}

void npuc_reduce(npuc_op *op)
{
    enum { SUM, MEAN, MAX, MIN, PROD, L2 };
    static const char *const functions[] = {"sum", "mean", "max", "min", "prod", "l2", NULL};
    const npuc_view *x = &op->in[0], *y = &op->out[0];
    int function = npuc_choice(op, "function", functions);
    unsigned kept = kept_axes(op);
    npuc_coding coding = npuc_coding_of(op, 1);
    npuc_index out, from;
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out)) {
        int64_t whole = function == PROD, count = 0;
        double real = function == PROD;
        npuc_copy_index(from, out);
        for (int terms = npuc_first(op, x, kept, from); terms;
             terms = npuc_next(op, x, kept, from), count++) {
            int64_t value = npuc_get(op, x, from);
            double term = coding.scaled ? npuc_decode(&coding, 0, value) : (double)value;
            if (function == MAX || function == MIN) {
                if (!count || (function == MAX ? value > whole : value < whole))
                    whole = value, real = term;
            } else {
                whole = function == PROD ? NPUC_TIMES(whole, value) : NPUC_PLUS(whole, value);
                real =
                    function == PROD ? real * term : real + (function == L2 ? term * term : term);
            }
        }
        if (function == MEAN && count) whole /= count, real /= (double)count;
        if (function == L2) whole = npuc_floor(real = square_root(real));
        whole = coding.scaled ? npuc_encode(&coding, (float)real) : whole;
        npuc_put(op, y, out,
                 npuc_length(op, "clamp") ? npuc_bound(whole, coding.clamp.low, coding.clamp.high)
                                          : whole);
    }
}

void npuc_arg_extreme(npuc_op *op)
{
    static const char *const functions[] = {"max", "min", NULL};
    const npuc_view *x = &op->in[0], *y = &op->out[0];
    int least = npuc_choice(op, "function", functions), last = (int)npuc_integer(op, "last", 0, 0);
    unsigned kept = kept_axes(op);
    npuc_index out, from;
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out)) {
        int64_t best = 0, winner = 0, count = 0;
        npuc_copy_index(from, out);
        for (int terms = npuc_first(op, x, kept, from); terms;
             terms = npuc_next(op, x, kept, from), count++) {
            int64_t value = npuc_get(op, x, from);
            if (!count || (value == best ? last : (value < best) == least))
                best = value, winner = count;
        }
        npuc_put(op, y, out, winner);
    }
}
