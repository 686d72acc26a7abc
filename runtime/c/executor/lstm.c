/* TFLite's 8-bit LSTM, with a 16-bit cell. */
#include "arithmetic.h"

enum { X, WEIGHTS, RECURRENT, BIAS, HIDDEN, CELL };
enum { ADMIT, FORGET, CANDIDATE, EMIT, GATES };
#define GATE_INTEGER_BITS 3

static int64_t narrow(int64_t value) { return npuc_bound(value, INT16_MIN, INT16_MAX); }

static int64_t sigmoid16(int64_t x)
{
    int64_t power = npuc_exp_of_negative(x < 0 ? x : -x, GATE_INTEGER_BITS, 15);
    int64_t upper = npuc_shift_left(npuc_twice_reciprocal(power, 15), 1, 15);
    return !x ? 1 << 14 : x > 0 ? upper : INT16_MAX - upper;
}

static int64_t tanh16(int64_t x, int integer_bits)
{
    int64_t power = npuc_exp_of_negative(x < 0 ? x : -x, integer_bits + 1, 15);
    return ((x > 0) - (x < 0)) *
           npuc_shift_left(npuc_twice_reciprocal(power, 15) - (1 << 13), 2, 15);
}

/* One row of weights times the last axis of `x`, at `at`. */
static int64_t product(npuc_op *op, const npuc_view *weights, int64_t row, const npuc_view *x,
                       int64_t *at, int64_t zero)
{
    int64_t sum = 0, *n = &at[x->at.rank - 1];
    for (*n = 0; *n < x->at.shape[x->at.rank - 1]; ++*n)
        sum += (npuc_get(op, x, at) - zero) * npuc_get_at(op, weights, row, *n);
    return sum;
}

void npuc_fixed_lstm(npuc_op *op)
{
    static const uint8_t ranks[] = {3, 2, 2, 1, 2, 2},
                         types[] = {NPUC_INT8,  NPUC_INT8, NPUC_INT8,
                                    NPUC_INT32, NPUC_INT8, NPUC_INT16};
    const npuc_view *sequence = &op->out[0], *cells = &op->out[2];
    int64_t input_zero = npuc_zero_point(op, "input_zero", 0),
            hidden_zero = npuc_zero_point(op, "hidden_zero", 0);
    int64_t clip = npuc_zero_point(op, "cell_clip", 0);
    int cell_bits = (int)npuc_bound(npuc_integer(op, "cell_integer_bits", 0, 0), 0, 6);
    npuc_multiplier fed[GATES], recurrent[GATES],
        emitted = npuc_multiplier_of(op, "hidden_multiplier", 0);
    npuc_index out, at = {0}, state = {0};
    for (size_t gate = 0; gate < GATES; gate++) {
        fed[gate] = npuc_multiplier_of(op, "input_multipliers", gate);
        recurrent[gate] = npuc_multiplier_of(op, "recurrent_multipliers", gate);
    }
    for (int n = X; n <= CELL; n++)
        npuc_require(op, op->in[n].at.rank == ranks[n] && op->in[n].at.type == types[n],
                     NPUC_MALFORMED);
    npuc_require(op,
                 sequence->at.rank == 3 && sequence->at.type == NPUC_INT8 &&
                     cells->at.type == NPUC_INT16,
                 NPUC_MALFORMED);
    /* A step reads the hidden state from the sequence, and keeps its cells in the last output. */
    for (int more = npuc_first(op, sequence, 0, out); more;
         more = npuc_next(op, sequence, 0, out)) {
        int64_t gates[GATES], cell, hidden;
        at[0] = state[0] = out[0];
        state[1] = out[2];
        for (int gate = 0; gate < GATES; gate++) {
            int64_t row = gate * (int64_t)sequence->at.shape[2] + out[2], sum;
            at[1] = out[1];
            sum = product(op, &op->in[WEIGHTS], row, &op->in[X], at, input_zero) +
                  npuc_get_at(op, &op->in[BIAS], row, 0);
            gates[gate] = narrow(npuc_rescale(sum, fed[gate]));
            at[1] = out[1] - 1;
            sum = product(op, &op->in[RECURRENT], row, out[1] ? sequence : &op->in[HIDDEN], at,
                          hidden_zero);
            gates[gate] = narrow(gates[gate] + npuc_rescale(sum, recurrent[gate]));
        }
        cell = npuc_halve(
            sigmoid16(gates[FORGET]) * npuc_get(op, out[1] ? cells : &op->in[CELL], state), 15);
        cell = narrow(
            cell + npuc_halve(sigmoid16(gates[ADMIT]) * tanh16(gates[CANDIDATE], GATE_INTEGER_BITS),
                              15 + cell_bits));
        cell = clip > 0 ? npuc_bound(cell, -clip, clip) : cell;
        hidden =
            npuc_rescale(sigmoid16(gates[EMIT]) * tanh16(cell, cell_bits), emitted) + hidden_zero;
        hidden = npuc_bound(hidden, INT8_MIN, INT8_MAX);
        npuc_put(op, sequence, out, hidden);
        npuc_put(op, &op->out[1], state, hidden);
        npuc_put(op, cells, state, cell);
    }
}
