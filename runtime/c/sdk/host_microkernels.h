/* The innermost loops, written once over the operations of an instruction set:
 *
 *   load_codes(from, type)              LANES codes, each extended to 32 bits
 *   store_codes(to, type, codes, count) the first `count`, which fit the type
 *   add_quads, add_pairs(sums, x, w)    the products of the bytes or halves in each lane
 *   high_product(x, fraction)           (x * fraction + 2^30) >> 31
 *   least, greatest, round_to_even
 *
 * Each loop is inlined once for each constant that its caller passes, and so has no branches. */

#ifdef QUAD_TYPE
#define HAS_QUADS
#else
#define QUAD_TYPE 0
#endif

#define UNROLLED _Pragma("GCC unroll 8")

VECTOR ints add_step(npuc_step step, int wide, ints sums, const uint8_t *at, ints weights)
{
    int32_t word;
    if (step >= NPUC_BY_LANE) {
        ints codes = load_codes(at, wide ? NPUC_INT16 : NPUC_UINT8);
        return step == NPUC_BY_LANE ? add_pairs(sums, codes, weights)
               : step == NPUC_SUM   ? plus(sums, codes)
                                    : greatest(sums, codes);
    }
    memcpy(&word, at, sizeof word);
#ifdef HAS_QUADS
    if (step == NPUC_QUADS) return add_quads(sums, splat(word), weights);
#endif
    return add_pairs(sums, splat(word), weights);
}

/* The sums of some pixels and columns stay in registers through all steps. */
VECTOR void accumulate_rows(const npuc_tile *tile, npuc_step step, int wide, int columns, int rows,
                            uint32_t first)
{
    const int32_t *weights = tile->weights, *offset = tile->offsets, *end = offset + tile->steps;
    const ptrdiff_t next_column = tile->next_column, start = tile->start;
    const uint8_t *pixels[ROWS];
    ints sums[ROWS][2], factors[2] = {{0}, {0}};
    UNROLLED for (int row = 0; row < rows; row++) {
        pixels[row] = tile->pixels[first + (uint32_t)row] + start;
        sums[row][0] = sums[row][1] = splat(step == NPUC_GREATEST ? INT16_MIN : 0);
    }
    do {
        if (step <= NPUC_BY_LANE) {
            factors[0] = load(weights);
            if (columns == 2) factors[1] = load(weights + next_column);
            weights += LANES;
        }
        UNROLLED for (int row = 0; row < rows; row++) {
            const uint8_t *at = pixels[row] + *offset;
            sums[row][0] = add_step(step, wide, sums[row][0], at, factors[0]);
            if (columns == 2) sums[row][1] = add_step(step, wide, sums[row][1], at, factors[1]);
        }
    } while (++offset != end);
    UNROLLED for (int row = 0; row < rows; row++) {
        ints *to = (ints *)tile->sums + first + row;
        to[0] = sums[row][0];
        if (columns == 2) to[NPUC_BLOCK] = sums[row][1];
    }
}

VECTOR void accumulate_as(const npuc_tile *given, npuc_step step, int wide, int columns)
{
    const npuc_tile tile = *given;
    uint32_t first = 0;
    for (; first + 1 < tile.count; first += ROWS)
        accumulate_rows(&tile, step, wide, columns, ROWS, first);
    if (first < tile.count) accumulate_rows(&tile, step, wide, columns, 1, first);
}

TARGET static void accumulate(const npuc_tile *tile)
{
#define BY_COLUMNS(step) \
    tile->next_column ? accumulate_as(tile, step, 0, 2) : accumulate_as(tile, step, 0, 1)
#define BY_WIDTH(step) \
    tile->wide ? accumulate_as(tile, step, 1, 1) : accumulate_as(tile, step, 0, 1)
    switch (tile->step) {
    case NPUC_QUADS:
        if (QUAD_TYPE) BY_COLUMNS(NPUC_QUADS);
        break;
    case NPUC_PAIRS: BY_COLUMNS(NPUC_PAIRS); break;
    case NPUC_BY_LANE: BY_WIDTH(NPUC_BY_LANE); break;
    case NPUC_SUM: BY_WIDTH(NPUC_SUM); break;
    case NPUC_GREATEST: BY_WIDTH(NPUC_GREATEST); break;
    }
}

