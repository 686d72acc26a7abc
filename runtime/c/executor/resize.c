/* Resizing images. The parameters say where in the input each output row and column lies. */
#include "reals.h"

typedef enum { NEAREST, LINEAR, CODES } method;

/* Reads the sources of one axis, one after another. */
typedef struct {
    npuc_reader sources, shares;
    uint32_t sides[2];
    double share; /* Of the later side. */
} position;

static position first_position(npuc_op *op, method how, int axis)
{
    position p;
    size_t count = op->out[0].shape[axis];
    npuc_expect(op, npuc_numbers(op, axis == 1 ? "rows" : "columns", &p.sources) == count);
    npuc_expect(op, npuc_numbers(op, axis == 1 ? "row_shares" : "column_shares", &p.shares) ==
                        (how == CODES ? count : 0));
    p.sides[0] = p.sides[1] = 0;
    p.share = 0;
    return p;
}

static int next_position(npuc_op *op, method how, int axis, position *p)
{
    double at = npuc_read_real(&p->sources);
    if (!npuc_expect(op, at >= 0 && at + 1 <= op->in[0].shape[axis])) return 0;
    p->sides[0] = (uint32_t)at;
    p->sides[1] = p->sides[0] + (at > p->sides[0] && p->sides[0] + 1 < op->in[0].shape[axis]);
    p->share = how == CODES ? npuc_read_real(&p->shares) : at - p->sides[0];
    return 1;
}

/* Each product and sum is stored before the next, so that no compiler fuses them. */
static float blend(float low, float high, double share)
{
    volatile float first = low * (1 - (float)share), second = high * (float)share;
    return first + second;
}

static int64_t blend_codes(int32_t codes[2][2], const position *row, const position *column,
                           int in_float32)
{
    volatile float narrow = 0, narrow_term;
    volatile double wide = 0, wide_term;
    for (int right = 0; right < 2; right++) {
        for (int down = 0; down < 2; down++) {
            narrow_term =
                (float)codes[down][right] * (down ? (float)row->share : 1 - (float)row->share);
            narrow_term *= right ? (float)column->share : 1 - (float)column->share;
            narrow += narrow_term;
            wide_term = (double)codes[down][right] * (down ? row->share : 1 - row->share);
            wide_term *= right ? column->share : 1 - column->share;
            wide += wide_term;
        }
    }
    narrow += 0.5f;
    return in_float32 ? npuc_round(narrow, NPUC_DOWN) : npuc_round(wide, NPUC_TIES_AWAY);
}

static uint8_t *pixel(const npuc_view *view, uint32_t sample, uint32_t row, uint32_t column)
{
    return view->data + npuc_offset(view, 0, sample) + npuc_offset(view, 1, row) +
           npuc_offset(view, 2, column);
}

typedef struct {
    position row, column;
    npuc_codings codings;
    int truncates;
} resizing;

/* Each makes the output's pixel at a position in row-major order. */
typedef void pixel_maker(const npuc_op *op, const resizing *r, uint32_t sample, uint32_t at);

static void take_nearest(const npuc_op *op, const resizing *r, uint32_t sample, uint32_t at)
{
    const uint32_t *shape = op->in[0].shape;
    uint32_t source = (sample * shape[1] + r->row.sides[0]) * shape[2] + r->column.sides[0];
    npuc_copy_run(op->out, at * shape[3], op->in, source * shape[3], shape[3]);
}

static void interpolate(const npuc_op *op, const resizing *r, uint32_t sample, uint32_t at)
{
    const npuc_view *x = op->in, *y = op->out;
    uint8_t *to = pixel(y, sample, at / y->shape[2] % y->shape[1], at % y->shape[2]), *from[4];
    for (int corner = 0; corner < 4; corner++)
        from[corner] = pixel(x, sample, r->row.sides[corner / 2], r->column.sides[corner % 2]);
    for (uint32_t channel = 0; channel < y->shape[3]; channel++) {
        ptrdiff_t source = npuc_offset(x, 3, channel), target = npuc_offset(y, 3, channel);
        if (r->codings.on_reals) {
            float lines[2], real;
            for (int down = 0; down < 2; down++)
                lines[down] = blend(npuc_load_real(from[2 * down] + source, r->codings.in),
                                    npuc_load_real(from[2 * down + 1] + source, r->codings.in),
                                    r->column.share);
            real = blend(lines[0], lines[1], r->row.share);
            if (r->truncates) real = (float)npuc_round(real, NPUC_TO_ZERO);
            npuc_store_real(to + target, &r->codings, real);
        } else {
            int32_t codes[2][2];
            for (int corner = 0; corner < 4; corner++)
                codes[corner / 2][corner % 2] = npuc_load_code(from[corner] + source, x->type);
            npuc_store(to + target, y->type,
                       blend_codes(codes, &r->row, &r->column, y->type == NPUC_UINT8));
        }
    }
}

static void resize(npuc_op *op, method how, resizing *r, pixel_maker *make)
{
    const npuc_view *x = op->in, *y = op->out;
    position rows = first_position(op, how, 1), columns = first_position(op, how, 2);
    uint32_t at = 0;
    npuc_expect(op, x->rank == 4 && y->rank == 4 && x->type == y->type &&
                        x->shape[0] == y->shape[0] && x->shape[3] == y->shape[3]);
    if (!npuc_ready(op) || !npuc_count(y)) return;
    for (uint32_t sample = 0; sample < y->shape[0]; sample++) {
        r->row = rows;
        for (uint32_t row = 0; row < y->shape[1] && next_position(op, how, 1, &r->row); row++) {
            r->column = columns;
            for (uint32_t n = 0; n < y->shape[2] && next_position(op, how, 2, &r->column); n++)
                make(op, r, sample, at++);
        }
    }
}

NPUC_KERNEL(resize_nearest, 1, 1, ON_ANYTHING)
{
    resizing r;
    resize(op, NEAREST, &r, take_nearest);
}

NPUC_KERNEL(resize_linear, 1, 1, ON_CODES)
{
    resizing r;
    r.truncates = npuc_integer(op, "truncate", 0, 0);
    npuc_read_codings(op, 1, &r.codings);
    npuc_require(op, r.codings.on_reals, NPUC_UNSUPPORTED);
    resize(op, LINEAR, &r, interpolate);
}

NPUC_KERNEL(resize_codes, 1, 1, ON_CODES)
{
    resizing r;
    r.codings.on_reals = 0;
    resize(op, CODES, &r, interpolate);
}
