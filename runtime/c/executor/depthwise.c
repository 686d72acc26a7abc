/* Depthwise convolution of bytes, a plane at a time, through a strip of the lines under the filter.
 *
 * The strip interleaves those lines, so each window is one run of it. Moving its start on by one
 * drops the oldest line and leaves room for the next. So a line is read only once, and before any
 * output overwrites it. */
#include "convolution.h"
#include "dsp.h"

#define MOST_TAPS 64
#define OUTPUTS 16 /* How many are requantised at once. */

typedef struct {
    const npuc_convolution *c;
    int across, along;
    int32_t taps, lines; /* Of the filter: all its taps, and the lines that they lie in. */
    int32_t step;        /* From one window in the strip to the next. */
    int16_t *room, *room_end;
    const uint8_t *input; /* The present planes. */
    uint8_t *output;
    uint32_t channel;
    int16_t filter[MOST_TAPS + 2]; /* In the strip's order, and padded to whole pairs. */
} plane;

static void read_filter(plane *p)
{
    const npuc_weighted *w = &p->c->weighted;
    const int32_t width = p->c->window.size[1];
    npuc_widen_run(p->room, w->weights, p->channel * w->depth, w->depth, w->weight_zero);
    for (int32_t n = 0; n < p->taps; n++)
        p->filter[p->along == 1 ? n : n % width * p->lines + n / width] = p->room[n];
    p->filter[p->taps] = 0;
}

NPUC_OUT_OF_LINE void filter_windows(int64_t *sums, const plane *p, const int16_t *window,
                                     int32_t count)
{
    const int16_t *const end = p->filter + (p->taps + 1) / 2 * 2;
    for (;; window += 2 * p->step) {
        int32_t first = 0, second = 0;
        npuc_dot_halves(window, count > 1 ? p->step : 0, p->filter, end, &first, &second);
        *sums++ = first;
        *sums++ = second;
        if ((count -= 2) <= 0) return;
    }
}

/* Computes `count` outputs of every line, from `pixel` on. */
static void filter_columns(npuc_op *op, const plane *p, int32_t pixel, int32_t count)
{
    const npuc_view *x = op->in, *y = op->out;
    const npuc_window *w = &p->c->window;
    const int32_t lines = p->lines, stride = w->stride[p->across - 1];
    const int32_t first = pixel * w->stride[p->along - 1] - w->before[p->along - 1];
    const int32_t span = (count - 1) * p->step + p->taps, pixels = span / lines;
    /* Of those pixels, the ones that are no padding. */
    const int32_t start = (int32_t)npuc_bound(-first, 0, pixels);
    const int32_t stop = (int32_t)npuc_bound((int64_t)x->shape[p->along] - first, start, pixels);
    const ptrdiff_t pitch = y->strides[p->along];
    int16_t *strip = p->room;
    int64_t sums[OUTPUTS];
    for (int32_t line = 0, kept = 0; line < (int32_t)y->shape[p->across]; line++) {
        uint8_t *to = p->output + npuc_offset(y, p->across, (uint32_t)line) + pixel * pitch;
        for (int32_t tap = kept; tap < lines; tap++) {
            uint32_t source = (uint32_t)(line * stride + tap - w->before[p->across - 1]);
            int32_t done = 0;
            if (source < x->shape[p->across] && start < stop) {
                for (; done < start; done++) strip[done * lines + tap] = 0;
                npuc_widen(strip + start * lines + tap, lines,
                           p->input + npuc_offset(x, p->across, source) +
                               (first + start) * x->strides[p->along],
                           x->strides[p->along], (uint32_t)(stop - start), x->type,
                           p->c->weighted.input_zero);
                done = stop;
            }
            for (; done < pixels; done++) strip[done * lines + tap] = 0;
        }
        strip[span] = 0;
        for (int32_t done = 0; done < count; done += OUTPUTS) {
            npuc_destination some;
            some.count = (uint32_t)(count - done < OUTPUTS ? count - done : OUTPUTS);
            some.pixel = to + done * pitch;
            some.next = pitch;
            filter_windows(sums, p, strip + done * p->step, (int32_t)some.count);
            npuc_requantize_block(op, &p->c->weighted.requantizer, sums, p->channel, 1, &some);
        }
        kept = stride < lines ? lines - stride : 0;
        strip += lines - kept;
        if (p->room_end - strip > span + lines) continue;
        for (int32_t n = 0; n < span - (lines - kept); n++) p->room[n] = strip[n];
        strip = p->room;
    }
}

int npuc_filter_planes(npuc_op *op, const npuc_convolution *c, int16_t *room, int32_t size)
{
    const npuc_view *x = op->in, *y = op->out;
    const npuc_weighted *w = &c->weighted;
    const npuc_window *window = &c->window;
    int32_t length, most;
    plane p;
    p.along = npuc_line_axis(op);
    p.across = 3 - p.along;
    if (x->type == NPUC_INT16 || w->weights->type == NPUC_INT16 || w->zero_count > 1 ||
        w->depth > MOST_TAPS || size < 4 * MOST_TAPS || window->stride[p.along - 1] > MOST_TAPS ||
        window->dilation[0] != 1 || window->dilation[1] != 1 || x->ring_axis == p.along ||
        y->ring_axis == p.along)
        return 0;
    p.c = c;
    p.taps = (int32_t)w->depth;
    p.lines = window->size[p.across - 1];
    p.step = window->stride[p.along - 1] * p.lines;
    p.room = room;
    p.room_end = room + size;
    length = (int32_t)y->shape[p.along];
    most = (size - 1 - p.taps - p.lines) / p.step + 1;
    if (npuc_is_in_place(op) && (most < length || c->group_outputs != 1)) return 0;
    for (uint32_t sample = 0; npuc_ready(op) && sample < y->shape[0]; sample++) {
        for (p.channel = 0; p.channel < w->channels; p.channel++) {
            p.input = x->data + npuc_offset(x, 0, sample) +
                      npuc_offset(x, 3, p.channel / c->group_outputs);
            p.output = y->data + npuc_offset(y, 0, sample);
            read_filter(&p);
            for (int32_t pixel = 0; pixel < length; pixel += most)
                filter_columns(op, &p, pixel, length - pixel < most ? length - pixel : most);
        }
    }
    return 1;
}
