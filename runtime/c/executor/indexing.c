/* Kernels that pick runs of elements by their positions in row-major order. */
#include "instruction.h"

/* The elements of some axes. The view must not be empty. */
static uint32_t size_of(const npuc_view *view, int first, int stop)
{
    uint32_t size = 1;
    while (first < stop) size *= view->shape[first++];
    return size;
}

/* A negative index counts from the end. */
static uint32_t picked(npuc_op *op, uint32_t position, uint32_t size)
{
    int64_t index = npuc_load(npuc_element(&op->in[1], position), op->in[1].type);
    npuc_require(op, index >= -(int64_t)size && index < size, NPUC_BAD_INDEX);
    return (uint32_t)index + (index < 0 ? size : 0);
}

static int picks_something(npuc_op *op)
{
    return npuc_expect(op, op->in[0].type == op->out[0].type) && npuc_count(op->out) &&
           npuc_require(op, npuc_count(op->in) > 0, NPUC_BAD_INDEX);
}

NPUC_KERNEL(gather, 2, 1, ON_ANYTHING)
{
    const npuc_view *x = op->in, *y = op->out;
    int axis = npuc_axis(op, "axis", 0, x);
    uint32_t count = npuc_count(&op->in[1]), size = x->shape[axis], outer, run;
    if (!picks_something(op)) return;
    outer = size_of(x, 0, axis), run = size_of(x, axis + 1, x->rank);
    npuc_expect(op, (uint64_t)outer * run * count == npuc_count(y));
    for (uint32_t n = 0; npuc_ready(op) && n < outer * count; n++) {
        uint32_t index = picked(op, n % count, size);
        if (npuc_ready(op)) npuc_copy_run(y, n * run, x, (n / count * size + index) * run, run);
    }
}

NPUC_KERNEL(gather_nd, 2, 1, ON_ANYTHING)
{
    const npuc_view *x = op->in, *indices = &op->in[1], *y = op->out;
    int shared = npuc_integer(op, "batch_axes", 0, 0), last = indices->rank - 1;
    uint32_t depth, samples, count, run;
    if (!npuc_expect(op, shared >= 0 && shared <= last) || !picks_something(op)) return;
    depth = indices->shape[last];
    if (!npuc_expect(op, (uint32_t)shared + depth <= x->rank)) return;
    samples = size_of(x, 0, shared), run = size_of(x, shared + (int)depth, x->rank);
    count = npuc_count(y) / run;
    npuc_expect(op, count * run == npuc_count(y) && count % samples == 0 &&
                        (uint64_t)count * depth == npuc_count(indices));
    for (uint32_t n = 0; npuc_ready(op) && n < count; n++) {
        uint32_t position = n / (count / samples);
        for (uint32_t axis = 0; axis < depth; axis++) {
            uint32_t size = x->shape[(uint32_t)shared + axis];
            position = position * size + picked(op, n * depth + axis, size);
        }
        if (npuc_ready(op)) npuc_copy_run(y, n * run, x, position * run, run);
    }
}

NPUC_KERNEL(blocks, 1, 1, ON_ANYTHING)
{
    int direction = npuc_choice(op, "direction",
                                "space_to_depth\0depth_to_space\0space_to_batch\0batch_to_space\0");
    int to_space = direction & 1, in_batch = direction >= 2;
    int channels_major = !in_batch && npuc_integer(op, "channels_major", 0, 0);
    const npuc_view *x = op->in, *y = op->out;
    const uint32_t *image = (to_space ? y : x)->shape;
    uint32_t rows = npuc_positive(op, "block", 0), columns = npuc_positive(op, "block", 1);
    uint32_t count = npuc_count(y), run = channels_major ? 1 : image[3], area = rows * columns;
    npuc_expect(op, x->type == y->type && x->rank == 4 && y->rank == 4 && npuc_count(x) == count &&
                        image[1] % rows == 0 && image[2] % columns == 0);
    for (uint32_t at = 0; npuc_ready(op) && at < count; at += run) {
        uint32_t channel = at % image[3], column = at / image[3] % image[2];
        uint32_t row = at / image[3] / image[2]; /* It counts on through the samples. */
        uint32_t place = row % rows * columns + column % columns;
        uint32_t block = row / rows * (image[2] / columns) + column / columns;
        uint32_t packed = in_batch         ? place * (count / area) + block * image[3]
                          : channels_major ? (block * image[3] + channel) * area + place
                                           : (block * area + place) * image[3];
        npuc_copy_run(y, to_space ? at : packed, x, to_space ? packed : at, run);
    }
}
