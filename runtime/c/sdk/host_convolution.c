/* Convolutions and dense layers, as products of a block of pixels and columns of weights. */
#include "host_plan.h"

#define MOST_FOLD 8
#define FINISH_STEPS 10 /* Requantising a vector takes about as long as this many steps. */
#define EXACT_STEPS 128 /* So many cannot overflow 32 bits. */

typedef struct {
    npuc_plan plan;
    const npuc_isa *isa;
    npuc_sweep sweep;
    npuc_weights weights;
    int32_t *offsets;
    npuc_view earlier; /* The sums so far of a cut reduction, packed. */
    npuc_transfer gather_earlier;
    int has_wide_sums;
    ptrdiff_t group_bytes; /* Of a staged pixel. */
} plan;

static const uint8_t *earlier_sum(const plan *p, uint32_t pixel, uint32_t channel)
{
    return p->earlier.data + ((size_t)pixel * p->weights.packing.channels + channel) *
                                 npuc_type_size(p->earlier.type);
}

/* For the roundings and the sums that a vector cannot take: 64 bits, and the executor's code. */
static int finish_by_scalars(const plan *p, npuc_tile tile, const npuc_block *block, uint32_t first,
                             uint32_t channels)
{
    const npuc_packing *packing = &p->weights.packing;
    const npuc_requantizer *q = &p->weights.weighted.requantizer;
    const uint32_t lanes = packing->lanes, steps = tile.steps;
    int64_t totals[NPUC_BLOCK * NPUC_MOST_LANES];
    int fits = 1;
    memset(totals, 0, block->count * lanes * sizeof *totals);
    for (uint32_t done = 0; done < steps; done += tile.steps) {
        tile.steps = steps - done < EXACT_STEPS ? steps - done : EXACT_STEPS;
        p->isa->accumulate(&tile);
        for (uint32_t n = 0; n < block->count * lanes; n++) totals[n] += tile.sums[n];
        tile.offsets += tile.steps;
        tile.weights += tile.steps * lanes;
    }
    for (uint32_t lane = 0; lane < channels; lane++) {
        const uint32_t channel = (first + lane) % packing->channels;
        const int64_t correction = p->weights.packed->corrections[channel];
        const size_t place = (first + lane) * npuc_type_size(p->sweep.y.type);
        for (uint32_t pixel = 0; pixel < block->count; pixel++) {
            int64_t sum = totals[pixel * lanes + lane] - correction;
            if (p->earlier.data)
                sum = NPUC_PLUS(
                    sum, npuc_load(earlier_sum(p, block->first + pixel, channel), p->earlier.type));
            if (p->weights.weighted.part.last)
                fits &= npuc_requantize(q, channel, sum, block->outputs[pixel] + place);
            else
                npuc_store(block->outputs[pixel] + place, p->sweep.y.type, sum);
        }
    }
    return fits;
}

static int compute(void *context, const npuc_block *block)
{
    const plan *p = context;
    const npuc_packing *packing = &p->weights.packing;
    const npuc_filters *filters = p->weights.packed;
    const npuc_requantizer *q = &p->weights.weighted.requantizer;
    const uint32_t lanes = packing->lanes,
                   outputs = packing->fold * packing->channels / packing->groups;
    const int by_lane = packing->step == NPUC_BY_LANE,
              scalar = filters->scaling == NPUC_BY_SCALAR_CODE || p->has_wide_sums;
    const ptrdiff_t item = (ptrdiff_t)npuc_type_size(p->sweep.y.type);
    int32_t room[(2 * NPUC_BLOCK + 1) * NPUC_MOST_LANES];
    npuc_tile tile;
    npuc_column column;
    int fits = 1;
    tile.step = (npuc_step)packing->step;
    tile.wide = p->sweep.staged_type == NPUC_INT16;
    tile.pixels = block->inputs;
    tile.count = column.count = block->count;
    tile.offsets = p->offsets;
    tile.steps = packing->runs * packing->run_steps;
    tile.weights = filters->weights;
    tile.sums = npuc_aligned(room);
    column.scaling = filters->scaling;
    column.type = p->sweep.y.type;
    column.zero = q->zero, column.low = q->low, column.high = q->high;
    column.parameters = filters->parameters;
    column.pixels = block->outputs;
    for (uint32_t group = 0; group < packing->groups; group++) {
        tile.next_column = 0;
        for (uint32_t first = 0; first < outputs; first += lanes) {
            column.channels = outputs - first < lanes ? outputs - first : lanes;
            column.start = (ptrdiff_t)(group * outputs + first) * item;
            column.sums = tile.sums + (tile.next_column ? NPUC_BLOCK * lanes : 0);
            tile.start =
                by_lane ? (ptrdiff_t)first << tile.wide : (ptrdiff_t)group * p->group_bytes;
            if (scalar) {
                fits &= finish_by_scalars(p, tile, block, group * outputs + first, column.channels);
            } else if (tile.next_column) { /* Its sums came with those of the column before. */
                tile.next_column = 0;
            } else {
                if (!by_lane && first + lanes < outputs)
                    tile.next_column = (ptrdiff_t)tile.steps * lanes;
                p->isa->accumulate(&tile);
            }
            if (!scalar && p->weights.weighted.part.carry)
                p->isa->carry(
                    &column,
                    p->earlier.data ? earlier_sum(p, block->first, group * outputs + first) : NULL,
                    packing->channels);
            if (!scalar && p->weights.weighted.part.last) p->isa->finish(&column);
            tile.weights += (size_t)tile.steps * lanes;
            column.parameters += NPUC_COLUMN_PARAMETERS * lanes;
        }
    }
    return fits;
}

