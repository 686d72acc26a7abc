/* Convolutions, dense layers and matrix products. */
#include "arithmetic.h"

enum { DOUBLE, AWAY, EVEN, SHORT };

typedef struct {
    int rounding;
    int64_t output_zero;
    npuc_range clamp;
    const npuc_view *scales;
} finisher;

static finisher finisher_of(npuc_op *op, size_t scales)
{
    static const char *const roundings[] = {"double", "away", "even", "short", NULL};
    finisher f;
    f.rounding = npuc_choice(op, "rounding", roundings);
    f.output_zero = npuc_zero_point(op, "output_zero", 0);
    f.clamp = npuc_clamp(op);
    f.scales = &op->in[scales];
    if (npuc_require(op, op->input_count == scales + 1 && npuc_is_code(op->in[1].at.type),
                     NPUC_MALFORMED)) {
        int fixed = f.rounding == DOUBLE || f.rounding == SHORT;
        npuc_has_rank(op, f.scales, fixed ? 2 : 1);
        npuc_require(op, !fixed || f.scales->at.type == NPUC_INT32, NPUC_MALFORMED);
    }
    return f;
}

static int64_t finish(npuc_op *op, const finisher *f, int64_t total, int64_t channel)
{
    npuc_index row = {0};
    int64_t scaled;
    row[0] = f->scales->at.shape[0] == 1 ? 0 : channel;
    if (f->rounding == AWAY) {
        scaled = npuc_round_away((double)total * npuc_get_real(op, f->scales, row));
        npuc_require(op, scaled + f->output_zero == npuc_wrap32(scaled + f->output_zero),
                     NPUC_OVERFLOW);
    } else if (f->rounding == EVEN) {
        float product = (float)total * (float)npuc_get_real(op, f->scales, row);
        scaled = npuc_round_even(product);
    } else {
        npuc_multiplier multiplier;
        multiplier.fraction = npuc_get_at(op, f->scales, row[0], 0);
        multiplier.exponent = (int)npuc_bound(npuc_get_at(op, f->scales, row[0], 1), -47, 31);
        if (f->rounding == DOUBLE) {
            scaled = npuc_rescale(total, multiplier);
        } else {
            int64_t fraction = npuc_bound((multiplier.fraction + (1 << 15)) >> 16, 0, INT16_MAX);
            scaled =
                npuc_multiply(total, fraction, (int)npuc_bound(15 - multiplier.exponent, 1, 62));
        }
        scaled = npuc_wrap32(NPUC_PLUS(scaled, f->output_zero)) - f->output_zero;
    }
    return npuc_bound(NPUC_PLUS(scaled, f->output_zero), f->clamp.low, f->clamp.high);
}

/* Evenly spaced codes, less their zero point. */
typedef struct {
    const uint8_t *at;
    size_t stride;
    unsigned type;
    int32_t zero;
} strand;

/* The `count` elements from `index` on along the last axis, which the caller has found no ring. */
static strand strand_of(npuc_op *op, const npuc_view *view, const int64_t *index, int64_t count,
                        int64_t zero)
{
    unsigned last = view->at.rank - 1u;
    strand s;
    npuc_require(op, index[last] + count <= view->at.shape[last], NPUC_MALFORMED);
    s.at = npuc_locate(op, view, index);
    s.stride = view->at.strides[last];
    s.type = view->at.type;
    s.zero = (int32_t)zero;
    return s;
}

static int64_t dot(const npuc_op *op, strand a, strand b, int64_t count)
{
    int64_t sum = 0;
    if (op->status != NPUC_OK) return 0;
    if (a.type == NPUC_INT8 && b.type == NPUC_INT8) {
        const int8_t *x = (const int8_t *)a.at, *w = (const int8_t *)b.at;
        for (size_t n = 0; n < (size_t)count; n++)
            sum += (int64_t)(x[n * a.stride] - a.zero) * (w[n * b.stride] - b.zero);
        return sum;
    }
    for (size_t n = 0; n < (size_t)count; n++)
        sum += (npuc_load(a.at + n * a.stride, a.type) - a.zero) *
               (npuc_load(b.at + n * b.stride, b.type) - b.zero);
    return sum;
}

