/* Sums of products without a heap: two patches at a time, in parts that fit on the stack. */
#include "weighted.h"

#include "dsp.h"

#define CHANNELS 16 /* How many sums of a patch are open at once. */

typedef union {
    int16_t terms[2][NPUC_PATCH_TERMS];
    int32_t alignment;
} patch_pair;

const npuc_part npuc_whole = {NULL, 1, NULL};

void npuc_read_weighted(npuc_op *op, npuc_part part, npuc_weighted *w)
{
    const npuc_view *y = op->out;
    npuc_view *weights = w->weights = &op->in[1];
    w->channels = y->rank ? y->shape[y->rank - 1] : 0;
    w->input_type = op->in[0].type;
    w->input_zero = npuc_zero_point(op, "input_zero", 0, op->in);
    w->weight_zero = npuc_zero_point(op, "weight_zero", 0, weights);
    w->zero_count = npuc_numbers(op, "weight_zero", &w->zeros);
    w->part = part;
    if (part.last && op->status == NPUC_OK)
        npuc_read_requantizer(op, &op->in[2], &op->in[3], w->channels, &w->requantizer);
    w->depth = w->channels ? npuc_count(weights) / w->channels : 0;
    npuc_expect(op, w->depth && weights->shape[0] == w->channels &&
                        (w->zero_count <= 1 || w->zero_count == w->channels));
}

int32_t npuc_next_weight_zero(const npuc_weighted *w, npuc_reader *zeros)
{
    return w->zero_count > 1 ? (int16_t)npuc_read_integer(zeros) : w->weight_zero;
}

void npuc_widen(int16_t *to, ptrdiff_t to_stride, const uint8_t *from, ptrdiff_t stride,
                uint32_t count, unsigned type, int32_t zero)
{
    ptrdiff_t at = 0;
    if (type == NPUC_INT8) {
        do {
            *to = (int16_t)((int8_t)from[at] - zero);
            to += to_stride, at += stride;
        } while (--count);
    }
    for (; count--; to += to_stride, at += stride)
        *to = (int16_t)(npuc_load_code(from + at, type) - zero);
}

void npuc_widen_run(int16_t *to, const npuc_view *from, uint32_t position, uint32_t count,
                    int32_t zero)
{
    for (uint32_t done = 0, length; done < count; done += length) {
        const uint8_t *line;
        length = count - done;
        line = npuc_line(from, position + done, &length);
        npuc_widen(to + done, 1, line, npuc_last_stride(from), length, from->type, zero);
    }
}

/* For 8-bit codes, and packed int8 weights without a zero point. Most time is spent here. */
NPUC_OUT_OF_LINE void add_byte_products(int64_t *sums, uint32_t channels, const patch_pair *patches,
                                        const int8_t *filter, uint32_t depth, uint32_t count)
{
    const int8_t *weights = filter;
    const uint32_t whole = count / 4 * 4;
    for (int64_t *sum = sums, *end = sums + 2 * channels; whole && sum != end; weights += depth) {
        int32_t first = 0, second = 0;
        npuc_dot_bytes((const int16_t *)patches, weights, weights + whole, &first, &second);
        *sum++ += first;
        *sum++ += second;
    }
    for (; whole < count && channels--; filter += depth) {
        int32_t first = 0, second = 0;
        for (uint32_t n = whole; n < count; n++) {
            first += patches->terms[0][n] * filter[n];
            second += patches->terms[1][n] * filter[n];
        }
        *sums++ += first;
        *sums++ += second;
    }
}

static void add_any_products(int64_t *sums, const patch_pair *patches, const npuc_weighted *w,
                             uint32_t position, uint32_t count, int32_t weight_zero)
{
    int32_t zero = w->input_zero - npuc_gathered_zero(w->input_type, w->input_zero);
    ptrdiff_t stride = npuc_last_stride(w->weights);
    for (uint32_t done = 0, length; done < count; done += length) {
        const uint8_t *line;
        length = count - done;
        line = npuc_line(w->weights, position + done, &length);
        for (uint32_t n = 0; n < length; n++) {
            int64_t weight =
                npuc_load_code(line + (ptrdiff_t)n * stride, w->weights->type) - weight_zero;
            sums[0] += weight * (patches->terms[0][done + n] - zero);
            sums[1] += weight * (patches->terms[1][done + n] - zero);
        }
    }
}

void npuc_weigh(npuc_op *op, const npuc_weighted *w, const npuc_patches *patches, uint32_t first,
                uint32_t stop)
{
    const npuc_view *weights = w->weights;
    const int bytes = w->input_type != NPUC_INT16 && weights->type == NPUC_INT8 &&
                      !w->weight_zero && w->zero_count <= 1 && npuc_is_packed(weights);
    patch_pair some;
    int64_t sums[2 * CHANNELS];
    for (uint32_t block = first; block < stop; block += CHANNELS) {
        const uint32_t channels = stop - block < CHANNELS ? stop - block : CHANNELS;
        for (uint32_t n = 0; n < 2 * channels; n++) sums[n] = 0;
        for (uint32_t done = 0; done < w->depth; done += NPUC_PATCH_TERMS) {
            uint32_t count =
                w->depth - done < NPUC_PATCH_TERMS ? w->depth - done : NPUC_PATCH_TERMS;
            uint32_t position = block * w->depth + done;
            npuc_reader zeros = w->zeros;
            for (unsigned n = 0; n < 2 && (block == first || count < w->depth); n++) {
                patches->gather(patches, n % patches->outputs.count, done, count, some.terms[n]);
                if (bytes) npuc_order_terms(some.terms[n], count);
            }
            if (bytes)
                add_byte_products(sums, channels, &some, (const int8_t *)weights->data + position,
                                  w->depth, count);
            if (w->zero_count > 1) npuc_skip(&zeros, block);
            for (uint32_t n = 0; !bytes && n < channels; n++, position += w->depth)
                add_any_products(sums + 2 * n, &some, w, position, count,
                                 npuc_next_weight_zero(w, &zeros));
        }
        if (w->part.carry) w->part.carry(op, w, sums, block, channels, &patches->outputs);
        if (w->part.last)
            npuc_requantize_block(op, &w->requantizer, sums, block, channels, &patches->outputs);
    }
}
