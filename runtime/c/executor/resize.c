/* Resizing images. The parameters say where in the input each output row and column lies. */
#include "arithmetic.h"

typedef enum { NEAREST, LINEAR, CODES } method;

typedef struct {
    int64_t sides[2];
    double share; /* Of the later side. */
} position;

static position position_of(npuc_op *op, method how, int axis, int64_t number)
{
    double at = npuc_real(op, axis ? "columns" : "rows", (size_t)number, 0);
    position p;
    p.sides[0] = npuc_floor(at);
    p.sides[1] = -npuc_floor(-at);
    p.share = how == CODES ? npuc_real(op, axis ? "column_shares" : "row_shares", (size_t)number, 0)
                           : at - (double)p.sides[0];
    return p;
}

/* Each product and sum is stored before the next, so that no compiler fuses them. */
static float blend(float low, float high, double share)
{
    volatile float first = low * (1 - (float)share), second = high * (float)share;
    return first + second;
}

static int64_t blend_codes(int64_t codes[2][2], const position *row, const position *column,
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
    return in_float32 ? npuc_floor(narrow) : npuc_round_away(wide);
}

static void resize(npuc_op *op, method how)
{
    const npuc_view *x = &op->in[0], *y = &op->out[0];
    npuc_coding coding = npuc_coding_of(op, 1);
    int truncates = (int)npuc_integer(op, "truncate", 0, 0);
    position row = {{0, 0}, 0}, column = {{0, 0}, 0};
    npuc_index out, from;
    npuc_require(op, coding.scaled == (how == LINEAR) && x->at.type == y->at.type,
                 NPUC_UNSUPPORTED);
    if (!npuc_has_rank(op, x, 4) || !npuc_has_rank(op, y, 4)) return;
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out)) {
        int64_t codes[2][2];
        if (!out[3] && !out[2]) row = position_of(op, how, 0, out[1]);
        if (!out[3]) column = position_of(op, how, 1, out[2]);
        npuc_copy_index(from, out);
        for (int corner = how == NEAREST ? 0 : 3; corner >= 0; corner--) {
            from[1] = row.sides[corner / 2];
            from[2] = column.sides[corner % 2];
            codes[corner / 2][corner % 2] = npuc_get(op, x, from);
        }
        if (how == NEAREST) {
            npuc_put_bytes(op, y, out, npuc_locate(op, x, from));
        } else if (how == CODES) {
            npuc_put(op, y, out, blend_codes(codes, &row, &column, y->at.type == NPUC_UINT8));
        } else {
            float lines[2], real;
            for (int down = 0; down < 2; down++)
                lines[down] = blend(npuc_decode(&coding, 0, codes[down][0]),
                                    npuc_decode(&coding, 0, codes[down][1]), column.share);
            real = blend(lines[0], lines[1], row.share);
            if (truncates) real = (float)(real < 0 ? -npuc_floor(-real) : npuc_floor(real));
            npuc_put(op, y, out, npuc_encode(&coding, real));
        }
    }
}

void npuc_resize_nearest(npuc_op *op) { resize(op, NEAREST); }

void npuc_resize_linear(npuc_op *op) { resize(op, LINEAR); }

void npuc_resize_codes(npuc_op *op) { resize(op, CODES); }
