/* Kernels that move elements without changing them. */
#include "arithmetic.h"

static void move(npuc_op *op, const npuc_view *x, const int64_t *from, const int64_t *out)
{
    if (npuc_require(op, x->at.type == op->out[0].at.type, NPUC_MALFORMED))
        npuc_put_bytes(op, &op->out[0], out, npuc_locate(op, x, from));
}

void npuc_copy(npuc_op *op)
{
    const npuc_view *x = &op->in[0], *y = &op->out[0];
    npuc_index out, from;
    npuc_require(op, npuc_element_count(&x->at) == npuc_element_count(&y->at), NPUC_MALFORMED);
    npuc_first(op, x, 0, from);
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out)) {
        move(op, x, from, out);
        npuc_next(op, x, 0, from);
    }
}

void npuc_spread(npuc_op *op)
{
    const npuc_view *x = &op->in[0], *y = &op->out[0];
    npuc_index out, from;
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out))
        move(op, x, npuc_broadcast(op, x, out, from), out);
}

void npuc_transpose(npuc_op *op)
{
    const npuc_view *x = &op->in[0], *y = &op->out[0];
    unsigned order[NPUC_MAX_RANK];
    npuc_index out, from = {0};
    for (unsigned axis = 0; axis < y->at.rank; axis++)
        order[axis] = npuc_axis(op, "permutation", axis, x);
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out)) {
        for (unsigned axis = 0; axis < y->at.rank; axis++) from[order[axis]] = out[axis];
        move(op, x, from, out);
    }
}

void npuc_slice(npuc_op *op)
{
    const npuc_view *y = &op->out[0];
    npuc_index out, start, step, from = {0};
    for (unsigned axis = 0; axis < y->at.rank; axis++) {
        start[axis] = npuc_integer(op, "start", axis, 0);
        step[axis] = npuc_integer(op, "step", axis, 1);
    }
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out)) {
        for (unsigned axis = 0; axis < y->at.rank; axis++)
            from[axis] = start[axis] + out[axis] * step[axis];
        move(op, &op->in[0], from, out);
    }
}

void npuc_pad(npuc_op *op)
{
    const npuc_view *x = &op->in[0], *y = &op->out[0];
    double value = npuc_real(op, "value", 0, 0);
    union {
        int64_t whole;
        float narrow;
        double wide;
    } filler;
    npuc_index out, before, from = {0};
    filler.whole = y->at.type == NPUC_BOOL ? value != 0 : npuc_floor(value);
    if (y->at.type == NPUC_FLOAT32) filler.narrow = (float)value;
    if (y->at.type == NPUC_FLOAT64) filler.wide = value;
    npuc_require(op, y->at.type != NPUC_FLOAT16 || value == 0, NPUC_UNSUPPORTED);
    npuc_has_rank(op, x, y->at.rank);
    for (unsigned axis = 0; axis < y->at.rank; axis++)
        before[axis] = npuc_integer(op, "before", axis, 0);
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out)) {
        int inside = 1;
        for (unsigned axis = 0; axis < y->at.rank; axis++) {
            from[axis] = out[axis] - before[axis];
            inside &= from[axis] >= 0 && from[axis] < x->at.shape[axis];
        }
        if (inside)
            move(op, x, from, out);
        else
            npuc_put_bytes(op, y, out, &filler);
    }
}

void npuc_concat(npuc_op *op)
{
    unsigned axis = npuc_axis(op, "axis", 0, &op->out[0]);
    npuc_reader inputs = op->inputs;
    npuc_index from, out;
    int64_t start = 0;
    for (size_t n = 0; n < op->input_count && npuc_ready(op); n++) {
        npuc_view x;
        npuc_read_view(op, &inputs, &x);
        if (!npuc_has_rank(op, &x, op->out[0].at.rank)) return;
        for (int more = npuc_first(op, &x, 0, from); more; more = npuc_next(op, &x, 0, from)) {
            npuc_copy_index(out, from);
            out[axis] += start;
            move(op, &x, from, out);
        }
        start += x.at.shape[axis];
    }
}

/* A negative index counts from the end. */
static int64_t picked(npuc_op *op, const int64_t *at, unsigned axis)
{
    int64_t index = npuc_get(op, &op->in[1], at), size = op->in[0].at.shape[axis];
    return npuc_require(op, index >= -size && index < size, NPUC_BAD_INDEX)
               ? index + (index < 0) * size
               : 0;
}

void npuc_gather(npuc_op *op)
{
    const npuc_view *x = &op->in[0], *y = &op->out[0];
    unsigned axis = npuc_axis(op, "axis", 0, x), rank = op->in[1].at.rank;
    npuc_index out, from;
    npuc_has_rank(op, y, x->at.rank + rank - 1u);
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out)) {
        for (unsigned n = 0; n < x->at.rank; n++)
            from[n] = n < axis   ? out[n]
                      : n > axis ? out[n + rank - 1]
                                 : picked(op, out + axis, axis);
        move(op, x, from, out);
    }
}

void npuc_gather_nd(npuc_op *op)
{
    const npuc_view *x = &op->in[0], *indices = &op->in[1], *y = &op->out[0];
    int64_t shared = npuc_integer(op, "batch_axes", 0, 0), last = indices->at.rank - 1, end;
    npuc_index out, at, from;
    if (!npuc_require(op, shared >= 0 && shared <= last, NPUC_MALFORMED)) return;
    end = shared + indices->at.shape[last];
    npuc_require(op, end <= x->at.rank && y->at.rank == last + x->at.rank - end, NPUC_MALFORMED);
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out)) {
        npuc_copy_index(at, out);
        for (int64_t n = 0; n < x->at.rank; n++) {
            at[last] = n - shared;
            from[n] = n < shared ? out[n]
                      : n < end  ? picked(op, at, (unsigned)n)
                                 : out[last + n - end];
        }
        move(op, x, from, out);
    }
}

void npuc_blocks(npuc_op *op)
{
    static const char *const directions[] = {"space_to_depth", "depth_to_space", "space_to_batch",
                                             "batch_to_space", NULL};
    int direction = npuc_choice(op, "direction", directions), to_space = direction & 1;
    int channels_major = (int)npuc_integer(op, "channels_major", 0, 0);
    const npuc_view *image = to_space ? &op->out[0] : &op->in[0];
    int64_t rows = npuc_positive(op, "block", 0), columns = npuc_positive(op, "block", 1);
    npuc_index pixel, packed;
    if (!npuc_has_rank(op, &op->in[0], 4) || !npuc_has_rank(op, &op->out[0], 4)) return;
    npuc_require(op, rows <= image->at.shape[1] && columns <= image->at.shape[2], NPUC_MALFORMED);
    for (int more = npuc_first(op, image, 0, pixel); more; more = npuc_next(op, image, 0, pixel)) {
        int64_t place = pixel[1] % rows * columns + pixel[2] % columns;
        npuc_copy_index(packed, pixel);
        packed[1] /= rows;
        packed[2] /= columns;
        if (direction >= 2)
            packed[0] += place * image->at.shape[0];
        else if (channels_major)
            packed[3] = pixel[3] * rows * columns + place;
        else
            packed[3] += place * image->at.shape[3];
        move(op, &op->in[0], to_space ? packed : pixel, to_space ? pixel : packed);
    }
}