static npuc_status run(npuc_plan *base, npuc_program *program)
{
    plan *p = (plan *)base;
    const npuc_packing *packing = &p->weights.packing;
    const int32_t rows = p->sweep.window.size[0], columns = (int32_t)packing->runs / rows;
    int32_t *offset = p->offsets;
    if (!npuc_refresh_weights(program, &p->weights)) return NPUC_NO_MEMORY;
    for (int32_t row = 0; row < rows; row++) {
        for (int32_t column = 0; column < columns; column++) {
            int32_t start = npuc_tap_offset(&p->sweep, row, column),
                    steps = (int32_t)packing->run_steps;
            for (int32_t step = 0; step < steps; step++) *offset++ = start + 4 * step;
        }
    }
    npuc_run_transfer(&p->gather_earlier);
    return npuc_run_sweep(&p->sweep, p->isa, compute, p);
}

static uint32_t run_steps(const npuc_packing *p)
{
    uint32_t terms = p->step == NPUC_QUADS ? 4 : 2;
    return (p->depth / p->runs + (p->fold - 1) * p->shift + terms - 1) / terms;
}

/* Few channels leave lanes empty, which the next pixels' channels can fill. */
static void choose_fold(npuc_packing *p, uint32_t width, int may_fold)
{
    uint32_t best = 1;
    double least = 0;
    for (p->fold = 1; p->fold <= (may_fold ? MOST_FOLD : 1); p->fold++) {
        double cost = (double)npuc_group_columns(p) *
                      (p->runs * (double)run_steps(p) + FINISH_STEPS) / p->fold;
        if (p->fold == 1 || (width % p->fold == 0 && cost < 0.9 * least))
            best = p->fold, least = cost;
    }
    p->fold = best;
    p->run_steps = run_steps(p);
}

static int plan_part(npuc_program *program, plan *p, const npuc_weighted *w, const npuc_view *y)
{
    const npuc_view *earlier = w->part.earlier;
    p->has_wide_sums = y->type == NPUC_INT64 || (w->part.last && y->type == NPUC_INT32);
    if (!earlier) return 1;
    /* No bound is known for the earlier sums, so the total suits a vector only if it may wrap. */
    p->has_wide_sums |=
        earlier->type == NPUC_INT64 || (w->part.last && !npuc_wraps(&w->requantizer));
    p->earlier = *earlier;
    if (npuc_is_packed(earlier) &&
        (!npuc_may_overlap(earlier, y) ||
         (earlier->data == y->data && earlier->type == y->type && npuc_is_packed(y))))
        return 1;
    return npuc_stage(program, NPUC_EARLIER, &p->earlier, &p->gather_earlier);
}

