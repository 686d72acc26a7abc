/* One decoded instruction, as a kernel sees it.
 *
 * A view is checked against its memory when it is decoded, and an index against its view when it is
 * used. So a kernel that meets wrong shapes fails, and cannot stray. */
#ifndef NPUC_INSTRUCTION_H
#define NPUC_INSTRUCTION_H

#include "packing.h"

#define NPUC_INPUTS 6 /* A concatenation may have more, and decodes them one by one. */

typedef int64_t npuc_index[NPUC_MAX_RANK];

typedef struct {
    npuc_layout at;
    const npuc_memory *memory;
    int ring_axis; /* -1 for none. */
    uint32_t ring_slots, ring_start;
} npuc_view;

typedef struct {
    const npuc_machine *machine;
    npuc_reader parameters, inputs;
    size_t input_count, output_count;
    int64_t iteration;
    npuc_view in[NPUC_INPUTS], out[3];
    int only_checking;
    npuc_status status;
} npuc_op;

typedef struct {
    int64_t low, high;
} npuc_range;

typedef struct {
    int64_t fraction;
    int exponent;
} npuc_multiplier;

/* Notes the first failure, unless `condition` holds. Gives whether all is still well. */
int npuc_require(npuc_op *op, int condition, npuc_status otherwise);
/* Whether a kernel that has read its parameters should go on to compute. */
int npuc_ready(const npuc_op *op);
npuc_bytes npuc_name(npuc_op *op, int64_t number);
void npuc_read_view(npuc_op *op, npuc_reader *reader, npuc_view *view);

/* Nested lists count as flat. An absent parameter has its default, `otherwise`. */
size_t npuc_length(npuc_op *op, const char *key);
double npuc_real(npuc_op *op, const char *key, size_t number, double otherwise);
int64_t npuc_integer(npuc_op *op, const char *key, size_t number, int64_t otherwise);
int64_t npuc_positive(npuc_op *op, const char *key, size_t number); /* By default 1. */
int64_t npuc_zero_point(npuc_op *op, const char *key, size_t number);
npuc_multiplier npuc_multiplier_of(npuc_op *op, const char *key, size_t number);
npuc_range npuc_clamp(npuc_op *op); /* Narrowed to the first output's type. */
/* Its place among `choices`, which end with NULL. By default 0. Another word is unsupported. */
int npuc_choice(npuc_op *op, const char *key, const char *const *choices);
unsigned npuc_axis(npuc_op *op, const char *key, size_t number, const npuc_view *of);
int npuc_has_rank(npuc_op *op, const npuc_view *view, unsigned rank);

/* `for (more = npuc_first(...); more; more = npuc_next(...))` visits indices in row-major order.
 * Axes in the mask `fixed` keep their values. It stops at a failure. */
int npuc_first(const npuc_op *op, const npuc_view *view, unsigned fixed, int64_t *index);
int npuc_next(const npuc_op *op, const npuc_view *view, unsigned fixed, int64_t *index);
void npuc_copy_index(int64_t *to, const int64_t *from);
/* The index in `view` that broadcasts to `index` in the first output. */
const int64_t *npuc_broadcast(npuc_op *op, const npuc_view *view, const int64_t *index,
                              int64_t *room);

const uint8_t *npuc_locate(npuc_op *op, const npuc_view *view, const int64_t *index);
int64_t npuc_load(const uint8_t *at, unsigned type);
int64_t npuc_get(npuc_op *op, const npuc_view *view, const int64_t *index);
int64_t npuc_get_at(npuc_op *op, const npuc_view *view, int64_t first, int64_t second);
double npuc_get_real(npuc_op *op, const npuc_view *view, const int64_t *index);
void npuc_put_bytes(npuc_op *op, const npuc_view *view, const int64_t *index, const void *from);
void npuc_put(npuc_op *op, const npuc_view *view, const int64_t *index, int64_t value); /* Wraps. */
npuc_range npuc_type_range(unsigned type);
int npuc_is_code(unsigned type);
int npuc_is_real(unsigned type);

typedef void npuc_kernel(npuc_op *op);
npuc_kernel npuc_conv, npuc_depthwise_conv, npuc_conv_transpose, npuc_dense, npuc_matmul;
npuc_kernel npuc_requantize, npuc_mul, npuc_add, npuc_sub, npuc_squared_difference, npuc_prelu;
npuc_kernel npuc_lookup, npuc_quantize, npuc_dequantize;
npuc_kernel npuc_copy, npuc_transpose, npuc_pad, npuc_concat, npuc_slice, npuc_spread;
npuc_kernel npuc_gather, npuc_gather_nd, npuc_blocks;
npuc_kernel npuc_max_pool, npuc_average_pool, npuc_sum, npuc_reduce, npuc_arg_extreme;
npuc_kernel npuc_resize_nearest, npuc_resize_linear, npuc_resize_codes;
npuc_kernel npuc_softmax, npuc_softmax16, npuc_unit_length, npuc_fixed_lstm;

/* What a kernel's first input and first output may hold. */
typedef enum { ON_CODES, ON_INTEGERS, ON_ANYTHING } npuc_operands;

/* A row of a table of kernels, which ends with an empty row. ../__init__.py reads the rows too. */
typedef struct {
    const char *name;
    npuc_kernel *run;
    uint8_t inputs, outputs; /* At least. */
    npuc_operands takes;
} npuc_entry;

extern const npuc_entry npuc_functions[]; /* The element-wise kernels of functions.c. */

#endif
