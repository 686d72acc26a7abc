/* Element-wise functions of plain integers and truth values, and arithmetic on ONNX's codes. */
#include "arithmetic.h"

static void run_clip(npuc_op *op)
{
    const npuc_view *y = &op->out[0];
    npuc_range clamp = npuc_clamp(op);
    npuc_index out;
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out))
        npuc_put(op, y, out, npuc_bound(npuc_get(op, &op->in[0], out), clamp.low, clamp.high));
}

static void run_cast(npuc_op *op)
{
    const npuc_view *y = &op->out[0];
    npuc_index out;
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out))
        npuc_put(op, y, out, npuc_get(op, &op->in[0], out));
}

static void run_select(npuc_op *op)
{
    const npuc_view *y = &op->out[0];
    npuc_index out, room;
    npuc_require(op, op->in[0].at.type == y->at.type && op->in[1].at.type == y->at.type,
                 NPUC_MALFORMED);
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out)) {
        const npuc_view *chosen =
            &op->in[!npuc_get(op, &op->in[2], npuc_broadcast(op, &op->in[2], out, room))];
        npuc_put_bytes(op, y, out, npuc_locate(op, chosen, npuc_broadcast(op, chosen, out, room)));
    }
}

/* A plain integer wraps around in its type before it is clamped. */
static void put_wrapped(npuc_op *op, const int64_t *out, int64_t value, npuc_range clamp)
{
    value = npuc_load((const uint8_t *)&value, op->out[0].at.type);
    npuc_put(op, &op->out[0], out, npuc_bound(value, clamp.low, clamp.high));
}

static void run_unary(npuc_op *op)
{
    static const char *const functions[] = {"identity", "abs", "neg", "sign",
                                            "square",   "not", NULL};
    const npuc_view *y = &op->out[0];
    int function = npuc_choice(op, "function", functions);
    npuc_coding coding = npuc_coding_of(op, 1);
    npuc_index out;
    npuc_require(op, !coding.scaled, NPUC_UNSUPPORTED);
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out)) {
        int64_t x = npuc_get(op, &op->in[0], out), minus = NPUC_MINUS(0, x);
        int64_t results[] = {x, x < 0 ? minus : x, minus, (x > 0) - (x < 0), NPUC_TIMES(x, x), !x};
        put_wrapped(op, out, results[function], coding.clamp);
    }
}

enum {
    ADD,
    SUB,
    MUL,
    DIV,
    MAX,
    MIN,
    PRELU,
    SQUARED_DIFFERENCE, /* These also take codes. */
    FLOOR_DIV,
    FMOD,
    MOD,
    POW,
    EQUAL,
    NOT_EQUAL,
    GREATER,
    GREATER_EQUAL,
    LESS,
    LESS_EQUAL,
    AND,
    OR,
    XOR
};

static float of_reals(int function, float a, float b)
{
    float difference = a - b;
    switch (function) {
    case ADD: return a + b;
    case SUB: return difference;
    case MUL: return a * b;
    case DIV: return a / b;
    case MAX: return a > b ? a : b;
    case MIN: return a < b ? a : b;
    case PRELU: return a < 0 ? a * b : a;
    default: return difference * difference;
    }
}

static int64_t power(int64_t base, int64_t exponent)
{
    int64_t result = 1;
    if (exponent < 0) return base != 1 && base != -1 ? 0 : exponent & 1 ? base : 1;
    for (; exponent; exponent >>= 1, base = NPUC_TIMES(base, base))
        if (exponent & 1) result = NPUC_TIMES(result, base);
    return result;
}

static int64_t of_integers(int function, int64_t a, int64_t b)
{
    int64_t quotient = !b        ? 0
                       : b == -1 ? NPUC_MINUS(0, a)
                                 : a / b,
            rest = !b || b == -1 ? 0 : a % b;
    int rounded_up = rest && (rest < 0) != (b < 0);
    switch (function) {
    case ADD: return NPUC_PLUS(a, b);
    case SUB: return NPUC_MINUS(a, b);
    case MUL: return NPUC_TIMES(a, b);
    case DIV: return quotient;
    case MAX: return a > b ? a : b;
    case MIN: return a < b ? a : b;
    case PRELU: return a < 0 ? NPUC_TIMES(a, b) : a;
    case SQUARED_DIFFERENCE: return NPUC_TIMES(NPUC_MINUS(a, b), NPUC_MINUS(a, b));
    case FLOOR_DIV: return quotient - rounded_up;
    case FMOD: return rest;
    case MOD: return rounded_up ? rest + b : rest;
    case POW: return power(a, b);
    case EQUAL: return a == b;
    case GREATER: return a > b;
    case GREATER_EQUAL: return a >= b;
    case LESS: return a < b;
    case LESS_EQUAL: return a <= b;
    case AND: return a && b;
    case OR: return a || b;
    default: return a != b;
    }
}

static void run_binary(npuc_op *op)
{
    static const char *const functions[] = {
        "add",       "sub",        "mul",     "div",
        "max",       "min",        "prelu",   "squared_difference",
        "floor_div", "fmod",       "mod",     "pow",
        "equal",     "not_equal",  "greater", "greater_equal",
        "less",      "less_equal", "and",     "or",
        "xor",       NULL};
    const npuc_view *y = &op->out[0];
    int function = npuc_choice(op, "function", functions);
    npuc_coding coding = npuc_coding_of(op, 2);
    npuc_index out, room;
    npuc_require(op, !coding.scaled || function <= SQUARED_DIFFERENCE, NPUC_UNSUPPORTED);
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out)) {
        int64_t a = npuc_get(op, &op->in[0], npuc_broadcast(op, &op->in[0], out, room));
        int64_t b = npuc_get(op, &op->in[1], npuc_broadcast(op, &op->in[1], out, room));
        if (coding.scaled)
            npuc_put(op, y, out,
                     npuc_encode(&coding, of_reals(function, npuc_decode(&coding, 0, a),
                                                   npuc_decode(&coding, 1, b))));
        else
            put_wrapped(op, out, of_integers(function, a, b), coding.clamp);
    }
}

static void run_bitwise_xor(npuc_op *op)
{
    const npuc_view *y = &op->out[0];
    npuc_range clamp = npuc_clamp(op);
    npuc_index out, room;
    for (int more = npuc_first(op, y, 0, out); more; more = npuc_next(op, y, 0, out)) {
        int64_t a = npuc_get(op, &op->in[0], npuc_broadcast(op, &op->in[0], out, room));
        int64_t b = npuc_get(op, &op->in[1], npuc_broadcast(op, &op->in[1], out, room));
        put_wrapped(op, out, a ^ b, clamp);
    }
}

const npuc_entry npuc_functions[] = {
    {"binary", run_binary, 2, 1, ON_INTEGERS},
    {"bitwise_xor", run_bitwise_xor, 2, 1, ON_INTEGERS},
    {"cast", run_cast, 1, 1, ON_INTEGERS},
    {"clip", run_clip, 1, 1, ON_INTEGERS},
    {"select", run_select, 3, 1, ON_ANYTHING},
    {"unary", run_unary, 1, 1, ON_INTEGERS},
    {0},
};
