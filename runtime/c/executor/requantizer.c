/* From sums of products to codes, in each rounding of kernels/rounding.py. */
#include "dsp.h"

void npuc_read_requantizer(npuc_op *op, const npuc_view *bias, const npuc_view *scales,
                           uint32_t channels, npuc_requantizer *q)
{
    static const uint8_t scale_types[] = {NPUC_INT32, NPUC_FLOAT64, NPUC_FLOAT32, NPUC_INT32,
                                          NPUC_FLOAT32};
    static const uint8_t no_bias[4];
    npuc_range clamp = npuc_clamp(op);
    q->rounding = (uint8_t)npuc_choice(op, "rounding", "double\0away\0even\0short\0up\0");
    q->type = op->out[0].type;
    q->zero = q->type == NPUC_INT32 && q->rounding == NPUC_UP
                  ? 0
                  : npuc_zero_point(op, "output_zero", 0, op->out);
    q->low = (int32_t)clamp.low;
    q->high = (int32_t)clamp.high;
    q->bias = bias ? bias->data : no_bias;
    q->bias_type = bias ? bias->type : NPUC_INT32;
    q->bias_stride = bias ? bias->strides[0] : 0;
    q->scales = scales->data;
    q->scale_stride = scales->shape[0] == 1 ? 0 : scales->strides[0];
    q->exponent_offset = scales->strides[1];
    npuc_expect(op, scales->type == scale_types[q->rounding] &&
                        (scales->shape[0] == 1 || scales->shape[0] == channels) &&
                        (scales->type == NPUC_INT32 ? scales->rank == 2 && scales->shape[1] == 2
                                                    : scales->rank == 1));
    npuc_expect(op, !bias || (bias->rank == 1 && bias->shape[0] == channels &&
                              (bias->type == NPUC_INT32 || bias->type == NPUC_INT64)));
    npuc_require(op, scales->ring_axis < 0 && (!bias || bias->ring_axis < 0), NPUC_UNSUPPORTED);
}

int npuc_requantize(const npuc_requantizer *q, uint32_t channel, int64_t sum, uint8_t *to)
{
    const uint8_t *scale = q->scales + (ptrdiff_t)channel * q->scale_stride;
    int64_t bias = npuc_load(q->bias + (ptrdiff_t)channel * q->bias_stride, q->bias_type);
    int64_t total = NPUC_PLUS(sum, bias), scaled;
    int32_t code;
    if (q->rounding == NPUC_AWAY) {
        if (q->bias_type == NPUC_INT32) total = (int32_t)total;
        scaled = NPUC_PLUS(npuc_round_product(total, scale, 1, NPUC_TIES_AWAY), q->zero);
        if (scaled != (int32_t)scaled) return 0;
    } else if (q->rounding == NPUC_EVEN) {
        scaled = npuc_round_product(total, scale, 0, NPUC_TIES_EVEN);
        scaled = npuc_bound(scaled, INT32_MIN, INT32_MAX) + q->zero;
    } else if (q->rounding == NPUC_UP) { /* By the float32's 24 digits and its exponent. */
        int32_t bits = npuc_load32(scale), shift = 150 - (bits >> 23 & 255);
        scaled = npuc_multiply(total, shift > 55 ? 0 : (bits & 0x7fffff) | 0x800000,
                               shift < 0 || shift > 55 ? 0 : shift);
        scaled = NPUC_PLUS(scaled, q->zero);
    } else {
        npuc_multiplier by = npuc_channel_multiplier(q, channel);
        if (q->rounding == NPUC_DOUBLE)
            scaled = npuc_rescale(total, by);
        else
            scaled = npuc_multiply(total, npuc_bound(((by.fraction >> 15) + 1) >> 1, 0, INT16_MAX),
                                   (int)npuc_bound(15 - (int64_t)by.exponent, 1, 62));
        scaled = (int32_t)NPUC_PLUS(scaled, q->zero);
    }
    code = (int32_t)npuc_bound(scaled, q->low, q->high);
    npuc_store(to, q->type, code);
    return 1;
}

/* Double rounding to bytes, by a scale from 2^-32 to 1/2. That is nearly all the work. Gives 0, and
 * does nothing, for another scale. */
NPUC_OUT_OF_LINE int scale_down(const npuc_requantizer *q, uint32_t channel, const int64_t *sums,
                                uint8_t *to, const npuc_destination *pixels)
{
    const npuc_multiplier by = npuc_channel_multiplier(q, channel);
    const uint32_t bias = (uint32_t)npuc_load32(q->bias + (ptrdiff_t)channel * q->bias_stride);
    const int64_t *const end = sums + pixels->count;
    const int32_t shift = ~by.exponent;
    if (by.fraction < 0 || (uint32_t)shift > 30) return 0;
    for (ptrdiff_t at = 0;; at += pixels->next) {
        int32_t code = npuc_high_product((int32_t)((uint32_t)*sums + bias), by.fraction);
        code = q->zero + ((((code + (code >> 31)) >> shift) + 1) >> 1);
        if ((uint32_t)(code - q->low) > (uint32_t)(q->high - q->low))
            code = code < q->low ? q->low : q->high;
        to[at] = (uint8_t)code;
        if (++sums == end) return 1;
    }
}

void npuc_requantize_block(npuc_op *op, const npuc_requantizer *q, const int64_t *sums,
                           uint32_t channel, uint32_t channels, const npuc_destination *to)
{
    const npuc_view *y = op->out;
    const int quick = q->rounding == NPUC_DOUBLE && q->type != NPUC_INT16;
    for (const uint32_t stop = channel + channels; channel < stop; channel++, sums += 2) {
        uint8_t *first = to->pixel + npuc_offset(y, y->rank - 1, channel);
        if (quick && scale_down(q, channel, sums, first, to)) continue;
        for (ptrdiff_t n = 0; n < (ptrdiff_t)to->count; n++)
            npuc_require(op, npuc_requantize(q, channel, sums[n], first + n * to->next),
                         NPUC_OVERFLOW);
    }
}
