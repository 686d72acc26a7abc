/* Runs commands in the order of their stream, which is one that every wait allows. */
#include "instruction.h"

enum { LAST_UNIT = 4, WAIT = 5, REPEAT = 6, NAMED_UNIT = 7 }; /* As in isa/encoding.py. */
#define MOST_COMMANDS 1000000

static const npuc_entry kernels[] = {
    {"add", npuc_add, 2, 1, ON_CODES},
    {"arg_extreme", npuc_arg_extreme, 1, 1, ON_INTEGERS},
    {"average_pool", npuc_average_pool, 1, 1, ON_CODES},
    {"blocks", npuc_blocks, 1, 1, ON_ANYTHING},
    {"broadcast", npuc_spread, 1, 1, ON_ANYTHING},
    {"concat", npuc_concat, 1, 1, ON_ANYTHING},
    {"conv", npuc_conv, 3, 1, ON_CODES},
    {"conv_transpose", npuc_conv_transpose, 3, 1, ON_CODES},
    {"copy", npuc_copy, 1, 1, ON_ANYTHING},
    {"dense", npuc_dense, 3, 1, ON_CODES},
    {"depthwise_conv", npuc_depthwise_conv, 3, 1, ON_CODES},
    {"dequantize", npuc_dequantize, 1, 1, ON_ANYTHING},
    {"fixed_lstm", npuc_fixed_lstm, 6, 3, ON_CODES},
    {"gather", npuc_gather, 2, 1, ON_ANYTHING},
    {"gather_nd", npuc_gather_nd, 2, 1, ON_ANYTHING},
    {"lookup", npuc_lookup, 2, 1, ON_ANYTHING},
    {"matmul", npuc_matmul, 2, 1, ON_INTEGERS},
    {"max_pool", npuc_max_pool, 1, 1, ON_INTEGERS},
    {"mul", npuc_mul, 2, 1, ON_CODES},
    {"pad", npuc_pad, 1, 1, ON_ANYTHING},
    {"prelu", npuc_prelu, 2, 1, ON_CODES},
    {"quantize", npuc_quantize, 1, 1, ON_ANYTHING},
    {"reduce", npuc_reduce, 1, 1, ON_INTEGERS},
    {"requantize", npuc_requantize, 1, 1, ON_CODES},
    {"resize_codes", npuc_resize_codes, 1, 1, ON_CODES},
    {"resize_linear", npuc_resize_linear, 1, 1, ON_CODES},
    {"resize_nearest", npuc_resize_nearest, 1, 1, ON_ANYTHING},
    {"slice", npuc_slice, 1, 1, ON_ANYTHING},
    {"softmax", npuc_softmax, 1, 1, ON_CODES},
    {"softmax16", npuc_softmax16, 1, 1, ON_CODES},
    {"squared_difference", npuc_squared_difference, 2, 1, ON_CODES},
    {"sub", npuc_sub, 2, 1, ON_CODES},
    {"sum", npuc_sum, 1, 1, ON_CODES},
    {"transpose", npuc_transpose, 1, 1, ON_ANYTHING},
    {"unit_length", npuc_unit_length, 1, 1, ON_CODES},
    {0},
};

static const npuc_entry *find(const npuc_entry *table, npuc_bytes name)
{
    while (table->name && !npuc_equals(name, table->name)) table++;
    return table->name ? table : NULL;
}

static int allows(npuc_operands takes, unsigned type)
{
    return takes == ON_CODES ? npuc_is_code(type)
                          : takes == ON_ANYTHING || (!npuc_is_real(type) && type != NPUC_UINT64);
}

