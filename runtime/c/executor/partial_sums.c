/* A reduction that is cut into parts, as in kernels/accumulating.py. */
#include "weighted.h"

static int holds_sums(const npuc_view *view)
{
    return view->type == NPUC_INT32 || view->type == NPUC_INT64;
}

static void carry(npuc_op *op, const npuc_weighted *w, int64_t *sums, uint32_t channel,
                  uint32_t channels, const npuc_destination *to)
{
    const npuc_view *earlier = w->part.earlier, *y = op->out;
    for (uint32_t n = 0; n < 2 * channels; n++) {
        uint32_t position = (to->number + n % 2 * to->spacing) * w->channels + channel + n / 2;
        if (n % 2 >= to->count) continue;
        if (earlier)
            sums[n] = NPUC_PLUS(sums[n], npuc_load(npuc_element(earlier, position), earlier->type));
        if (!w->part.last) npuc_store(npuc_element(y, position), y->type, sums[n]);
    }
}

npuc_part npuc_read_part(npuc_op *op, size_t plain_inputs)
{
    int first = npuc_integer(op, "first", 0, 0);
    npuc_part part;
    size_t inputs;
    part.last = npuc_integer(op, "last", 0, 0);
    inputs = part.last ? plain_inputs : 2;
    part.earlier = first ? NULL : &op->in[inputs];
    part.carry = carry;
    if (npuc_expect(op, op->input_count == inputs + !first && (part.last || holds_sums(op->out))) &&
        !first)
        npuc_expect(op, holds_sums(part.earlier) && npuc_same_shape(part.earlier, op->out));
    return part;
}
