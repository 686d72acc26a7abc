/* An instruction's parameters. Each is checked for a range in which no arithmetic traps. */
#include "instruction.h"

int npuc_require(npuc_op *op, int condition, npuc_status otherwise)
{
    if (!condition && op->status == NPUC_OK) op->status = otherwise;
    return op->status == NPUC_OK;
}

int npuc_expect(npuc_op *op, int condition) { return npuc_require(op, condition, NPUC_MALFORMED); }

int npuc_ready(const npuc_op *op) { return op->status == NPUC_OK && !op->only_checking; }

static int find(const npuc_op *op, const char *key, npuc_reader *value)
{
    *value = op->inputs;
    for (size_t n = 0; n < op->parameter_count; n++) {
        value->at = op->parameters[n].value;
        if (npuc_equals(op->parameters[n].name, key)) return 1;
    }
    return 0;
}

/* Moves to a leaf of a parameter's nested lists, which must exist if the parameter does. */
static int seek(npuc_op *op, const char *key, size_t number, npuc_reader *value)
{
    if (!find(op, key, value)) return 0;
    for (size_t left = 1; left && !value->failed; left--) {
        if (npuc_at_list(value))
            left += npuc_read_list(value);
        else if (number--)
            npuc_skip(value, 1);
        else
            return 1;
    }
    return npuc_expect(op, 0);
}

size_t npuc_numbers(npuc_op *op, const char *key, npuc_reader *first)
{
    size_t count = find(op, key, first) ? npuc_read_list(first) : 0;
    return npuc_expect(op, !first->failed) ? count : 0;
}

double npuc_real(npuc_op *op, const char *key, size_t number, double otherwise)
{
    npuc_reader value;
    double real = seek(op, key, number, &value) ? npuc_read_real(&value) : otherwise;
    return npuc_expect(op, !value.failed) ? real : otherwise;
}

static int64_t whole(npuc_op *op, const char *key, size_t number, int64_t otherwise)
{
    npuc_reader value;
    if (seek(op, key, number, &value)) otherwise = npuc_read_whole(&value);
    npuc_expect(op, !value.failed);
    return otherwise;
}

static int32_t within(npuc_op *op, int32_t value, int32_t low, int32_t high)
{
    return npuc_expect(op, value >= low && value <= high) ? value : high;
}

int32_t npuc_integer(npuc_op *op, const char *key, size_t number, int32_t otherwise)
{
    int64_t value = whole(op, key, number, otherwise);
    return npuc_expect(op, value == (int32_t)value) ? (int32_t)value : otherwise;
}

uint32_t npuc_positive(npuc_op *op, const char *key, size_t number)
{
    return (uint32_t)within(op, npuc_integer(op, key, number, 1), 1, INT32_MAX);
}

int32_t npuc_zero_point(npuc_op *op, const char *key, size_t number, const npuc_view *of)
{
    npuc_range all = npuc_type_range(of->type);
    if (!npuc_expect(op, npuc_is_code(of->type))) return 0;
    return within(op, npuc_integer(op, key, number, 0), (int32_t)all.low, (int32_t)all.high);
}

npuc_multiplier npuc_multiplier_of(npuc_op *op, const char *key, size_t number)
{
    npuc_multiplier multiplier;
    multiplier.fraction = within(op, npuc_integer(op, key, 2 * number, -1), 0, INT32_MAX);
    multiplier.exponent = within(op, npuc_integer(op, key, 2 * number + 1, 0), -62, 31);
    return multiplier;
}

npuc_range npuc_clamp(npuc_op *op)
{
    npuc_range all = npuc_type_range(op->out[0].type), range;
    range.low = npuc_bound(whole(op, "clamp", 0, all.low), all.low, all.high);
    range.high = npuc_bound(whole(op, "clamp", 1, all.high), all.low, all.high);
    return range;
}

int npuc_choice(npuc_op *op, const char *key, const char *choices)
{
    npuc_reader value;
    npuc_bytes word;
    if (!find(op, key, &value)) return 0;
    word = npuc_read_bytes(&value);
    for (int number = 0; *choices; number++) {
        if (npuc_equals(word, choices)) return number;
        while (*choices++) continue;
    }
    return npuc_require(op, 0, NPUC_UNSUPPORTED);
}

int npuc_axis(npuc_op *op, const char *key, size_t number, const npuc_view *of)
{
    int32_t axis = npuc_integer(op, key, number, -1);
    return npuc_expect(op, axis >= 0 && axis < of->rank) ? (int)axis : 0;
}

int npuc_align_operands(npuc_op *op, unsigned inputs, npuc_view **views)
{
    views[0] = op->out;
    for (unsigned n = 0; n < inputs; n++)
        if (!npuc_expect(op, npuc_broadcast(views[n + 1] = &op->in[n], op->out))) return 0;
    npuc_arrange(views, inputs + 1);
    return 1;
}

int npuc_each_element(npuc_op *op, unsigned inputs, npuc_walk *walk)
{
    npuc_view *views[NPUC_MOST_WALKED];
    if (!npuc_align_operands(op, inputs, views) || !npuc_ready(op)) return 0;
    npuc_begin(walk, views, inputs + 1);
    return 1;
}
