/* TFLite's 8-bit LSTM, with a 16-bit cell. */
#include "fixed_point.h"
#include "instruction.h"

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

/* The first `length` elements of a view from `position` on, times a row of weights. */
static uint32_t product(const npuc_view *weights, uint32_t row, const npuc_view *x,
                        uint32_t position, int32_t zero)
{
    const ptrdiff_t stride = npuc_last_stride(x), pitch = weights->strides[1];
    uint32_t sum = 0, depth = weights->shape[1], length;
    for (uint32_t done = 0; done < depth; done += length) {
        const int8_t *codes, *factors;
        length = depth - done;
        codes = (const int8_t *)npuc_line(x, position * depth + done, &length);
        factors = (const int8_t *)npuc_line(weights, row * depth + done, &length);
        for (ptrdiff_t n = 0; n < (ptrdiff_t)length; n++)
            sum += (uint32_t)((codes[n * stride] - zero) * factors[n * pitch]);
    }
    return sum;
}

static void expect_matrix(npuc_op *op, const npuc_view *view, unsigned type, uint32_t rows,
                          uint32_t columns)
{
    npuc_expect(op, view->type == type && view->rank == 2 && view->shape[0] == rows &&
                        view->shape[1] == columns);
}

static void check_operands(npuc_op *op)
{
    const npuc_view *x = &op->in[X], *bias = &op->in[BIAS], *sequence = op->out;
    uint32_t samples = x->shape[0], units = sequence->shape[2];
    npuc_expect(op, x->rank == 3 && x->type == NPUC_INT8 && sequence->rank == 3 &&
                        sequence->type == NPUC_INT8 && sequence->shape[0] == samples &&
                        sequence->shape[1] == x->shape[1] && bias->type == NPUC_INT32 &&
                        npuc_count(bias) == (uint64_t)GATES * units);
    expect_matrix(op, &op->in[WEIGHTS], NPUC_INT8, GATES * units, x->shape[2]);
    expect_matrix(op, &op->in[RECURRENT], NPUC_INT8, GATES * units, units);
    for (int side = 0; side < 2; side++) {
        expect_matrix(op, side ? &op->out[1] : &op->in[HIDDEN], NPUC_INT8, samples, units);
        expect_matrix(op, side ? &op->out[2] : &op->in[CELL], NPUC_INT16, samples, units);
    }
}

NPUC_KERNEL(fixed_lstm, 6, 3, ON_CODES)
{
    const npuc_view *sequence = &op->out[0], *cells = &op->out[2];
    uint32_t steps = sequence->shape[1], units = sequence->shape[2];
    int32_t input_zero = npuc_zero_point(op, "input_zero", 0, op->in);
    int32_t hidden_zero = npuc_zero_point(op, "hidden_zero", 0, op->in);
    int64_t clip = npuc_integer(op, "cell_clip", 0, 0);
    int cell_bits = (int)npuc_bound(npuc_integer(op, "cell_integer_bits", 0, 0), 0, 6);
    npuc_multiplier fed[GATES], recurrent[GATES];
    npuc_multiplier emitted = npuc_multiplier_of(op, "hidden_multiplier", 0);
    for (size_t gate = 0; gate < GATES; gate++) {
        fed[gate] = npuc_multiplier_of(op, "input_multipliers", gate);
        recurrent[gate] = npuc_multiplier_of(op, "recurrent_multipliers", gate);
    }
    check_operands(op);
    for (int n = 0; n < 2 && !steps && npuc_ready(op); n++)
        npuc_copy_view(&op->out[1 + n], &op->in[HIDDEN + n]);
    /* A step reads the hidden state from the sequence, and keeps its cells in the last output. */
    for (uint32_t at = 0, end = npuc_ready(op) ? npuc_count(sequence) : 0; at < end; at++) {
        uint32_t step = at / units, sample = step / steps, state = sample * units + at % units;
        int first = step % steps == 0;
        int64_t gates[GATES], cell, hidden;
        for (uint32_t gate = 0, row = at % units; gate < GATES; gate++, row += units) {
            int64_t sum = npuc_load(npuc_element(&op->in[BIAS], row), NPUC_INT32) +
                          product(&op->in[WEIGHTS], row, &op->in[X], step, input_zero);
            gates[gate] = narrow(npuc_rescale(sum, fed[gate]));
            sum = product(&op->in[RECURRENT], row, first ? &op->in[HIDDEN] : sequence,
                          first ? sample : step - 1, hidden_zero);
            gates[gate] = narrow(gates[gate] + npuc_rescale(sum, recurrent[gate]));
        }
        cell = npuc_load(npuc_element(first ? &op->in[CELL] : cells, state), NPUC_INT16);
        cell = npuc_halve(sigmoid16(gates[FORGET]) * cell, 15);
        cell = narrow(
            cell + npuc_halve(sigmoid16(gates[ADMIT]) * tanh16(gates[CANDIDATE], GATE_INTEGER_BITS),
                              15 + cell_bits));
        cell = clip > 0 ? npuc_bound(cell, -clip, clip) : cell;
        hidden =
            npuc_rescale(sigmoid16(gates[EMIT]) * tanh16(cell, cell_bits), emitted) + hidden_zero;
        hidden = npuc_bound(hidden, INT8_MIN, INT8_MAX);
        npuc_store(npuc_element(sequence, at), NPUC_INT8, hidden);
        npuc_store(npuc_element(&op->out[1], state), NPUC_INT8, hidden);
        npuc_store(npuc_element(cells, state), NPUC_INT16, cell);
    }
}
