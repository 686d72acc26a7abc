/* Kernels that move elements without changing them. Each is a copy between two views. */
#include "instruction.h"

static int keeps_type_and_rank(npuc_op *op, const npuc_view *x)
{
    return npuc_expect(op, x->type == op->out[0].type && x->rank == op->out[0].rank);
}

static void copy(npuc_op *op, npuc_view *to, npuc_view *from)
{
    if (npuc_expect(op, to->type == from->type && npuc_same_shape(to, from)) && npuc_ready(op))
        npuc_copy_view(to, from);
}

/* Gives a packed view another shape. */
static void reshape(npuc_view *view, const npuc_view *like)
{
    uint8_t *data = view->data;
    *view = *like;
    npuc_pack(view, data);
}

NPUC_KERNEL(copy, 1, 1, ON_ANYTHING)
{
    npuc_view *x = op->in, *y = op->out;
    if (!npuc_expect(op, x->type == y->type && npuc_count(x) == npuc_count(y))) return;
    if (npuc_is_packed(x))
        reshape(x, y);
    else if (npuc_is_packed(y))
        reshape(y, x);
    if (npuc_same_shape(x, y)) {
        copy(op, y, x);
    } else if (npuc_ready(op)) {
        npuc_merge_axes(&x, 1);
        npuc_merge_axes(&y, 1);
        npuc_copy_run(y, 0, x, 0, npuc_count(y));
    }
}

NPUC_KERNEL(broadcast, 1, 1, ON_ANYTHING)
{
    if (npuc_expect(op, npuc_broadcast(op->in, op->out))) copy(op, op->out, op->in);
}

NPUC_KERNEL(transpose, 1, 1, ON_ANYTHING)
{
    const npuc_view *x = op->in;
    npuc_view turned = *x;
    unsigned taken = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        int source = npuc_axis(op, "permutation", (size_t)axis, x);
        taken |= 1u << source;
        turned.shape[axis] = x->shape[source];
        turned.strides[axis] = x->strides[source];
        if (source == x->ring_axis) turned.ring_axis = (int8_t)axis;
    }
    npuc_expect(op, taken + 1 == 1u << x->rank);
    copy(op, op->out, &turned);
}

NPUC_KERNEL(slice, 1, 1, ON_ANYTHING)
{
    npuc_view *x = op->in, *y = op->out;
    int32_t ring_start = 0, ring_step = 1;
    int ring = x->ring_axis;
    if (!keeps_type_and_rank(op, x) || !npuc_count(y)) return;
    for (int axis = 0; axis < y->rank; axis++) {
        int32_t start = npuc_integer(op, "start", (size_t)axis, 0);
        int32_t step = npuc_integer(op, "step", (size_t)axis, 1);
        int64_t last = start + (int64_t)step * (y->shape[axis] - 1);
        if (!npuc_expect(op, start >= 0 && (uint32_t)start < x->shape[axis] && last >= 0 &&
                                 last < x->shape[axis]))
            return;
        if (axis == ring && step != 1) {
            ring_start = start, ring_step = step;
            continue;
        }
        npuc_narrow(x, axis, (uint32_t)start, y->shape[axis]);
        if (y->shape[axis] > 1) x->strides[axis] *= step;
    }
    if (ring_step == 1) copy(op, y, x);
    /* Steps through a ring are no view, so it is taken an index at a time. */
    for (uint32_t index = 0; ring_step != 1 && index < y->shape[ring]; index++) {
        npuc_view to = *y, from = *x;
        npuc_narrow(&to, ring, index, 1);
        npuc_narrow(&from, ring, (uint32_t)(ring_start + (int32_t)index * ring_step), 1);
        copy(op, &to, &from);
    }
}

static void fill(npuc_op *op, const npuc_view *whole, int axis, uint32_t first, uint32_t count,
                 uint8_t *value)
{
    npuc_view part = *whole, filler;
    npuc_narrow(&part, axis, first, count);
    filler = part;
    filler.rank = 0;
    npuc_pack(&filler, value);
    npuc_broadcast(&filler, &part);
    copy(op, &part, &filler);
}

NPUC_KERNEL(pad, 1, 1, ON_ANYTHING)
{
    npuc_view *x = op->in, *y = op->out;
    double value = npuc_real(op, "value", 0, 0);
    union {
        int64_t whole;
        float narrow;
        double wide;
    } filler;
    filler.whole = y->type == NPUC_BOOL ? value != 0 : npuc_round(value, NPUC_TO_ZERO);
    if (y->type == NPUC_FLOAT32) filler.narrow = (float)value;
    if (y->type == NPUC_FLOAT64) filler.wide = value;
    npuc_require(op, (y->type != NPUC_FLOAT16 && y->type != NPUC_UINT64) || value == 0,
                 NPUC_UNSUPPORTED);
    if (y->type == NPUC_FLOAT16) npuc_move(&filler, (uint8_t *)&value + 6, 2); /* 0 has a sign. */
    if (!keeps_type_and_rank(op, x)) return;
    for (int axis = 0; axis < y->rank; axis++) {
        uint32_t before = (uint32_t)npuc_integer(op, "before", (size_t)axis, 0);
        uint32_t size = x->shape[axis], all = y->shape[axis];
        if (!npuc_expect(op, before <= all && size <= all - before)) return;
        fill(op, y, axis, 0, before, (uint8_t *)&filler);
        fill(op, y, axis, before + size, all - before - size, (uint8_t *)&filler);
        npuc_narrow(y, axis, before, size);
    }
    copy(op, y, x);
}

NPUC_KERNEL(concat, 1, 1, ON_ANYTHING)
{
    const npuc_view *y = op->out;
    int axis = npuc_axis(op, "axis", 0, y);
    npuc_reader inputs = op->inputs;
    uint32_t start = 0;
    for (size_t n = 0; n < op->input_count && op->status == NPUC_OK; n++) {
        npuc_view *x = op->in, part = *y;
        npuc_read_view(op, &inputs, x, 0);
        if (!npuc_expect(op, x->shape[axis] <= y->shape[axis] - start)) return;
        npuc_narrow(&part, axis, start, x->shape[axis]);
        start += x->shape[axis];
        copy(op, &part, x);
    }
    npuc_expect(op, start == y->shape[axis]);
}
