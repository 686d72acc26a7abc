/* A plan is an instruction with all that can be worked out before it runs. */
#ifndef NPUC_HOST_PLAN_H
#define NPUC_HOST_PLAN_H

#include <string.h>

#include "../executor/convolution.h"
#include "host.h"
#include "host_isa.h"

/* The first member of each kind of plan. */
typedef struct npuc_plan {
    npuc_status (*run)(struct npuc_plan *plan, npuc_program *program);
} npuc_plan;

/* Each gives NULL for an instruction that is wrong, or that it leaves to the executor's kernel. */
typedef npuc_plan *npuc_planner(npuc_program *program, npuc_op *op, int variant);
npuc_planner npuc_plan_convolution, npuc_plan_depthwise, npuc_plan_dense, npuc_plan_pool,
    npuc_plan_sum;
npuc_planner npuc_plan_rescaling, npuc_plan_reals, npuc_plan_transfer;

/* Zeroed and aligned for vectors. It lasts as long as the program. */
void *npuc_allocate(npuc_program *program, size_t size);
void npuc_free_allocations(npuc_program *program);

/* All plans share these. One may read a vector past the end of what it asked for. */
typedef enum {
    NPUC_FIRST,
    NPUC_SECOND,
    NPUC_EARLIER,
    NPUC_RESULT,
    NPUC_OFFSETS,
    NPUC_RAW,
    NPUC_SCRATCHES
} npuc_use;
uint8_t *npuc_scratch(npuc_program *program, npuc_use use, size_t size);

/* The first place in an array that suits a vector. The array needs room for one more. */
NPUC_INLINE int32_t *npuc_aligned(int32_t *array)
{
    return array + (NPUC_MOST_LANES - (uintptr_t)array / sizeof *array % NPUC_MOST_LANES);
}

NPUC_INLINE size_t npuc_bytes_of(const npuc_view *view)
{
    return npuc_count(view) * npuc_type_size(view->type);
}

int npuc_is_constant(const npuc_program *program, const npuc_view *view);
int npuc_may_overlap(const npuc_view *a, const npuc_view *b);

/* A copy between an operand and its packed stand-in. Zeroed, it does nothing. */
typedef struct {
    npuc_view to, from;
} npuc_transfer;

/* Moves `view` to a scratch buffer, and plans the copy there, or for the result the copy back. */
int npuc_stage(npuc_program *program, npuc_use use, npuc_view *view, npuc_transfer *transfer);

NPUC_INLINE void npuc_run_transfer(const npuc_transfer *transfer)
{
    if (transfer->to.rank) npuc_run_copy(&transfer->to, &transfer->from);
}

/* A window's way over an image. The input is first copied into a padded one, in the type that the
 * microkernels take. So they meet no edge, no layout and no overlap with the output. */
typedef struct {
    npuc_window window;
    unsigned staged_type;
    int32_t padding; /* As a staged code. */
    int may_fail;    /* Then the result is staged, so that a failure overwrites no input. */
    uint32_t fold;   /* How many neighbouring output pixels are taken as one, to fill the lanes. */

    npuc_view x, y; /* Each pixel's channels, and each row of `x`, are contiguous. */
    npuc_transfer gather, scatter;
    uint8_t *image;
    uint32_t height, width;
    ptrdiff_t pixel_bytes, row_bytes;
} npuc_sweep;

typedef struct {
    const uint8_t *inputs[NPUC_BLOCK]; /* Where each window starts. */
    uint8_t *outputs[NPUC_BLOCK];
    uint32_t first, count; /* Of the output's pixels, in row-major order. */
} npuc_block;

/* What staging adds to a code. */
int32_t npuc_staging_shift(unsigned type, unsigned staged_type);
/* The caller has set the first five members. It may have staged the input too. */
int npuc_plan_sweep(npuc_program *program, npuc_sweep *sweep, const npuc_view *x,
                    const npuc_view *y);
/* From the start of a window to one of its taps. */
int32_t npuc_tap_offset(const npuc_sweep *sweep, int32_t row, int32_t column);
/* `compute` gives 0 for a result that overflows. */
npuc_status npuc_run_sweep(const npuc_sweep *sweep, const npuc_isa *isa,
                           int (*compute)(void *plan, const npuc_block *block), void *plan);

/* All that decides how weights are packed. It has no gaps, as it is compared byte by byte. */
typedef struct {
    uint32_t step, lanes, fold, shift; /* Each pixel of a fold is `shift` terms after the last. */
    uint32_t channels, groups, depth;
    /* A filter is cut into `runs` of terms that are contiguous in the staged image. */
    uint32_t runs, run_steps;
    uint32_t rounding, weight_type, bias_type, scale_type, scale_count;
    int32_t staged_zero, reach; /* No input is further than `reach` from its zero point. */
} npuc_packing;

typedef struct npuc_filters {
    npuc_scaling scaling;
    int32_t *weights, *parameters; /* By column: a vector of channels of one group. */
    int64_t *corrections;          /* What the input's zero point adds to each channel's sum. */
    uint8_t *source;               /* The packing, the operands and the weights' zero points. */
    size_t size;
    uint64_t hash;
    struct npuc_filters *next;
} npuc_filters;

/* A plan's weights, bias and scales. */
typedef struct {
    npuc_packing packing;
    npuc_weighted weighted; /* Its requantizer reads the packed copy. */
    npuc_view operands[3];
    uint8_t *source;
    int constant, is_own;
    npuc_filters *packed;
} npuc_weights;

/* The caller has set `packing` and `weighted`. */
int npuc_plan_weights(npuc_program *program, const npuc_op *op, npuc_weights *weights);
/* Makes `packed` hold what the memories now hold. Gives 0 without memory. */
int npuc_refresh_weights(npuc_program *program, npuc_weights *weights);
uint32_t npuc_group_columns(const npuc_packing *packing);

#define NPUC_BUCKETS 1024

struct npuc_program {
    const npuc_machine *machine;
    size_t *constant_bytes;
    const npuc_isa *isa;
    struct npuc_entry *entries;
    size_t length, capacity;
    void *allocations; /* Each begins with the address of the one before. */
    uint8_t *scratch[NPUC_SCRATCHES];
    size_t scratch_size[NPUC_SCRATCHES];
    npuc_filters *filters[NPUC_BUCKETS]; /* By their hash. */
};

#endif
