/* Convolutions without a heap. They work a line at a time, which is a row or a column. */
#include "convolution.h"

typedef struct {
    npuc_patches patches;
    npuc_convolution c;
    const npuc_view *x;
    int across, along; /* The axis that counts the lines, and the one within a line. */
    uint32_t at[4];    /* The first patch's sample, row, column, and first input channel. */
    int32_t zero;
    /* In place, the input that is overwritten but still needed lies in `held`: a pixel or two for a
     * 1x1 filter, and otherwise the last few lines, of one plane for a depthwise filter. */
    int holds, pointwise, one_plane;
    npuc_view held;
} job;

void npuc_read_convolution(npuc_op *op, npuc_form form, npuc_part part, npuc_convolution *c)
{
    npuc_view *weights = &op->in[1];
    uint32_t inputs = op->in[0].shape[3];
    int transposed = form == NPUC_TRANSPOSED;
    if (form == NPUC_DEPTHWISE) npuc_swap_axes(weights, 0, 3);
    npuc_read_weighted(op, part, &c->weighted);
    npuc_read_window(op, weights->shape + 1, transposed ? "offset" : "padding", transposed ? 1 : 2,
                     &c->window);
    c->form = form;
    c->groups = form == NPUC_DEPTHWISE ? inputs : npuc_positive(op, "groups", 0);
    c->group_inputs = weights->shape[3];
    c->group_outputs = c->groups ? c->weighted.channels / c->groups : 0;
    npuc_expect(op, weights->rank == 4 && (uint64_t)c->groups * c->group_inputs == inputs &&
                        c->groups * c->group_outputs == c->weighted.channels);
}

/* The input's row or column that a tap reads for an output's. It may lie outside the input. */
NPUC_INLINE uint32_t source(const job *j, int axis, uint32_t output, uint32_t tap)
{
    const npuc_window *w = &j->c.window;
    int32_t reach = (int32_t)tap * w->dilation[axis - 1], at;
    if (j->c.form != NPUC_TRANSPOSED)
        return (uint32_t)((int32_t)output * w->stride[axis - 1] + reach - w->before[axis - 1]);
    at = (int32_t)output + w->before[axis - 1] - reach;
    return at % w->stride[axis - 1] ? UINT32_MAX : (uint32_t)(at / w->stride[axis - 1]);
}

/* The first pixel of a line of the input, wherever it now lies, and the view that it belongs to. */
static const uint8_t *line_of(const job *j, uint32_t line, const npuc_view **view)
{
    const npuc_view *x = *view = j->x;
    if (!j->holds || line > j->at[j->across])
        return x->data + npuc_offset(x, 0, j->at[0]) + npuc_offset(x, j->across, line);
    x = *view = &j->held;
    return x->data + (ptrdiff_t)(line % x->shape[j->across]) * x->strides[j->across];
}

/* A pixel's place in that view's line. */
NPUC_INLINE ptrdiff_t pixel_offset(const job *j, const npuc_view *view, uint32_t pixel)
{
    return npuc_offset(view, j->along,
                       view != j->x && j->pointwise ? pixel % view->shape[j->along] : pixel);
}

static void gather_patch(const npuc_patches *patches, unsigned which, uint32_t first,
                         uint32_t count, int16_t *to)
{
    const job *j = (const job *)patches;
    const uint32_t depth = j->c.group_inputs, width = (uint32_t)j->c.window.size[1];
    const int16_t padding = (int16_t)(j->c.weighted.input_zero - j->zero);
    uint32_t tap = first / depth, channel = first % depth, from[3], length;
    for (; count; tap++, channel = 0, to += length, count -= length) {
        const npuc_view *x = j->x;
        const uint8_t *pixel;
        length = depth - channel < count ? depth - channel : count;
        from[1] = source(j, 1, j->at[1] + (j->along == 1 ? which : 0), tap / width);
        from[2] = source(j, 2, j->at[2] + (j->along == 2 ? which : 0), tap % width);
        if (from[1] >= x->shape[1] || from[2] >= x->shape[2]) {
            for (uint32_t n = 0; n < length; n++) to[n] = padding;
            continue;
        }
        pixel = line_of(j, from[j->across], &x);
        pixel += pixel_offset(j, x, from[j->along]);
        channel += j->at[3];
        if (x->ring_axis == 3)
            for (uint32_t n = 0; n < length; n++)
                npuc_widen(to + n, 1, pixel + npuc_offset(x, 3, channel + n), 0, 1, x->type,
                           j->zero);
        else
            npuc_widen(to, 1, pixel + npuc_offset(x, 3, channel), x->strides[3], length, x->type,
                       j->zero);
    }
}

static void prepare_held(npuc_op *op, job *j, uint8_t *local, size_t room)
{
    npuc_view *held = &j->held;
    uint64_t size;
    *held = *j->x;
    held->shape[0] = 1;
    held->shape[j->across] = j->pointwise ? 1 : (uint32_t)j->c.window.before[j->across - 1] + 1;
    if (j->pointwise) held->shape[j->along] = 1;
    if (j->one_plane) held->shape[3] = 1;
    size = (uint64_t)held->shape[j->across] * (held->shape[j->along] * held->shape[3]);
    size *= npuc_type_size(held->type);
    if (!npuc_require(op, size && size <= room, NPUC_OUT_OF_BOUNDS)) return;
    if (j->pointwise && 2 * size <= room) held->shape[j->along] = 2;
    npuc_pack(held, local);
    if (j->one_plane) held->strides[3] = 0;
}