VECTOR void carry_as(const npuc_column *c, const uint8_t *earlier, size_t pixel_sums, size_t size)
{
    for (uint32_t pixel = 0; pixel < c->count; pixel++) {
        ints *sums = (ints *)c->sums + pixel, more = {0};
        if (earlier) memcpy(&more, earlier + 4 * pixel * pixel_sums, size);
        *sums = plus(*sums, more);
        if (c->type != NPUC_INT32) continue;
        more = plus(*sums, load(c->parameters + NPUC_BIAS * LANES));
        memcpy(c->pixels[pixel] + c->start, &more, size);
    }
}

TARGET static void carry(const npuc_column *c, const uint8_t *earlier, size_t pixel_sums)
{
    if (c->channels == LANES)
        carry_as(c, earlier, pixel_sums, sizeof(ints));
    else
        carry_as(c, earlier, pixel_sums, 4 * c->channels);
}

typedef struct {
    ints fraction, left, right, mask;
} multipliers;

VECTOR multipliers multipliers_of(ints fraction, ints left, ints right)
{
    multipliers by;
    by.fraction = fraction, by.left = left, by.right = right;
    by.mask = (ints)(((words)splat(1) << (words)right) - 1);
    return by;
}

VECTOR multipliers splat_multiplier(npuc_multiplier by)
{
    return multipliers_of(splat(by.fraction), splat(by.exponent > 0 ? by.exponent : 0),
                          splat(by.exponent < 0 ? -by.exponent : 0));
}

/* As npuc_rescale32. A comparison gives -1 where it holds. */
VECTOR ints rescale(ints values, const multipliers *by)
{
    ints high = high_product((ints)((words)values << (words)by->left), by->fraction);
    return (high >> by->right) - ((high & by->mask) + (high >> 31) > by->mask >> 1);
}

VECTOR floats choose(ints condition, floats a, floats b)
{
    return (floats)(((ints)a & condition) | ((ints)b & ~condition));
}

/* NaN becomes 0, and the rest small enough for any later sum. */
VECTOR floats tame(floats steps)
{
    const floats zero = {0}, most = zero + (1 << 20);
    steps = choose(steps == steps, steps, zero);
    return choose(steps > most, most, choose(steps < -most, -most, steps));
}

typedef double doubles __attribute__((vector_size(8 * LANES)));

/* In float64, with ties away from zero. */
VECTOR ints scale_by_doubles(ints values, const int32_t *scales)
{
    doubles reals;
    ints whole;
    memcpy(&reals, scales, sizeof reals);
    reals *= __builtin_convertvector(values, doubles);
    whole = __builtin_convertvector(reals, ints);
    reals -= __builtin_convertvector(whole, doubles);
    return whole + __builtin_convertvector(reals + reals, ints);
}

/* If the codes are `rectified`, the clamp hides which way a negative tie went. */
VECTOR void finish_as(const npuc_column *given, npuc_scaling scaling, int rectified, unsigned type,
                      int whole)
{
    const npuc_column c = *given;
    const ints zero = splat(c.zero), low = splat(c.low), high = splat(c.high);
    ints parameters[NPUC_COLUMN_PARAMETERS] = {{0}}, shift;
    multipliers by;
    if (scaling != NPUC_UNSCALED) memcpy(parameters, c.parameters, sizeof parameters);
    by = multipliers_of(parameters[NPUC_FRACTION], parameters[NPUC_LEFT_SHIFT],
                        parameters[NPUC_RIGHT_SHIFT]);
    shift = greatest(by.right - 1, splat(0));
    for (uint32_t pixel = 0; pixel < c.count; pixel++) {
        ints codes = plus(((const ints *)c.sums)[pixel], parameters[NPUC_BIAS]);
        if (scaling == NPUC_BY_MULTIPLIER) codes = rescale(codes, &by);
        if (scaling == NPUC_BY_DOUBLE)
            codes = scale_by_doubles(codes, c.parameters + NPUC_FRACTION * LANES);
        if (scaling == NPUC_BY_FLOAT)
            codes =
                round_to_even(tame(__builtin_convertvector(codes, floats) * (floats)by.fraction));
        if (scaling == NPUC_BY_SMALL_MULTIPLIER) {
            codes = high_product(codes, by.fraction);
            codes = (((rectified ? codes : codes + (codes >> 31)) >> shift) + (2 * zero + 1)) >> 1;
        } else {
            codes = plus(codes, zero);
        }
        store_codes(c.pixels[pixel] + c.start, type, least(greatest(codes, low), high),
                    whole ? LANES : c.channels);
    }
}