static int runs_straight(npuc_op *op, const npuc_view *view)
{
    return npuc_require(op, view->at.rank > 0 && view->ring_axis != view->at.rank - 1,
                        NPUC_UNSUPPORTED);
}

typedef struct {
    finisher finisher;
    int64_t input_zero, weight_zero;
    int zero_by_channel;
} weighted;

static weighted weighted_of(npuc_op *op)
{
    weighted w;
    w.finisher = finisher_of(op, 3);
    w.input_zero = npuc_zero_point(op, "input_zero", 0);
    w.weight_zero = npuc_zero_point(op, "weight_zero", 0);
    w.zero_by_channel = npuc_length(op, "weight_zero") > 1;
    npuc_has_rank(op, &op->in[2], 1);
    runs_straight(op, &op->in[0]);
    runs_straight(op, &op->in[1]);
    return w;
}

static int64_t weight_zero(npuc_op *op, const weighted *w, int64_t channel)
{
    return w->zero_by_channel ? npuc_zero_point(op, "weight_zero", (size_t)channel)
                              : w->weight_zero;
}

static int64_t with_bias(npuc_op *op, const weighted *w, int64_t sum, int64_t channel)
{
    int64_t total = NPUC_PLUS(sum, npuc_get_at(op, &op->in[2], channel, 0));
    int narrow = w->finisher.rounding == AWAY && op->in[2].at.type == NPUC_INT32;
    return finish(op, &w->finisher, narrow ? npuc_wrap32(total) : total, channel);
}

typedef enum { PLAIN, DEPTHWISE, TRANSPOSED } form;

typedef struct {
    weighted weighted;
    form form;
    int64_t stride[2], dilation[2], before[2], depth, per_group;
    /* In place, the input that is overwritten but still needed lies in `held`: one pixel for a 1x1
     * filter, and otherwise the last few rows, of one plane for a depthwise filter. */
    int in_place, pointwise, one_plane, across, along;
    npuc_view held;
} convolution;

/* The input's row or column that a tap reads for an output's. Negative if there is none. */
static int64_t source(const npuc_op *op, const convolution *c, int axis, int64_t output,
                      int64_t tap)
{
    int64_t at = output * c->stride[axis] + tap * c->dilation[axis] - c->before[axis];
    if (c->form == TRANSPOSED) {
        at = output + c->before[axis] - tap * c->dilation[axis];
        at = at % c->stride[axis] ? -1 : at / c->stride[axis];
    }
    return at < op->in[0].at.shape[axis + 1] ? at : -1;
}

static void to_held(const convolution *c, int64_t *index)
{
    index[0] = 0;
    index[c->across] %= c->held.at.shape[c->across];
    if (c->pointwise) index[c->along] = 0;
    if (c->one_plane) index[3] = 0;
}

static int64_t convolve_one(npuc_op *op, const convolution *c, const int64_t *out)
{
    const npuc_view *weights = &op->in[1];
    int64_t sum = 0, zero = weight_zero(op, &c->weighted, out[3]);
    npuc_index tap = {0}, pixel = {0};
    tap[c->form == DEPTHWISE ? 3 : 0] = out[3];
    for (tap[1] = 0; tap[1] < weights->at.shape[1]; tap[1]++) {
        int64_t row = source(op, c, 0, out[1], tap[1]);
        for (tap[2] = 0; row >= 0 && tap[2] < weights->at.shape[2]; tap[2]++) {
            const npuc_view *x = &op->in[0];
            pixel[0] = out[0];
            pixel[1] = row;
            pixel[2] = source(op, c, 1, out[2], tap[2]);
            pixel[3] = out[3] / c->per_group * c->depth;
            if (pixel[2] < 0) continue;
            if (c->in_place && pixel[c->across] <= out[c->across]) {
                to_held(c, pixel);
                x = &c->held;
            }
            strand inputs = strand_of(op, x, pixel, c->depth, c->weighted.input_zero);
            strand taps = strand_of(op, weights, tap, c->depth, zero);
            sum = NPUC_PLUS(sum, dot(op, inputs, taps, c->depth));
        }
    }
    return with_bias(op, &c->weighted, sum, out[3]);
}

