/* Element-wise functions of plain integers and truth values, and arithmetic on reals. */
#include "reals.h"

/* The present element of an input. */
static int64_t operand(const npuc_walk *walk, unsigned number)
{
    return npuc_load(walk->at[number + 1], walk->views[number + 1]->type);
}

/* A plain integer wraps around in its type before it is clamped. */
static void put(const npuc_walk *walk, int64_t value, npuc_range clamp)
{
    unsigned type = walk->views[0]->type;
    value = npuc_load((const uint8_t *)&value, type);
    npuc_store(walk->at[0], type, npuc_bound(value, clamp.low, clamp.high));
}

NPUC_KERNEL(clip, 1, 1, ON_INTEGERS)
{
    npuc_range clamp = npuc_clamp(op);
    npuc_walk walk;
    if (!npuc_each_element(op, 1, &walk)) return;
    while (npuc_advance(&walk)) put(&walk, operand(&walk, 0), clamp);
}

NPUC_KERNEL(select, 3, 1, ON_ANYTHING)
{
    unsigned type = op->out[0].type;
    npuc_walk walk;
    npuc_expect(op, op->in[0].type == type && op->in[1].type == type);
    if (!npuc_each_element(op, 3, &walk)) return;
    while (npuc_advance(&walk)) npuc_store(walk.at[0], type, operand(&walk, !operand(&walk, 2)));
}

NPUC_KERNEL(unary, 1, 1, ON_INTEGERS)
{
    int function = npuc_choice(op, "function", "identity\0abs\0neg\0sign\0square\0not\0");
    npuc_range clamp = npuc_clamp(op);
    npuc_reader scales;
    npuc_walk walk;
    npuc_require(op, !npuc_numbers(op, "scales", &scales), NPUC_UNSUPPORTED);
    if (!npuc_each_element(op, 1, &walk)) return;
    while (npuc_advance(&walk)) {
        int64_t x = operand(&walk, 0), minus = NPUC_MINUS(0, x);
        int64_t results[] = {x, x < 0 ? minus : x, minus, (x > 0) - (x < 0), NPUC_TIMES(x, x), !x};
        put(&walk, results[function], clamp);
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
    SQUARED_DIFFERENCE, /* These also take reals. */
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
    case MAX: return a > b || a != a ? a : b;
    case MIN: return a < b || a != a ? a : b;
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

NPUC_KERNEL(binary, 2, 1, ON_NUMBERS)
{
    int function = npuc_choice(op, "function",
                               "add\0sub\0mul\0div\0max\0min\0prelu\0squared_difference\0"
                               "floor_div\0fmod\0mod\0pow\0equal\0not_equal\0greater\0"
                               "greater_equal\0less\0less_equal\0and\0or\0xor\0");
    npuc_codings codings;
    npuc_walk walk;
    npuc_read_codings(op, 2, &codings);
    npuc_require(op, !codings.on_reals || function <= SQUARED_DIFFERENCE, NPUC_UNSUPPORTED);
    if (!npuc_each_element(op, 2, &walk)) return;
    while (npuc_advance(&walk)) {
        if (codings.on_reals)
            npuc_store_real(walk.at[0], &codings,
                            of_reals(function, npuc_load_real(walk.at[1], &codings.in[0]),
                                     npuc_load_real(walk.at[2], &codings.in[1])));
        else
            put(&walk, of_integers(function, operand(&walk, 0), operand(&walk, 1)), codings.clamp);
    }
}

NPUC_KERNEL(bitwise_xor, 2, 1, ON_INTEGERS)
{
    npuc_range clamp = npuc_clamp(op);
    npuc_walk walk;
    if (!npuc_each_element(op, 2, &walk)) return;
    while (npuc_advance(&walk)) put(&walk, operand(&walk, 0) ^ operand(&walk, 1), clamp);
}