VECTOR void finish_by(const npuc_column *c, npuc_scaling scaling, int rectified)
{
    if (c->type != NPUC_INT16 && c->channels == LANES)
        finish_as(c, scaling, rectified, NPUC_INT8, 1);
    else
        finish_as(c, scaling, rectified, c->type, 0);
}

TARGET static void finish(const npuc_column *c)
{
    if (c->scaling == NPUC_BY_SMALL_MULTIPLIER && c->low >= c->zero)
        finish_by(c, NPUC_BY_SMALL_MULTIPLIER, 1);
    else if (c->scaling == NPUC_BY_SMALL_MULTIPLIER)
        finish_by(c, NPUC_BY_SMALL_MULTIPLIER, 0);
    else if (c->scaling == NPUC_BY_MULTIPLIER)
        finish_by(c, NPUC_BY_MULTIPLIER, 0);
    else if (c->scaling == NPUC_BY_FLOAT)
        finish_by(c, NPUC_BY_FLOAT, 0);
    else if (c->scaling == NPUC_BY_DOUBLE)
        finish_by(c, NPUC_BY_DOUBLE, 0);
    else
        finish_by(c, NPUC_UNSCALED, 0);
}

typedef uint8_t some_bytes __attribute__((vector_size(2 * LANES)));
typedef int16_t halves __attribute__((vector_size(4 * LANES)));

/* In both, the last vector steps back to overlap the one before. */
VECTOR void flip_signs(uint8_t *to, const uint8_t *from, size_t count)
{
    for (size_t at = 0; at < count; at += sizeof(ints)) {
        ints bytes;
        if (at > count - sizeof bytes) at = count - sizeof bytes;
        bytes = load(from + at) ^ (int32_t)0x80808080;
        memcpy(to + at, &bytes, sizeof bytes);
    }
}

VECTOR void widen(uint8_t *to, const uint8_t *from, size_t count, int16_t sign)
{
    for (size_t at = 0; at < count; at += sizeof(some_bytes)) {
        some_bytes bytes;
        halves codes;
        if (at > count - sizeof bytes) at = count - sizeof bytes;
        memcpy(&bytes, from + at, sizeof bytes);
        codes = (__builtin_convertvector(bytes, halves) ^ sign) - sign;
        memcpy(to + 2 * at, &codes, sizeof codes);
    }
}

TARGET static void recode(uint8_t *to, unsigned to_type, const uint8_t *from, unsigned type,
                          size_t count)
{
    if (type == to_type)
        memcpy(to, from, type == NPUC_INT16 ? 2 * count : count);
    else if (to_type == NPUC_INT16 && count >= sizeof(some_bytes))
        widen(to, from, count, type == NPUC_INT8 ? 128 : 0);
    else if (to_type == NPUC_INT16)
        for (size_t n = 0; n < count; n++)
            npuc_store_code(to + 2 * n, NPUC_INT16, npuc_load_code(from + n, type));
    else if (count >= sizeof(ints))
        flip_signs(to, from, count);
    else
        for (size_t n = 0; n < count; n++) to[n] = from[n] ^ 0x80;
}

VECTOR void rescale_as(const npuc_elementwise *e, uint8_t *const *operands, size_t count,
                       npuc_combination how, unsigned type, unsigned first, unsigned second)
{
    const npuc_rescaling r = e->rescaling;
    const multipliers own[2] = {splat_multiplier(r.own[0]), splat_multiplier(r.own[1])};
    const multipliers last = splat_multiplier(r.last);
    uint8_t *const y = operands[0], *const x = operands[1], *const other = operands[2];
    for (size_t at = 0; at < count; at += LANES) {
        ints a = load_codes(x + (at << (first == NPUC_INT16)), first) - r.zeros[0], b = splat(1),
             codes;
        words value;
        if (how != NPUC_REQUANTIZE)
            b = load_codes(other + (at << (second == NPUC_INT16)), second) - r.zeros[1];
        if (how >= NPUC_ADD) {
            a = rescale((ints)((words)a << r.headroom), &own[0]);
            b = rescale((ints)((words)b << r.headroom), &own[1]);
        }
        value = how < NPUC_ADD    ? (words)a * (words)b
                : how == NPUC_ADD ? (words)a + (words)b
                                  : (words)a - (words)b;
        codes = rescale((ints)(how == NPUC_SQUARED_DIFFERENCE ? value * value : value), &last);
        if (how == NPUC_PRELU) codes = (codes & (a < 0)) | (rescale(a, &own[0]) & (a >= 0));
        codes = least(greatest(codes, splat(r.low)), splat(r.high)) + r.output_zero;
        store_codes(y + (at << (type == NPUC_INT16)), type, codes, LANES);
    }
}

