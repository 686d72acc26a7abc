/* Decoding an instruction. Each view is checked against its memory here, and nowhere else. */
#include "instruction.h"

enum { LAST_UNIT = 4, NAMED_UNIT = 7 }; /* As in isa/encoding.py. */

static npuc_bytes read_name(npuc_op *op, npuc_reader *reader)
{
    npuc_reader names = npuc_read(op->machine->names);
    uint64_t number = (uint64_t)npuc_read_integer(reader);
    npuc_bytes name = {NULL, 0};
    if (npuc_expect(op, number < npuc_read_list(&names)))
        for (size_t left = (size_t)number + 1; left--;) name = npuc_read_bytes(&names);
    npuc_expect(op, !names.failed);
    return name;
}

static int32_t read_small(npuc_op *op, npuc_reader *reader)
{
    int64_t value = npuc_read_integer(reader);
    npuc_expect(op, value == (int32_t)value);
    return (int32_t)value;
}

void npuc_read_view(npuc_op *op, npuc_reader *reader, npuc_view *view, int written)
{
    enum { AXIS, SLOTS, START, STEP };
    size_t fields = npuc_read_list(reader);
    npuc_bytes name = read_name(op, reader);
    int64_t address = npuc_read_integer(reader);
    uint32_t type = (uint32_t)read_small(op, reader), ring[4] = {0, 0, 0, 0}, length = 0;
    const npuc_memory *memory = NULL;
    npuc_layout layout;
    layout.type = (uint8_t)(type < NPUC_TYPE_COUNT ? type : NPUC_TYPE_COUNT);
    npuc_require(op, npuc_read_shape(reader, &layout, fields > 4), NPUC_UNSUPPORTED_VIEW);
    if (fields > 5) address += (int64_t)op->iteration * read_small(op, reader);
    if (fields > 6) {
        size_t count = npuc_read_list(reader);
        for (size_t n = 0; n < count && n < 4; n++) ring[n] = (uint32_t)read_small(op, reader);
        if (!npuc_expect(op, count <= 4 && ring[AXIS] < layout.rank && ring[START] < ring[SLOTS] &&
                                 ring[SLOTS] <= INT32_MAX &&
                                 layout.shape[ring[AXIS]] <= ring[SLOTS]))
            return;
        length = layout.shape[ring[AXIS]];
        layout.shape[ring[AXIS]] = ring[SLOTS];
    }
    for (size_t n = 0; n < op->machine->memory_count; n++)
        if (npuc_equals(name, op->machine->memories[n].name)) memory = &op->machine->memories[n];
    layout.address = (size_t)address;
    if (!npuc_expect(op, !reader->failed && fields >= 4 && fields <= 7 && memory) ||
        !npuc_require(op,
                      (uint64_t)address <= memory->size && (!written || memory->writable) &&
                          npuc_layout_fits(&layout, memory->size),
                      NPUC_OUT_OF_BOUNDS))
        return;
    npuc_view_of(view, &layout, memory->data);
    if (fields < 7) return;
    /* start + iteration * step, modulo the slots, by doubling: 64-bit division is large. */
    ring[STEP] = ((uint32_t)((int32_t)ring[STEP] % (int32_t)ring[SLOTS]) + ring[SLOTS]);
    for (int32_t times = op->iteration; times; times >>= 1, ring[STEP] *= 2) {
        ring[STEP] %= ring[SLOTS];
        if (times & 1) ring[START] = (ring[START] + ring[STEP]) % ring[SLOTS];
    }
    view->ring_axis = (int8_t)ring[AXIS];
    view->ring_slots = ring[SLOTS];
    view->ring_start = ring[START];
    npuc_narrow(view, view->ring_axis, 0, length); /* It stays a ring only if it wraps around. */
}

static int allows(unsigned takes, unsigned type)
{
    if (takes == ON_ANYTHING || npuc_is_code(type)) return 1;
    if (npuc_is_real(type)) return takes >= ON_REALS && type == NPUC_FLOAT32;
    return (takes == ON_INTEGERS || takes == ON_NUMBERS) && type != NPUC_UINT64;
}

void npuc_decode_instruction(npuc_op *op, npuc_reader *reader)
{
    const npuc_kernel *const *kernel = op->kernels;
    size_t fields, outputs;
    int32_t opcode;
    op->command = reader->at;
    fields = npuc_read_list(reader);
    opcode = read_small(op, reader);
    npuc_expect(op, opcode == NAMED_UNIT ? fields == 8
                                         : opcode >= 0 && opcode <= LAST_UNIT && fields == 7);
    npuc_skip(reader, 1u + (opcode == NAMED_UNIT)); /* No value depends on the unit or engine. */
    op->name = read_name(op, reader);
    while (*kernel && !npuc_equals(op->name, (*kernel)->name)) kernel++;
    if (!npuc_require(op, (op->kernel = *kernel) != NULL, NPUC_UNSUPPORTED)) return;
    fields = npuc_read_list(reader);
    if (!npuc_expect(op, fields % 2 == 0 && (op->parameter_count = fields / 2) <= NPUC_PARAMETERS))
        return;
    for (size_t n = 0; n < op->parameter_count; n++) {
        op->parameters[n].name = read_name(op, reader);
        op->parameters[n].value = reader->at;
        npuc_skip(reader, 1);
    }
    op->input_count = npuc_read_list(reader);
    op->inputs = *reader;
    for (size_t n = 0; n < op->input_count && op->status == NPUC_OK; n++)
        npuc_read_view(op, reader, n < NPUC_INPUTS ? &op->in[n] : op->out, 0);
    outputs = npuc_read_list(reader);
    npuc_expect(op, op->input_count >= op->kernel->inputs && outputs == op->kernel->outputs);
    for (size_t n = 0; n < outputs && op->status == NPUC_OK; n++)
        npuc_read_view(op, reader, &op->out[n], 1);
    npuc_skip(reader, 1); /* The layer. */
    if (npuc_expect(op, !reader->failed))
        npuc_require(op,
                     allows(op->kernel->takes, op->in[0].type) &&
                         allows(op->kernel->takes, op->out[0].type),
                     NPUC_UNSUPPORTED);
}
