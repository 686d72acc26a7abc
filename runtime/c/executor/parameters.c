/* An instruction's parameters. Each is checked for a range in which no kernel's arithmetic traps.
 */
#include "instruction.h"

int npuc_require(npuc_op *op, int condition, npuc_status otherwise)
{
    if (!condition && op->status == NPUC_OK) op->status = otherwise;
    return op->status == NPUC_OK;
}

int npuc_ready(const npuc_op *op) { return op->status == NPUC_OK && !op->only_checking; }

npuc_bytes npuc_name(npuc_op *op, int64_t number)
{
    npuc_reader names = npuc_read(op->machine->names);
    npuc_bytes name;
    if (npuc_require(op, (uint64_t)number < npuc_read_list(&names), NPUC_MALFORMED))
        npuc_skip(&names, (size_t)number);
    name = npuc_read_bytes(&names);
    npuc_require(op, !names.failed, NPUC_MALFORMED);
    return name;
}

static int find(npuc_op *op, const char *key, npuc_reader *value)
{
    *value = op->parameters;
    for (size_t left = npuc_read_list(value) / 2; left && op->status == NPUC_OK; left--) {
        if (npuc_equals(npuc_name(op, npuc_read_integer(value)), key)) return 1;
        npuc_skip(value, 1);
    }
    return 0;
}

/* Moves on to a leaf of a nested list, and gives how many lay before it or before the end. */
static size_t seek(npuc_reader *value, size_t number, int *found)
{
    size_t passed = 0;
    for (uint64_t left = 1; left && !value->failed; left--) {
        if (npuc_at_list(value)) {
            left += npuc_read_list(value);
        } else if (passed == number) {
            *found = 1;
            break;
        } else {
            npuc_skip(value, 1);
            passed++;
        }
    }
    return passed;
}

size_t npuc_length(npuc_op *op, const char *key)
{
    npuc_reader value;
    int found = 0;
    return find(op, key, &value) ? seek(&value, SIZE_MAX, &found) : 0;
}

double npuc_real(npuc_op *op, const char *key, size_t number, double otherwise)
{
    npuc_reader value;
    int found = 0;
    double real;
    if (!find(op, key, &value)) return otherwise;
    seek(&value, number, &found);
    real = npuc_read_real(&value);
    return npuc_require(op, found && !value.failed, NPUC_MALFORMED) ? real : otherwise;
}

static int64_t within(npuc_op *op, double value, double low, double high)
{
    return (int64_t)(npuc_require(op, value >= low && value <= high, NPUC_MALFORMED) ? value
                                                                                     : high);
}

int64_t npuc_integer(npuc_op *op, const char *key, size_t number, int64_t otherwise)
{
    return within(op, npuc_real(op, key, number, (double)otherwise), -INT32_MAX, INT32_MAX);
}

int64_t npuc_positive(npuc_op *op, const char *key, size_t number)
{
    return within(op, npuc_real(op, key, number, 1), 1, INT32_MAX);
}

int64_t npuc_zero_point(npuc_op *op, const char *key, size_t number)
{
    return within(op, npuc_real(op, key, number, 0), INT16_MIN, INT16_MAX);
}

npuc_multiplier npuc_multiplier_of(npuc_op *op, const char *key, size_t number)
{
    npuc_multiplier multiplier;
    multiplier.fraction = within(op, npuc_real(op, key, 2 * number, -1), 0, INT32_MAX);
    multiplier.exponent = (int)within(op, npuc_real(op, key, 2 * number + 1, 0), -62, 31);
    return multiplier;
}

npuc_range npuc_clamp(npuc_op *op)
{
    npuc_range all = npuc_type_range(op->out[0].at.type), range = all;
    double low = npuc_real(op, "clamp", 0, (double)all.low),
           high = npuc_real(op, "clamp", 1, (double)all.high);
    if (low > (double)all.low) range.low = low < (double)all.high ? (int64_t)low : all.high;
    if (high < (double)all.high) range.high = high > (double)all.low ? (int64_t)high : all.low;
    return range;
}

int npuc_choice(npuc_op *op, const char *key, const char *const *choices)
{
    npuc_reader value;
    npuc_bytes word;
    if (!find(op, key, &value)) return 0;
    word = npuc_read_bytes(&value);
    for (int number = 0; choices[number]; number++)
        if (npuc_equals(word, choices[number])) return number;
    return npuc_require(op, 0, NPUC_UNSUPPORTED);
}

unsigned npuc_axis(npuc_op *op, const char *key, size_t number, const npuc_view *of)
{
    int64_t axis = npuc_integer(op, key, number, -1);
    return npuc_require(op, axis >= 0 && axis < of->at.rank, NPUC_MALFORMED) ? (unsigned)axis : 0;
}

int npuc_has_rank(npuc_op *op, const npuc_view *view, unsigned rank)
{
    return npuc_require(op, view->at.rank == rank, NPUC_MALFORMED);
}