/* Saves some pixels of the present line, which its outputs are about to overwrite. */
static void hold(const job *j, uint32_t first, uint32_t count)
{
    const npuc_view *x = j->x, *held;
    const uint8_t *from =
        x->data + npuc_offset(x, 0, j->at[0]) + npuc_offset(x, j->across, j->at[j->across]);
    uint8_t *to = (uint8_t *)line_of(j, j->at[j->across], &held);
    int wide = x->type == NPUC_INT16;
    /* One plane is copied along the line, and several a pixel at a time. */
    int axis = j->one_plane ? j->along : 3;
    const ptrdiff_t to_stride = held->strides[axis], stride = x->strides[axis];
    uint32_t length = j->one_plane ? count : x->shape[3];
    if (j->one_plane) from += npuc_offset(x, 3, j->at[3]), count = 1;
    for (uint32_t pixel = first; pixel < first + count; pixel++) {
        for (int byte = 0; byte <= wide; byte++) {
            uint8_t *copy = to + pixel_offset(j, held, pixel) + byte;
            const uint8_t *original = from + npuc_offset(x, j->along, pixel) + byte;
            for (ptrdiff_t n = 0; n < (ptrdiff_t)length; n++)
                copy[n * to_stride] = original[n * stride];
        }
    }
}

/* Computes the present line for some groups. */
static void weigh_line(npuc_op *op, job *j, uint32_t first, uint32_t stop)
{
    const npuc_view *y = op->out;
    const uint32_t most = j->holds && j->pointwise ? j->held.shape[j->along] : 2;
    const uint32_t outputs = j->c.group_outputs, length = y->shape[j->along];
    uint8_t *line =
        y->data + npuc_offset(y, 0, j->at[0]) + npuc_offset(y, j->across, j->at[j->across]);
    for (uint32_t pixel = 0; pixel < length; pixel += most) {
        j->at[j->along] = pixel;
        j->patches.outputs.number = (j->at[0] * y->shape[1] + j->at[1]) * y->shape[2] + j->at[2];
        j->patches.outputs.count = length - pixel < most ? 1 : most;
        j->patches.outputs.pixel = line + npuc_offset(y, j->along, pixel);
        j->patches.outputs.next = line +
                                  npuc_offset(y, j->along, pixel + j->patches.outputs.count - 1) -
                                  j->patches.outputs.pixel;
        if (j->holds && j->pointwise) hold(j, pixel, j->patches.outputs.count);
        for (uint32_t group = first; group < stop; group++) {
            j->at[3] = group * j->c.group_inputs;
            npuc_weigh(op, &j->c.weighted, &j->patches, group * outputs, (group + 1) * outputs);
        }
    }
}

static void weigh_lines(npuc_op *op, job *j, uint32_t first, uint32_t stop)
{
    for (j->at[j->across] = 0; j->at[j->across] < op->out[0].shape[j->across]; j->at[j->across]++) {
        if (j->holds && !j->pointwise) hold(j, 0, j->x->shape[j->along]);
        weigh_line(op, j, first, stop);
    }
}

typedef int npuc_shortcut(npuc_op *op, const npuc_convolution *c, int16_t *room, int32_t size);

static void convolve(npuc_op *op, npuc_form form, npuc_part part, npuc_shortcut *shortcut)
{
    const npuc_view *x = op->in, *y = op->out;
    const npuc_machine *machine = op->machine;
    int16_t stack[(NPUC_LOCAL_BYTES + 1) / 2];
    job j;
    npuc_read_convolution(op, form, part, &j.c);
    if (op->status != NPUC_OK || !npuc_count(y)) return;
    if (shortcut && shortcut(op, &j.c, stack, NPUC_LOCAL_BYTES / 2)) return;
    j.patches.gather = gather_patch;
    j.x = x;
    j.zero = npuc_gathered_zero(x->type, j.c.weighted.input_zero);
    j.along = npuc_line_axis(op);
    j.across = 3 - j.along;
    j.patches.outputs.spacing = j.along == 1 ? y->shape[2] : 1;
    j.pointwise = j.c.window.size[0] == 1 && j.c.window.size[1] == 1;
    j.holds = npuc_is_in_place(op);
    j.one_plane = j.holds && form == NPUC_DEPTHWISE && j.c.group_outputs == 1;
    /* A short patch of a 1x1 filter is gathered whole before any of its outputs is written. */
    if (j.pointwise && j.c.groups == 1 && x->shape[3] <= NPUC_PATCH_TERMS) j.holds = 0;
    if (j.holds && npuc_expect(op, x->shape[1] == y->shape[1] && x->shape[2] == y->shape[2]))
        prepare_held(op, &j, machine->local ? machine->local : (uint8_t *)stack,
                     machine->local ? machine->local_size : NPUC_LOCAL_BYTES);
    for (j.at[0] = 0; npuc_ready(op) && j.at[0] < y->shape[0]; j.at[0]++) {
        if (!j.one_plane) weigh_lines(op, &j, 0, j.c.groups);
        for (uint32_t group = 0; j.one_plane && group < j.c.groups; group++)
            weigh_lines(op, &j, j.at[3] = group, group + 1);
    }
}

NPUC_KERNEL(conv, 4, 1, ON_INTEGERS) { convolve(op, NPUC_PLAIN, npuc_whole, NULL); }

NPUC_KERNEL(conv_accumulate, 2, 1, ON_INTEGERS)
{
    convolve(op, NPUC_PLAIN, npuc_read_part(op, 4), NULL);
}

NPUC_KERNEL(depthwise_conv, 4, 1, ON_INTEGERS)
{
    convolve(op, NPUC_DEPTHWISE, npuc_whole, npuc_filter_planes);
}

NPUC_KERNEL(conv_transpose, 4, 1, ON_CODES) { convolve(op, NPUC_TRANSPOSED, npuc_whole, NULL); }
