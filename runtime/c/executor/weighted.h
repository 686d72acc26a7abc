/* What convolutions and dense layers share: sums of products, and their way back to codes. */
#ifndef NPUC_WEIGHTED_H
#define NPUC_WEIGHTED_H

#include "instruction.h"

typedef enum { NPUC_DOUBLE, NPUC_AWAY, NPUC_EVEN, NPUC_SHORT, NPUC_UP } npuc_rounding;

/* From sums to codes, as `requantize` in kernels/rounding.py. */
typedef struct {
    uint8_t rounding, type, bias_type;
    int32_t zero, low, high;
    const uint8_t *bias, *scales;
    ptrdiff_t bias_stride, scale_stride, exponent_offset;
} npuc_requantizer;

/* `bias` may be NULL. */
void npuc_read_requantizer(npuc_op *op, const npuc_view *bias, const npuc_view *scales,
                           uint32_t channels, npuc_requantizer *q);
/* Writes the code of a sum, to which it adds the bias. Gives 0 if the result overflows. */
int npuc_requantize(const npuc_requantizer *q, uint32_t channel, int64_t sum, uint8_t *to);

/* Whether only the low 32 bits of a sum count. */
NPUC_INLINE int npuc_wraps(const npuc_requantizer *q)
{
    return q->rounding == NPUC_DOUBLE || (q->rounding == NPUC_AWAY && q->bias_type == NPUC_INT32);
}

NPUC_INLINE int32_t npuc_load32(const uint8_t *at)
{
    int32_t value;
    npuc_move(&value, at, sizeof value);
    return value;
}

/* A channel's entry in a table of fixed-point scales. */
NPUC_INLINE npuc_multiplier npuc_channel_multiplier(const npuc_requantizer *q, uint32_t channel)
{
    const uint8_t *row = q->scales + (ptrdiff_t)channel * q->scale_stride;
    npuc_multiplier multiplier;
    multiplier.fraction = npuc_load32(row);
    multiplier.exponent = npuc_load32(row + q->exponent_offset);
    return multiplier;
}

/* Evenly spaced pixels of the output, or samples of a dense layer's. */
typedef struct {
    uint8_t *pixel; /* The first, before the offset of a channel. */
    ptrdiff_t next;
    uint32_t count;
    uint32_t number, spacing; /* Where the first is in row-major order, and how far on the next. */
} npuc_destination;

/* As npuc_requantize, and quicker. The sums of several channels lie in pairs. */
void npuc_requantize_block(npuc_op *op, const npuc_requantizer *q, const int64_t *sums,
                           uint32_t channel, uint32_t channels, const npuc_destination *to);

typedef struct npuc_weighted npuc_weighted;

/* Which terms of its sums an instruction adds. */
typedef struct {
    const npuc_view *earlier; /* The sums so far, or NULL. */
    int last;                 /* Otherwise the output takes the sums, and not codes. */
    /* Adds the earlier sums to a block, and stores the result unless this is the last part. */
    void (*carry)(npuc_op *op, const npuc_weighted *w, int64_t *sums, uint32_t channel,
                  uint32_t channels, const npuc_destination *to);
} npuc_part;

extern const npuc_part npuc_whole;
/* Of an accumulating kernel, whose plain form takes that many inputs. */
npuc_part npuc_read_part(npuc_op *op, size_t plain_inputs);

struct npuc_weighted {
    npuc_part part;
    npuc_requantizer requantizer;
    npuc_view *weights; /* A filter for each output channel, one after another. */
    uint32_t channels, depth;
    int32_t input_zero, weight_zero;
    size_t
        zero_count; /* If it is above 1, `zeros` reads the weights' zero point for each channel. */
    npuc_reader zeros;
    uint8_t input_type;
};

void npuc_read_weighted(npuc_op *op, npuc_part part, npuc_weighted *w);
/* The zero point of the next channel, for a copy of `zeros` that has passed those before it. */
int32_t npuc_next_weight_zero(const npuc_weighted *w, npuc_reader *zeros);

/* The terms of one or two sums, in the order of a filter. They are codes less their zero point,
 * or as they are if they have 16 bits. */
typedef struct npuc_patches {
    void (*gather)(const struct npuc_patches *patches, unsigned which, uint32_t first,
                   uint32_t count, int16_t *to);
    npuc_destination outputs;
} npuc_patches;

#define NPUC_PATCH_TERMS \
    144 /* Gathered at once. Up to so many are gathered only once, as a dense in place needs. */

/* Computes some output channels. */
void npuc_weigh(npuc_op *op, const npuc_weighted *w, const npuc_patches *patches, uint32_t first,
                uint32_t stop);

/* Evenly spaced codes, less `zero`. */
void npuc_widen(int16_t *to, ptrdiff_t to_stride, const uint8_t *from, ptrdiff_t stride,
                uint32_t count, unsigned type, int32_t zero);
/* The same for elements of a view in row-major order. */
void npuc_widen_run(int16_t *to, const npuc_view *from, uint32_t position, uint32_t count,
                    int32_t zero);
/* What a gather takes from codes of that type. */
NPUC_INLINE int32_t npuc_gathered_zero(unsigned type, int32_t zero)
{
    return type == NPUC_INT16 ? 0 : zero;
}

#endif