static npuc_plan *plan_products(npuc_program *program, const npuc_op *op, plan *p,
                                const npuc_convolution *c, const npuc_view *x, const npuc_view *y)
{
    const npuc_weighted *w = &c->weighted;
    const npuc_window *window = &c->window;
    const npuc_isa *isa = p->isa = program->isa;
    const int bytes = x->type != NPUC_INT16;
    const int by_lane = c->groups > 1 && c->group_inputs == 1 && c->group_outputs == 1;
    const int whole_rows = c->groups == 1 && window->dilation[1] == 1;
    const int quads = isa->quad_type && bytes && w->weights->type == NPUC_INT8 && !w->weight_zero &&
                      w->zero_count <= 1;
    npuc_range codes = npuc_type_range(x->type);
    npuc_packing *packing = &p->weights.packing;
    npuc_sweep *sweep = &p->sweep;
    if (w->weights->type == NPUC_INT16) return NULL;
    sweep->window = *window;
    sweep->may_fail = w->part.last && w->requantizer.rounding == NPUC_AWAY;
    sweep->staged_type = by_lane ? (bytes ? NPUC_UINT8 : NPUC_INT16)
                         : quads ? isa->quad_type
                                 : NPUC_INT16;
    sweep->padding = w->input_zero + npuc_staging_shift(x->type, sweep->staged_type);
    packing->step = by_lane ? NPUC_BY_LANE : quads ? NPUC_QUADS : NPUC_PAIRS;
    packing->lanes = isa->lanes;
    packing->channels = w->channels;
    packing->groups = by_lane ? 1 : c->groups;
    packing->depth = w->depth;
    packing->runs = (uint32_t)window->size[0] * (whole_rows ? 1 : (uint32_t)window->size[1]);
    packing->staged_zero = sweep->padding;
    packing->reach = (int32_t)(codes.high - codes.low);
    if (whole_rows && window->stride[1] <= window->size[1] + 1)
        packing->shift = (uint32_t)window->stride[1] * c->group_inputs;
    choose_fold(packing, y->shape[2],
                w->channels < 4 * isa->lanes && !w->part.earlier &&
                    (by_lane ? window->stride[1] == 1 : packing->shift > 0));
    sweep->fold = packing->fold;
    p->weights.weighted = *w;
    p->group_bytes = (ptrdiff_t)(c->group_inputs * npuc_type_size(sweep->staged_type));
    p->offsets = (int32_t *)npuc_scratch(program, NPUC_OFFSETS,
                                         sizeof(int32_t) * packing->runs * packing->run_steps);
    p->plan.run = run;
    return p->offsets && plan_part(program, p, w, y) && npuc_plan_sweep(program, sweep, x, y) &&
                   npuc_plan_weights(program, op, &p->weights)
               ? &p->plan
               : NULL;
}

static npuc_plan *plan_convolution(npuc_program *program, npuc_op *op, npuc_form form,
                                   npuc_part part)
{
    npuc_convolution c = {0};
    plan *p;
    npuc_read_convolution(op, form, part, &c);
    if (op->status != NPUC_OK || !(p = npuc_allocate(program, sizeof *p))) return NULL;
    return plan_products(program, op, p, &c, op->in, op->out);
}

npuc_plan *npuc_plan_convolution(npuc_program *program, npuc_op *op, int accumulates)
{
    return plan_convolution(program, op, NPUC_PLAIN,
                            accumulates ? npuc_read_part(op, 4) : npuc_whole);
}

npuc_plan *npuc_plan_depthwise(npuc_program *program, npuc_op *op, int variant)
{
    (void)variant;
    return plan_convolution(program, op, NPUC_DEPTHWISE, npuc_whole);
}

/* The samples become the pixels of one row, under a 1x1 filter. */
npuc_plan *npuc_plan_dense(npuc_program *program, npuc_op *op, int accumulates)
{
    static const npuc_window pointwise = {{1, 1}, {1, 1}, {1, 1}, {0, 0}};
    npuc_view *x = op->in, *y = op->out, row;
    npuc_convolution c = {0};
    plan *p;
    npuc_read_dense(op, accumulates ? npuc_read_part(op, 4) : npuc_whole, &c.weighted);
    if (op->status != NPUC_OK || !(p = npuc_allocate(program, sizeof *p))) return NULL;
    if (!npuc_is_packed(x) && !npuc_stage(program, NPUC_FIRST, x, &p->sweep.gather)) return NULL;
    c.window = pointwise;
    c.groups = 1;
    c.group_inputs = c.weighted.depth;
    c.group_outputs = c.weighted.channels;
    row = *x;
    row.rank = 4;
    row.shape[0] = row.shape[1] = 1;
    row.shape[2] = y->shape[0];
    row.shape[3] = y->shape[1];
    npuc_broadcast(y, &row);
    row.shape[3] = c.weighted.depth;
    npuc_pack(&row, x->data);
    return plan_products(program, op, p, &c, &row, y);
}