VECTOR floats load_reals(const uint8_t *operand, size_t at, const npuc_coding *coding)
{
    if (coding->type == NPUC_FLOAT32) return (floats)load(operand + 4 * at);
    return __builtin_convertvector(
               load_codes(operand + (at << (coding->type == NPUC_INT16)), coding->type) -
                   coding->zero,
               floats) *
           coding->scale;
}

VECTOR ints round_away(floats steps)
{
    ints whole = __builtin_convertvector(steps, ints);
    return whole +
           __builtin_convertvector((steps - __builtin_convertvector(whole, floats)) * 2, ints);
}

VECTOR void combine_reals(const npuc_elementwise *e, uint8_t *const *operands, size_t count)
{
    const npuc_codings c = e->codings;
    const floats zero = {0}, lowest = c.least - zero, highest = c.most - zero;
    for (size_t at = 0; at < count; at += LANES) {
        floats reals = load_reals(operands[1], at, &c.in[0]);
        ints codes;
        if (e->function != NPUC_CONVERT) {
            floats other = load_reals(operands[2], at, &c.in[1]);
            reals = e->function == NPUC_REAL_ADD   ? reals + other
                    : e->function == NPUC_REAL_SUB ? reals - other
                    : e->function == NPUC_REAL_MUL ? reals * other
                                                   : reals / other;
        }
        if (c.out.type == NPUC_FLOAT32) {
            reals = choose(reals < lowest, lowest, choose(reals > highest, highest, reals));
            memcpy(operands[0] + 4 * at, &reals, sizeof reals);
            continue;
        }
        reals = tame(reals / c.out.scale);
        codes = (c.ties == NPUC_TIES_EVEN ? round_to_even(reals) : round_away(reals)) + c.out.zero;
        codes = least(greatest(codes, splat((int32_t)c.clamp.low)), splat((int32_t)c.clamp.high));
        store_codes(operands[0] + (at << (c.out.type == NPUC_INT16)), c.out.type, codes, LANES);
    }
}

/* `count` is a multiple of LANES. */
TARGET static void combine_vectors(const npuc_elementwise *e, uint8_t *const *operands,
                                   size_t count)
{
    const uint8_t *types = e->types;
    if (e->on_reals)
        combine_reals(e, operands, count);
    else if (e->rescaling.how == NPUC_ADD && types[0] == NPUC_INT8 && types[1] == NPUC_INT8 &&
             types[2] == NPUC_INT8)
        rescale_as(e, operands, count, NPUC_ADD, NPUC_INT8, NPUC_INT8, NPUC_INT8);
    else
        rescale_as(e, operands, count, e->rescaling.how, types[0], types[1], types[2]);
}

static void combine(const npuc_elementwise *e, uint8_t *const *operands, size_t count)
{
    size_t rest = count % LANES, sizes[3];
    uint8_t last[3][4 * LANES], *copies[3];
    combine_vectors(e, operands, count -= rest);
    if (!rest) return;
    memset(last, 0, sizeof last);
    for (int n = 0; n < 3; n++) {
        sizes[n] = npuc_type_size(e->types[n]);
        copies[n] = memcpy(last[n], operands[n] + count * sizes[n], rest * sizes[n]);
    }
    combine_vectors(e, copies, LANES);
    memcpy(operands[0] + count * sizes[0], last[0], rest * sizes[0]);
}

const npuc_isa SYMBOL = {NAME,  is_present, LANES,  QUAD_TYPE, accumulate,
                         carry, finish,     recode, combine};
