/* Packing weights for the microkernels. Instructions whose operands hold the same bytes share one
 * copy, as the tiles of a layer do. */
#include "host_plan.h"

enum { WEIGHTS, BIAS, SCALES, ZEROS, END };

uint32_t npuc_group_columns(const npuc_packing *p)
{
    return (p->fold * (p->channels / p->groups) + p->lanes - 1) / p->lanes;
}

/* Where a part of the source lies. It starts with the packing. */
static size_t place_of(const npuc_weights *w, int part)
{
    size_t place = sizeof w->packing;
    for (int n = 0; n < part && n < ZEROS; n++) place += npuc_bytes_of(&w->operands[n]);
    return place + (part == END ? w->packing.channels * sizeof(int16_t) : 0);
}

int npuc_plan_weights(npuc_program *program, const npuc_op *op, npuc_weights *w)
{
    w->constant = 1;
    for (int n = 0; n < ZEROS; n++) {
        w->operands[n] = op->in[w->weighted.part.last ? n + 1 : 1];
        w->constant &= npuc_is_constant(program, &w->operands[n]);
        if (n != WEIGHTS && !w->weighted.part.last) w->operands[n].shape[0] = 0; /* It has none. */
    }
    w->packing.rounding = w->weighted.requantizer.rounding;
    w->packing.weight_type = w->operands[WEIGHTS].type;
    w->packing.bias_type = w->operands[BIAS].type;
    w->packing.scale_type = w->operands[SCALES].type;
    w->packing.scale_count = w->operands[SCALES].shape[0];
    w->weighted.weights = NULL;
    return (w->source = npuc_scratch(program, NPUC_RAW, place_of(w, END))) != NULL;
}

static void read_source(npuc_weights *w)
{
    npuc_reader zeros = w->weighted.zeros;
    uint8_t *at = w->source + place_of(w, ZEROS);
    memcpy(w->source, &w->packing, sizeof w->packing);
    for (int n = 0; n < ZEROS; n++) {
        npuc_view from = w->operands[n], to = from;
        npuc_pack(&to, w->source + place_of(w, n));
        npuc_copy_view(&to, &from);
    }
    for (uint32_t n = 0; n < w->packing.channels; n++, at += sizeof(int16_t))
        npuc_store_code(at, NPUC_INT16, npuc_next_weight_zero(&w->weighted, &zeros));
}

static uint64_t hash_of(const uint8_t *data, size_t size)
{
    uint64_t hash = size, word;
    for (; size >= sizeof word; data += sizeof word, size -= sizeof word) {
        memcpy(&word, data, sizeof word);
        hash = (hash ^ hash >> 32 ^ word) * 0x9e3779b97f4a7c15u;
    }
    return hash;
}

static void read_from_source(npuc_weights *w, const npuc_filters *f)
{
    npuc_requantizer *q = &w->weighted.requantizer;
    q->bias = f->source + place_of(w, BIAS);
    q->bias_stride = (ptrdiff_t)npuc_type_size(q->bias_type);
    q->scales = f->source + place_of(w, SCALES);
    q->scale_stride = w->packing.scale_count == 1             ? 0
                      : w->packing.scale_type == NPUC_FLOAT32 ? 4
                                                              : 8;
    q->exponent_offset = 4;
}

/* Puts a channel's weights in one lane of a column. Gives their sum, and that of their sizes. */
static void pack_lane(const npuc_packing *p, uint8_t *lane, const uint8_t *weights, int32_t zero,
                      uint32_t shift, int64_t *sums)
{
    const uint32_t length = p->depth / p->runs, bits = p->step == NPUC_QUADS ? 2 : 1;
    const size_t pitch = 4 * p->lanes;
    const int32_t flip = p->weight_type == NPUC_INT8 ? 128 : 0;
    int64_t sum = 0, size = 0;
    for (uint32_t run = 0; run < p->runs; run++, lane += p->run_steps * pitch) {
        for (uint32_t at = shift; at < shift + length; at++) {
            int32_t weight = (*weights++ ^ flip) - flip - zero;
            uint8_t *step = lane + (at >> bits) * pitch;
            if (p->step == NPUC_QUADS)
                step[at % 4] = (uint8_t)weight;
            else
                npuc_store_code(step + at % 2 * 2, NPUC_INT16, weight);
            sum += weight;
            size += weight < 0 ? -weight : weight;
        }
    }
    sums[0] = sum, sums[1] = size;
}

