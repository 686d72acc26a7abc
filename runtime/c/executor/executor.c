/* Runs commands in the order of their stream, which is one that every wait allows. */
#include "instruction.h"

enum { WAIT = 5, REPEAT = 6 }; /* As in isa/encoding.py. */
#define MOST_COMMANDS 1000000

typedef struct {
    npuc_visitor *visit;
    void *context;
    long budget;
} traversal;

static void visit_list(npuc_op *op, npuc_reader *reader, int nested, traversal *t)
{
    for (size_t left = npuc_read_list(reader); left && op->status == NPUC_OK; left--) {
        npuc_reader command = *reader;
        size_t fields = npuc_read_list(reader);
        int64_t opcode = npuc_read_integer(reader);
        if (!npuc_expect(op, !reader->failed && --t->budget >= 0)) return;
        if (opcode == WAIT && fields == 4) {
            npuc_skip(reader, 3);
        } else if (opcode == REPEAT && fields == 3 && !nested) {
            int64_t times = npuc_read_integer(reader);
            command = *reader;
            npuc_expect(op, times > 0 && times <= t->budget);
            for (; op->iteration < times && op->status == NPUC_OK; op->iteration++) {
                *reader = command;
                t->budget--;
                visit_list(op, reader, 1, t);
            }
            op->iteration = 0;
        } else {
            *reader = command;
            npuc_decode_instruction(op, reader);
            if (op->status == NPUC_OK) t->visit(op, t->context);
        }
    }
    npuc_expect(op, !reader->failed);
}

void npuc_visit(npuc_op *op, npuc_bytes code, npuc_visitor *visit, void *context)
{
    npuc_reader parts = npuc_read(code);
    traversal t;
    t.visit = visit;
    t.context = context;
    t.budget = 2L * MOST_COMMANDS; /* Each turn of a repeat counts too. */
    for (size_t left = npuc_read_list(&parts); left && op->status == NPUC_OK; left--) {
        npuc_reader part = npuc_read(npuc_read_bytes(&parts));
        visit_list(op, &part, 0, &t);
    }
    npuc_expect(op, !parts.failed);
}

void npuc_prepare_op(npuc_op *op, const npuc_machine *machine, const npuc_kernel *const *kernels)
{
    op->machine = machine;
    op->kernels = kernels;
    op->iteration = op->only_checking = 0;
    op->status = NPUC_OK;
    op->name.data = NULL;
    op->name.size = 0;
}

static void run(npuc_op *op, void *context)
{
    (void)context;
    op->kernel->run(op);
}

npuc_status npuc_interpret(const npuc_machine *machine, const npuc_kernel *const *kernels,
                           npuc_bytes code, int only_checking, npuc_bytes *kernel)
{
    npuc_op op;
    npuc_prepare_op(&op, machine, kernels);
    op.only_checking = only_checking;
    npuc_visit(&op, code, run, NULL);
    if (kernel) *kernel = op.name;
    return op.status;
}