static void prepare_held(npuc_op *op, convolution *c, const npuc_memory *local)
{
    const npuc_layout *x = &op->in[0].at;
    npuc_layout *held = &c->held.at;
    uint32_t stride = (uint32_t)npuc_type_size(x->type);
    *held = *x;
    held->address = 0;
    held->shape[0] = 1;
    held->shape[c->across] =
        c->pointwise ? 1 : (uint32_t)npuc_bound(c->before[c->across - 1] + 1, 1, INT32_MAX);
    if (c->pointwise) held->shape[c->along] = 1;
    if (c->one_plane) held->shape[3] = 1;
    for (int axis = 3; axis >= 0; stride *= held->shape[axis--]) held->strides[axis] = stride;
    c->held.memory = local;
    c->held.ring_axis = -1;
    npuc_require(op, npuc_layout_fits(held, local->size), NPUC_OUT_OF_BOUNDS);
}

/* Saves the input that the outputs from `out` on are about to overwrite. */
static void hold(npuc_op *op, const convolution *c, const int64_t *out)
{
    unsigned fixed =
        1u | 1u << c->across | (unsigned)c->pointwise << c->along | (unsigned)c->one_plane << 3;
    npuc_index from, to;
    npuc_copy_index(from, out);
    for (int more = npuc_first(op, &op->in[0], fixed, from); more;
         more = npuc_next(op, &op->in[0], fixed, from)) {
        npuc_copy_index(to, from);
        to_held(c, to);
        npuc_put_bytes(op, &c->held, to, npuc_locate(op, &op->in[0], from));
    }
}

static void convolve(npuc_op *op, form form)
{
    const npuc_view *x = &op->in[0], *weights = &op->in[1], *y = &op->out[0];
    uint8_t stack[NPUC_LOCAL_BYTES];
    npuc_memory local;
    convolution c;
    npuc_index out;
    int64_t groups;
    unsigned inner;
    c.weighted = weighted_of(op);
    c.form = form;
    for (size_t axis = 0; axis < 2; axis++) {
        c.stride[axis] = npuc_positive(op, "stride", axis);
        c.dilation[axis] = npuc_positive(op, "dilation", axis);
        c.before[axis] = form == TRANSPOSED ? npuc_integer(op, "offset", axis, 0)
                                            : npuc_integer(op, "padding", 2 * axis, 0);
    }
    if (!npuc_has_rank(op, x, 4) || !npuc_has_rank(op, weights, 4) || !npuc_has_rank(op, y, 4))
        return;
    groups = form == DEPTHWISE ? x->at.shape[3] : npuc_positive(op, "groups", 0);
    if (!npuc_require(op,
                      groups > 0 && y->at.shape[3] >= groups && npuc_element_count(&weights->at),
                      NPUC_MALFORMED))
        return;
    c.depth = form == DEPTHWISE ? 1 : weights->at.shape[3];
    c.per_group = y->at.shape[3] / groups;
    c.in_place = x->memory == y->memory && x->at.address == y->at.address && x->ring_axis < 0 &&
                 y->ring_axis < 0 && npuc_element_count(&x->at);
    c.pointwise = weights->at.shape[1] == 1 && weights->at.shape[2] == 1;
    c.one_plane = c.in_place && form == DEPTHWISE && c.per_group == 1;
    c.across = x->at.strides[1] < x->at.strides[2] ? 2 : 1;
    c.along = 3 - c.across;
    local.name = "";
    local.data = local.writable = op->machine->local ? op->machine->local : stack;
    local.size = op->machine->local ? op->machine->local_size : sizeof stack;
    if (c.in_place) prepare_held(op, &c, &local);
    /* Samples, then planes if they are apart, then rows, pixels and channels. */
    inner = c.one_plane ? 0x6 : 0xe;
    out[1] = out[2] = out[3] = 0;
    for (int more = npuc_first(op, y, inner, out); more; more = npuc_next(op, y, inner, out)) {
        int64_t first = c.one_plane ? out[3] : 0, last = c.one_plane ? out[3] : y->at.shape[3] - 1;
        for (out[c.across] = 0; out[c.across] < y->at.shape[c.across]; out[c.across]++) {
            for (out[c.along] = 0; out[c.along] < y->at.shape[c.along] && op->status == NPUC_OK;
                 out[c.along]++) {
                out[3] = first;
                if (c.in_place && (c.pointwise || !out[c.along])) hold(op, &c, out);
                for (; out[3] <= last; out[3]++) npuc_put(op, y, out, convolve_one(op, &c, out));
            }
        }
        out[3] = first;
    }
}

