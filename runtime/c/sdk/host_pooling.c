/* Pools, and sums over an image. Vectors take the windows, with a lane for each channel. */
#include "../executor/groups.h"
#include "host_plan.h"

#define MOST_TAPS (1 << 15) /* Their sum fits 32 bits, even for int16. */

typedef struct plan {
    npuc_plan plan;
    const npuc_isa *isa;
    npuc_sweep sweep;
    npuc_step step;
    int32_t *offsets, shift;
    /* Writes a result, from the sum or the greatest of `count` codes. With NULL, that is it. */
    void (*finish)(const struct plan *p, int32_t total, int32_t count, uint8_t *to);
    npuc_codings codings;
    npuc_multiplier multiplier;
    int32_t input_zero, output_zero;
} plan;

static void store(const plan *p, int64_t code, uint8_t *to)
{
    code = npuc_bound(code, p->codings.clamp.low, p->codings.clamp.high);
    npuc_store_code(to, p->sweep.y.type, (int32_t)code);
}

static void average(const plan *p, int32_t total, int32_t count, uint8_t *to)
{
    store(p, npuc_average(total - count * p->shift, count), to);
}

static void rescale_sum(const plan *p, int32_t total, int32_t count, uint8_t *to)
{
    int64_t sum = total - (int64_t)count * (p->shift + p->input_zero);
    store(p, npuc_rescale(sum, p->multiplier) + p->output_zero, to);
}

static void recode_greatest(const plan *p, int32_t most, int32_t count, uint8_t *to)
{
    const npuc_coding *in = p->codings.in;
    (void)count;
    npuc_store_real(to, &p->codings, (float)(most - p->shift - in->zero) * in->scale);
}

static int32_t taps_of(const npuc_sweep *s, uint32_t pixel)
{
    int32_t first;
    return npuc_covered(&s->window, 0, pixel / s->y.shape[2] % s->y.shape[1], s->x.shape[1],
                        &first) *
           npuc_covered(&s->window, 1, pixel % s->y.shape[2], s->x.shape[2], &first);
}

static int compute(void *context, const npuc_block *block)
{
    const plan *p = context;
    const npuc_sweep *s = &p->sweep;
    const uint32_t lanes = p->isa->lanes, channels = s->y.shape[3];
    const ptrdiff_t item = (ptrdiff_t)npuc_type_size(s->y.type);
    int32_t room[(NPUC_BLOCK + 1) * NPUC_MOST_LANES], counts[NPUC_BLOCK];
    npuc_tile tile = {NPUC_SUM, 0, NULL, 0, 0, NULL, 0, NULL, 0, NULL};
    npuc_column column = {NPUC_UNSCALED, 0, 0, 0, 0, NULL, NULL, NULL, 0, 0, 0};
    tile.step = p->step;
    tile.wide = s->staged_type == NPUC_INT16;
    tile.pixels = block->inputs;
    tile.count = column.count = block->count;
    tile.offsets = p->offsets;
    tile.steps = (uint32_t)(s->window.size[0] * s->window.size[1]);
    column.sums = tile.sums = npuc_aligned(room);
    column.type = s->y.type;
    column.zero = -p->shift;
    column.low = (int32_t)p->codings.clamp.low;
    column.high = (int32_t)p->codings.clamp.high;
    column.pixels = block->outputs;
    for (uint32_t n = 0; p->finish && n < block->count; n++)
        counts[n] = taps_of(s, block->first + n);
    for (uint32_t first = 0; first < channels; first += lanes) {
        tile.start = (ptrdiff_t)first << tile.wide;
        column.start = (ptrdiff_t)first * item;
        column.channels = channels - first < lanes ? channels - first : lanes;
        p->isa->accumulate(&tile);
        if (!p->finish) p->isa->finish(&column);
        for (uint32_t n = 0; p->finish && n < block->count; n++)
            for (uint32_t lane = 0; lane < column.channels; lane++)
                p->finish(p, tile.sums[n * lanes + lane], counts[n],
                          block->outputs[n] + column.start + (ptrdiff_t)lane * item);
    }
    return 1;
}

static npuc_status run(npuc_plan *base, npuc_program *program)
{
    plan *p = (plan *)base;
    int32_t *offset = p->offsets;
    (void)program;
    for (int32_t row = 0; row < p->sweep.window.size[0]; row++)
        for (int32_t column = 0; column < p->sweep.window.size[1]; column++)
            *offset++ = npuc_tap_offset(&p->sweep, row, column);
    return npuc_run_sweep(&p->sweep, p->isa, compute, p);
}

static npuc_plan *plan_windows(npuc_program *program, const npuc_op *op, const plan *draft)
{
    const npuc_view *x = op->in;
    int64_t taps = (int64_t)draft->sweep.window.size[0] * draft->sweep.window.size[1];
    plan *p;
    if (op->status != NPUC_OK || !npuc_is_code(x->type) || !npuc_is_code(op->out[0].type) ||
        taps > MOST_TAPS || !(p = npuc_allocate(program, sizeof *p)))
        return NULL;
    *p = *draft;
    p->plan.run = run;
    p->isa = program->isa;
    p->sweep.fold = 1;
    p->sweep.staged_type = x->type == NPUC_INT16 ? NPUC_INT16 : NPUC_UINT8;
    p->sweep.padding = p->step == NPUC_GREATEST && x->type == NPUC_INT16 ? INT16_MIN : 0;
    p->shift = npuc_staging_shift(x->type, p->sweep.staged_type);
    p->offsets = (int32_t *)npuc_scratch(program, NPUC_OFFSETS, (size_t)taps * sizeof(int32_t));
    return p->offsets && npuc_plan_sweep(program, &p->sweep, x, op->out) ? &p->plan : NULL;
}

npuc_plan *npuc_plan_pool(npuc_program *program, npuc_op *op, int step)
{
    plan draft;
    npuc_pool pool;
    memset(&draft, 0, sizeof draft);
    npuc_read_pool(op, &pool);
    if (pool.codings.on_reals && step == NPUC_SUM) return NULL; /* That sum depends on its order. */
    draft.sweep.window = pool.window;
    draft.codings = pool.codings;
    draft.step = (npuc_step)step;
    draft.finish = step == NPUC_SUM ? average : pool.codings.on_reals ? recode_greatest : NULL;
    return plan_windows(program, op, &draft);
}

npuc_plan *npuc_plan_sum(npuc_program *program, npuc_op *op, int variant)
{
    const npuc_view *x = op->in, *y = op->out;
    plan draft;
    (void)variant;
    if (npuc_axes(op) != 6 || npuc_integer(op, "round_once", 0, 0) || x->rank != 4 ||
        y->rank != 4 || y->shape[0] != x->shape[0] || y->shape[1] != 1 || y->shape[2] != 1 ||
        y->shape[3] != x->shape[3])
        return NULL;
    memset(&draft, 0, sizeof draft);
    for (int axis = 0; axis < 2; axis++) {
        draft.sweep.window.size[axis] = (int32_t)x->shape[axis + 1];
        draft.sweep.window.stride[axis] = draft.sweep.window.dilation[axis] = 1;
    }
    draft.step = NPUC_SUM;
    draft.finish = rescale_sum;
    draft.codings.clamp = npuc_clamp(op);
    draft.multiplier = npuc_multiplier_of(op, "multiplier", 0);
    draft.input_zero = npuc_zero_point(op, "input_zero", 0, x);
    draft.output_zero = npuc_zero_point(op, "output_zero", 0, y);
    return plan_windows(program, op, &draft);
}