static void run_instruction(npuc_op *op, npuc_reader *reader, npuc_bytes *name)
{
    const npuc_entry *kernel;
    npuc_view further;
    npuc_skip(reader, 1); /* The engine. */
    *name = npuc_name(op, npuc_read_integer(reader));
    if (!(kernel = find(kernels, *name))) kernel = find(npuc_functions, *name);
    if (!npuc_require(op, kernel != NULL, NPUC_UNSUPPORTED)) return;
    op->parameters = *reader;
    npuc_skip(reader, 1);
    op->input_count = npuc_read_list(reader);
    op->inputs = *reader;
    for (size_t n = 0; n < op->input_count && op->status == NPUC_OK; n++)
        npuc_read_view(op, reader, n < NPUC_INPUTS ? &op->in[n] : &further);
    op->output_count = npuc_read_list(reader);
    npuc_require(op,
                 op->input_count >= kernel->inputs &&
                     op->output_count == kernel->outputs,
                 NPUC_MALFORMED);
    for (size_t n = 0; n < op->output_count && op->status == NPUC_OK; n++) {
        npuc_read_view(op, reader, &op->out[n]);
        npuc_require(op, op->out[n].memory && op->out[n].memory->writable, NPUC_OUT_OF_BOUNDS);
    }
    npuc_skip(reader, 1); /* The layer. */
    if (!npuc_require(op, !reader->failed, NPUC_MALFORMED)) return;
    if (npuc_require(op,
                     allows(kernel->takes, op->in[0].at.type) &&
                         allows(kernel->takes, op->out[0].at.type),
                     NPUC_UNSUPPORTED))
        kernel->run(op);
}

static void run_list(npuc_op *op, npuc_reader *reader, int nested, long *budget, npuc_bytes *name)
{
    for (size_t left = npuc_read_list(reader); left && op->status == NPUC_OK; left--) {
        size_t fields = npuc_read_list(reader);
        int64_t opcode = npuc_read_integer(reader);
        if (!npuc_require(op, !reader->failed && --*budget >= 0, NPUC_MALFORMED)) return;
        if (opcode == WAIT && fields == 4) {
            npuc_skip(reader, 3);
        } else if (opcode == REPEAT && fields == 3 && !nested) {
            int64_t times = npuc_read_integer(reader);
            npuc_reader body = *reader;
            npuc_require(op, times > 0 && times <= *budget, NPUC_MALFORMED);
            for (op->iteration = 0; op->iteration < times && op->status == NPUC_OK;
                 op->iteration++) {
                *reader = body;
                --*budget;
                run_list(op, reader, 1, budget, name);
            }
            op->iteration = 0;
        } else if (opcode == NAMED_UNIT && fields == 8) {
            npuc_skip(reader, 1); /* The unit, on which no value depends. */
            run_instruction(op, reader, name);
        } else if (npuc_require(op, opcode >= 0 && opcode <= LAST_UNIT && fields == 7,
                                NPUC_MALFORMED)) {
            run_instruction(op, reader, name);
        }
    }
    npuc_require(op, !reader->failed, NPUC_MALFORMED);
}

static npuc_status run(const npuc_machine *machine, npuc_bytes code, npuc_bytes *kernel,
                       int only_checking)
{
    static const npuc_op blank;
    npuc_op op = blank;
    npuc_reader parts = npuc_read(code);
    npuc_bytes name = {NULL, 0};
    long budget = 2L * MOST_COMMANDS; /* Each turn of a repeat counts too. */
    op.machine = machine;
    op.only_checking = only_checking;
    for (size_t left = npuc_read_list(&parts); left && op.status == NPUC_OK; left--) {
        npuc_reader part = npuc_read(npuc_read_bytes(&parts));
        run_list(&op, &part, 0, &budget, &name);
    }
    npuc_require(&op, !parts.failed, NPUC_MALFORMED);
    if (kernel) *kernel = name;
    return op.status;
}

npuc_status npuc_execute(const npuc_machine *machine, npuc_bytes code, npuc_bytes *kernel)
{
    return run(machine, code, kernel, 0);
}

npuc_status npuc_check(const npuc_machine *machine, npuc_bytes code, npuc_bytes *kernel)
{
    return run(machine, code, kernel, 1);
}