void npuc_conv(npuc_op *op) { convolve(op, PLAIN); }

void npuc_depthwise_conv(npuc_op *op) { convolve(op, DEPTHWISE); }

void npuc_conv_transpose(npuc_op *op) { convolve(op, TRANSPOSED); }

void npuc_dense(npuc_op *op)
{
    const npuc_view *x = &op->in[0], *y = &op->out[0];
    weighted w = weighted_of(op);
    npuc_index out, from, tap = {0};
    if (!npuc_has_rank(op, &op->in[1], 2) || !npuc_has_rank(op, y, 2) ||
        !npuc_require(op, x->at.rank >= 2, NPUC_MALFORMED))
        return;
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out)) {
        unsigned fixed = 1u | 1u << (x->at.rank - 1);
        int64_t sum = 0, count = x->at.shape[x->at.rank - 1], zero = weight_zero(op, &w, out[1]);
        from[0] = out[0];
        from[x->at.rank - 1] = tap[1] = 0;
        tap[0] = out[1];
        for (int rows = npuc_first(op, x, fixed, from); rows;
             rows = npuc_next(op, x, fixed, from), tap[1] += count) {
            strand inputs = strand_of(op, x, from, count, w.input_zero),
                   taps = strand_of(op, &op->in[1], tap, count, zero);
            sum = NPUC_PLUS(sum, dot(op, inputs, taps, count));
        }
        npuc_put(op, y, out, with_bias(op, &w, sum, out[1]));
    }
}

void npuc_matmul(npuc_op *op)
{
    const npuc_view *a = &op->in[0], *b = &op->in[1], *y = &op->out[0];
    int64_t zeros[2] = {npuc_zero_point(op, "input_zeros", 0),
                        npuc_zero_point(op, "input_zeros", 1)};
    finisher f = {0, 0, {0, 0}, NULL};
    npuc_index out, left, right;
    if (op->input_count > 2)
        f = finisher_of(op, 2);
    else
        f.clamp = npuc_clamp(op);
    npuc_require(op, a->at.rank >= 2 && b->at.rank >= 2, NPUC_MALFORMED);
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out)) {
        int64_t sum = 0;
        npuc_broadcast(op, a, out, left);
        npuc_broadcast(op, b, out, right);
        for (int64_t n = 0; n < a->at.shape[a->at.rank - 1]; n++) {
            left[a->at.rank - 1] = right[b->at.rank - 2] = n;
            sum = NPUC_PLUS(sum, NPUC_TIMES(NPUC_MINUS(npuc_get(op, a, left), zeros[0]),
                                            NPUC_MINUS(npuc_get(op, b, right), zeros[1])));
        }
        sum = f.scales ? finish(op, &f, sum, 0) : npuc_load((const uint8_t *)&sum, y->at.type);
        npuc_put(op, y, out, npuc_bound(sum, f.clamp.low, f.clamp.high));
    }
}