/* Fills one lane of a column's parameters. Gives the quickest scaling that is exact for it. */
static npuc_scaling pack_scale(const npuc_weights *w, int32_t *column, size_t lane,
                               uint32_t channel, const int64_t *sums)
{
    const npuc_requantizer *q = &w->weighted.requantizer;
    const size_t lanes = w->packing.lanes;
    const uint8_t *scale = q->scales + (ptrdiff_t)channel * q->scale_stride;
    const int last = w->weighted.part.last;
    int64_t bias =
        last ? npuc_load(q->bias + (ptrdiff_t)channel * q->bias_stride, q->bias_type) : 0;
    int64_t room = INT32_MAX - sums[1] * w->packing.reach;
    column[NPUC_BIAS * lanes + lane] = (int32_t)NPUC_MINUS(bias, sums[0] * w->packing.staged_zero);
    if (!last) return NPUC_UNSCALED;
    if (!npuc_wraps(q) && (bias > room || bias < -room)) return NPUC_BY_SCALAR_CODE;
    if (q->rounding == NPUC_DOUBLE) {
        npuc_multiplier by = npuc_channel_multiplier(q, channel);
        if (by.fraction < 0 || by.exponent < -31 || by.exponent > 31) return NPUC_BY_SCALAR_CODE;
        column[NPUC_FRACTION * lanes + lane] = by.fraction;
        column[NPUC_LEFT_SHIFT * lanes + lane] = by.exponent > 0 ? by.exponent : 0;
        column[NPUC_RIGHT_SHIFT * lanes + lane] = by.exponent < 0 ? -by.exponent : 0;
        return by.exponent < -1 || !by.fraction ? NPUC_BY_SMALL_MULTIPLIER : NPUC_BY_MULTIPLIER;
    }
    if (q->rounding == NPUC_AWAY) {
        double real;
        memcpy(&real, scale, sizeof real);
        memcpy(column + NPUC_FRACTION * lanes + 2 * lane, scale, sizeof real);
        return real >= 0 && real < 0.5 ? NPUC_BY_DOUBLE : NPUC_BY_SCALAR_CODE; /* None overflows. */
    }
    column[NPUC_FRACTION * lanes + lane] = npuc_load32(scale);
    return q->rounding == NPUC_EVEN ? NPUC_BY_FLOAT : NPUC_BY_SCALAR_CODE;
}

static void pack(npuc_weights *w, npuc_filters *f)
{
    const npuc_packing *p = &w->packing;
    const uint32_t outputs = p->channels / p->groups, steps = p->runs * p->run_steps;
    const uint8_t *weights = f->source + place_of(w, WEIGHTS),
                  *zeros = f->source + place_of(w, ZEROS);
    f->scaling = NPUC_UNSCALED;
    memcpy(f->source, w->source, f->size);
    read_from_source(w, f);
    for (uint32_t pixel = 0; pixel < p->fold; pixel++) {
        for (uint32_t channel = 0; channel < p->channels; channel++) {
            uint32_t place = pixel * outputs + channel % outputs, lane = place % p->lanes;
            size_t column = channel / outputs * (size_t)npuc_group_columns(p) + place / p->lanes;
            npuc_scaling scaling;
            int64_t sums[2];
            pack_lane(p, (uint8_t *)(f->weights + column * steps * p->lanes + lane),
                      weights + (size_t)channel * p->depth,
                      npuc_load_code(zeros + 2 * (size_t)channel, NPUC_INT16), pixel * p->shift,
                      sums);
            f->corrections[channel] = sums[0] * p->staged_zero;
            scaling = pack_scale(w, f->parameters + column * NPUC_COLUMN_PARAMETERS * p->lanes,
                                 lane, channel, sums);
            if (scaling > f->scaling) f->scaling = scaling;
        }
    }
}

static npuc_filters *new_filters(npuc_program *program, const npuc_weights *w)
{
    const npuc_packing *p = &w->packing;
    size_t vectors = (size_t)p->groups * npuc_group_columns(p) * p->lanes * sizeof(int32_t);
    npuc_filters *f = npuc_allocate(program, sizeof *f);
    return f && (f->source = npuc_allocate(program, f->size = place_of(w, END))) &&
                   (f->weights = npuc_allocate(program, vectors * p->runs * p->run_steps)) &&
                   (f->parameters = npuc_allocate(program, vectors * NPUC_COLUMN_PARAMETERS)) &&
                   (f->corrections = npuc_allocate(program, p->channels * sizeof(int64_t)))
               ? f
               : NULL;
}

static npuc_filters *find_or_pack(npuc_program *program, npuc_weights *w)
{
    size_t size = place_of(w, END);
    uint64_t hash = hash_of(w->source, size);
    npuc_filters **bucket = &program->filters[(hash >> 32) % NPUC_BUCKETS], *f;
    for (f = *bucket; f; f = f->next)
        if (f->hash == hash && f->size == size && memcmp(f->source, w->source, size) == 0) return f;
    if (!(f = new_filters(program, w))) return NULL;
    pack(w, f);
    f->hash = hash;
    f->next = *bucket;
    return *bucket = f;
}

int npuc_refresh_weights(npuc_program *program, npuc_weights *w)
{
    if (w->packed && w->constant) return 1;
    read_source(w);
    if (!w->packed) {
        if ((w->packed = find_or_pack(program, w))) read_from_source(w, w->packed);
    } else if (memcmp(w->packed->source, w->source, w->packed->size) != 0) {
        /* Weights that the program computes get a copy of their own, so the table cannot grow. */
        if (!w->is_own) w->packed = new_filters(program, w);
        if ((w->is_own = w->packed != NULL)) pack(w, w->packed);
    }
    return w->packed != NULL;
}
