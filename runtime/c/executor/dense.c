/* Dense layers and matrix products. */
#include "convolution.h"

typedef struct {
    npuc_patches patches;
    const npuc_view *x;
    uint32_t start, depth;
    int32_t zero;
} samples;

static void gather_sample(const npuc_patches *patches, unsigned which, uint32_t first,
                          uint32_t count, int16_t *to)
{
    const samples *s = (const samples *)patches;
    npuc_widen_run(to, s->x, s->start + which * s->depth + first, count, s->zero);
}

void npuc_read_dense(npuc_op *op, npuc_part part, npuc_weighted *w)
{
    const npuc_view *y = op->out;
    npuc_read_weighted(op, part, w);
    npuc_expect(op, y->rank == 2 && (uint64_t)y->shape[0] * w->depth == npuc_count(op->in));
}

static void dense(npuc_op *op, npuc_part part)
{
    const npuc_view *y = op->out;
    npuc_weighted w;
    samples s;
    npuc_read_dense(op, part, &w);
    s.patches.outputs.spacing = 1;
    s.patches.gather = gather_sample;
    s.x = op->in;
    s.depth = w.depth;
    s.zero = npuc_gathered_zero(w.input_type, w.input_zero);
    for (uint32_t sample = 0; npuc_ready(op) && sample < y->shape[0]; sample += 2) {
        s.start = sample * w.depth;
        s.patches.outputs.number = sample;
        s.patches.outputs.count = sample + 1 < y->shape[0] ? 2 : 1;
        s.patches.outputs.pixel = y->data + npuc_offset(y, 0, sample);
        s.patches.outputs.next = y->data + npuc_offset(y, 0, sample + s.patches.outputs.count - 1) -
                                 s.patches.outputs.pixel;
        npuc_weigh(op, &w, &s.patches, 0, w.channels);
    }
}

NPUC_KERNEL(dense, 4, 1, ON_INTEGERS) { dense(op, npuc_whole); }

NPUC_KERNEL(dense_accumulate, 2, 1, ON_INTEGERS) { dense(op, npuc_read_part(op, 4)); }

/* Gives an operand the output's leading axes, and then its own last two. */
static int broadcast_matrices(npuc_view *operand, const npuc_view *y)
{
    npuc_view like = *y;
    if (operand->rank < 2 || y->rank < 2) return 0;
    for (int n = 1; n <= 2; n++) like.shape[y->rank - n] = operand->shape[operand->rank - n];
    return npuc_broadcast(operand, &like);
}

static uint8_t *matrix_of(const npuc_view *view, uint32_t number)
{
    uint8_t *at = view->data;
    for (int axis = view->rank - 3; axis >= 0; number /= view->shape[axis--])
        at += npuc_offset(view, axis, number % view->shape[axis]);
    return at;
}

static int64_t factor(const uint8_t *at, unsigned type, int32_t zero)
{
    return npuc_is_code(type) ? npuc_load_code(at, type) - zero : npuc_load(at, type);
}

static void matmul(npuc_op *op, npuc_part part, int quantized)
{
    npuc_view *a = &op->in[0], *b = &op->in[1], *y = op->out;
    int down = y->rank - 2, across = y->rank - 1;
    int32_t zeros[2] = {0, 0};
    npuc_range clamp = npuc_clamp(op);
    npuc_requantizer q;
    for (size_t n = 0; n < 2 && quantized; n++)
        zeros[n] = npuc_zero_point(op, "input_zeros", n, &op->in[n]);
    if (quantized && part.last && op->status == NPUC_OK)
        npuc_read_requantizer(op, NULL, &op->in[2], 1, &q);
    npuc_expect(op, broadcast_matrices(a, y) && broadcast_matrices(b, y) &&
                        a->shape[down] == y->shape[down] && a->shape[across] == b->shape[down] &&
                        b->shape[across] == y->shape[across]);
    for (uint32_t at = 0, end = npuc_count(y); npuc_ready(op) && at < end; at++) {
        uint32_t row = at / y->shape[across], number = row / y->shape[down];
        const uint8_t *left = matrix_of(a, number) + npuc_offset(a, down, row % y->shape[down]);
        const uint8_t *right = matrix_of(b, number) + npuc_offset(b, across, at % y->shape[across]);
        uint8_t *to = npuc_element(y, at);
        int64_t sum =
            part.earlier ? npuc_load(npuc_element(part.earlier, at), part.earlier->type) : 0;
        for (uint32_t n = 0; n < a->shape[across]; n++)
            sum = NPUC_PLUS(sum,
                            NPUC_TIMES(factor(left + npuc_offset(a, across, n), a->type, zeros[0]),
                                       factor(right + npuc_offset(b, down, n), b->type, zeros[1])));
        if (quantized && part.last) {
            npuc_require(op, npuc_requantize(&q, 0, sum, to), NPUC_OVERFLOW);
        } else {
            sum = npuc_load((const uint8_t *)&sum, y->type);
            npuc_store(to, y->type, npuc_bound(sum, clamp.low, clamp.high));
        }
    }
}

NPUC_KERNEL(matmul, 2, 1, ON_INTEGERS) { matmul(op, npuc_whole, op->input_count > 2); }

NPUC_KERNEL(matmul_accumulate, 2, 1, ON_INTEGERS) { matmul(op, npuc_read_part(op, 3), 1); }
