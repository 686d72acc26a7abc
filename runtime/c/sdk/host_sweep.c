/* Staging an image, and taking its windows a block of pixels at a time. */
#include "host_plan.h"

#define FREE_PADDING (1 << 20) /* Beyond this, padding may at most equal the tensors' own size. */

int32_t npuc_staging_shift(unsigned type, unsigned staged_type)
{
    return type == staged_type || staged_type == NPUC_INT16 ? 0 : type == NPUC_INT8 ? 128 : -128;
}

static int has_packed_pixels(const npuc_view *view)
{
    return view->ring_axis != 3 &&
           (view->shape[3] == 1 || view->strides[3] == (ptrdiff_t)npuc_type_size(view->type));
}

static int has_packed_rows(const npuc_view *view)
{
    ptrdiff_t pixel = (ptrdiff_t)(view->shape[3] * npuc_type_size(view->type));
    return has_packed_pixels(view) && view->ring_axis != 2 &&
           (view->shape[2] == 1 || view->strides[2] == pixel);
}

int npuc_plan_sweep(npuc_program *program, npuc_sweep *s, const npuc_view *x, const npuc_view *y)
{
    const npuc_window *w = &s->window;
    uint64_t sizes[2];
    double bytes;
    if (!npuc_count(x) || !npuc_count(y) || w->before[0] < 0 || w->before[1] < 0) return 0;
    for (int axis = 0; axis < 2; axis++) {
        uint64_t read = (uint64_t)(y->shape[axis + 1] - 1) * (uint64_t)w->stride[axis] +
                        (uint64_t)(w->size[axis] - 1) * (uint64_t)w->dilation[axis] + 1;
        uint64_t held = (uint64_t)w->before[axis] + x->shape[axis + 1];
        sizes[axis] = read > held ? read : held;
    }
    s->pixel_bytes = (ptrdiff_t)(x->shape[3] * npuc_type_size(s->staged_type));
    bytes = (double)sizes[0] * (double)sizes[1] * (double)s->pixel_bytes * x->shape[0];
    if (bytes > INT32_MAX || bytes > FREE_PADDING + 4.0 * npuc_count(x) + npuc_count(y)) return 0;
    s->height = (uint32_t)sizes[0];
    s->width = (uint32_t)sizes[1];
    s->row_bytes = s->pixel_bytes * (ptrdiff_t)s->width;
    s->x = *x;
    s->y = *y;
    if (!has_packed_rows(x) && !npuc_stage(program, NPUC_FIRST, &s->x, &s->gather)) return 0;
    if ((s->may_fail || !(s->fold > 1 ? has_packed_rows(y) : has_packed_pixels(y))) &&
        !npuc_stage(program, NPUC_RESULT, &s->y, &s->scatter))
        return 0;
    return (s->image = npuc_scratch(program, NPUC_SECOND, (size_t)bytes)) != NULL;
}

int32_t npuc_tap_offset(const npuc_sweep *s, int32_t row, int32_t column)
{
    return (int32_t)(row * s->window.dilation[0] * s->row_bytes +
                     column * s->window.dilation[1] * s->pixel_bytes);
}

static void pad(const npuc_sweep *s, uint8_t *from, uint8_t *to)
{
    int16_t code = (int16_t)s->padding;
    if (from == to) return;
    if (s->staged_type != NPUC_INT16 || code == 0)
        memset(from, code & 0xff, (size_t)(to - from));
    else
        for (int16_t *at = (int16_t *)from; at != (int16_t *)to; at++) *at = code;
}

static void stage_image(const npuc_sweep *s, const npuc_isa *isa)
{
    const npuc_view *x = &s->x;
    const ptrdiff_t sample_bytes = s->row_bytes * (ptrdiff_t)s->height;
    uint8_t *done = s->image;
    if (s->height == x->shape[1] && s->width == x->shape[2] && npuc_is_packed(x)) {
        isa->recode(done, s->staged_type, x->data, x->type, npuc_count(x));
        return;
    }
    for (uint32_t sample = 0; sample < x->shape[0]; sample++) {
        uint8_t *first = s->image + (ptrdiff_t)sample * sample_bytes +
                         s->window.before[0] * s->row_bytes + s->window.before[1] * s->pixel_bytes;
        for (uint32_t row = 0; row < x->shape[1]; row++) {
            uint8_t *to = first + (ptrdiff_t)row * s->row_bytes;
            pad(s, done, to);
            isa->recode(to, s->staged_type,
                        x->data + npuc_offset(x, 0, sample) + npuc_offset(x, 1, row), x->type,
                        x->shape[2] * x->shape[3]);
            done = to + (ptrdiff_t)x->shape[2] * s->pixel_bytes;
        }
    }
    pad(s, done, s->image + (ptrdiff_t)x->shape[0] * sample_bytes);
}

static int flush(npuc_block *block, int (*compute)(void *, const npuc_block *), void *plan)
{
    int fits;
    for (uint32_t n = block->count; n < NPUC_BLOCK && n % NPUC_TILE_ROWS; n++)
        block->inputs[n] = block->inputs[n - 1];
    fits = compute(plan, block);
    block->first += block->count;
    block->count = 0;
    return fits;
}

npuc_status npuc_run_sweep(const npuc_sweep *s, const npuc_isa *isa,
                           int (*compute)(void *, const npuc_block *), void *plan)
{
    const npuc_view *y = &s->y;
    const uint32_t width = y->shape[2], fold = s->fold;
    const ptrdiff_t step = s->window.stride[1] * s->pixel_bytes;
    npuc_block block;
    uint32_t count = 0;
    int fits = 1;
    npuc_run_transfer(&s->gather);
    stage_image(s, isa);
    block.first = 0;
    for (uint32_t sample = 0; sample < y->shape[0]; sample++) {
        for (uint32_t row = 0; row < y->shape[1]; row++) {
            const uint8_t *input =
                s->image +
                (sample * s->height + row * (uint32_t)s->window.stride[0]) * s->row_bytes;
            uint8_t *output = y->data + npuc_offset(y, 0, sample) + npuc_offset(y, 1, row);
            for (uint32_t column = 0; column < width; column += fold) {
                block.inputs[count] = input + (ptrdiff_t)column * step;
                block.outputs[count] = output + npuc_offset(y, 2, column);
                if (++count < NPUC_BLOCK) continue;
                block.count = count, count = 0;
                fits &= flush(&block, compute, plan);
            }
        }
    }
    if ((block.count = count)) fits &= flush(&block, compute, plan);
    if (fits) npuc_run_transfer(&s->scatter);
    return fits ? NPUC_OK : NPUC_OVERFLOW;
}
