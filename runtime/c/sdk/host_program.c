/* A program's list of instructions. */
#include <stdlib.h>

#include "host_plan.h"

/* A plan takes about 2 KB, and each turn of a repeat has its own. Later instructions get none. */
#define MOST_PLANS 100000

typedef struct npuc_entry {
    npuc_plan *plan; /* Without one, it is decoded again and run by the executor's kernel. */
    npuc_reader command;
    npuc_bytes name;
    int32_t iteration;
    uint8_t *results; /* Where its outputs go first, if one may overlap an input. */
} entry;

static const npuc_isa *const instruction_sets[] = {
#ifdef NPUC_X86
    &npuc_avx512,
#ifdef NPUC_AVX_VNNI
    &npuc_avx_vnni,
#endif
    &npuc_avx2,
#endif
#ifdef NPUC_NEON_DOT
    &npuc_neon_dot,
#endif
#ifdef NPUC_NEON
    &npuc_neon,
#endif
    NULL};

static const struct {
    const char *kernel;
    npuc_planner *planner;
    int variant;
} planners[] = {
    {"conv", npuc_plan_convolution, 0},
    {"conv_accumulate", npuc_plan_convolution, 1},
    {"depthwise_conv", npuc_plan_depthwise, 0},
    {"dense", npuc_plan_dense, 0},
    {"dense_accumulate", npuc_plan_dense, 1},
    {"max_pool", npuc_plan_pool, NPUC_GREATEST},
    {"average_pool", npuc_plan_pool, NPUC_SUM},
    {"sum", npuc_plan_sum, 0},
    {"requantize", npuc_plan_rescaling, NPUC_REQUANTIZE},
    {"mul", npuc_plan_rescaling, NPUC_MUL},
    {"prelu", npuc_plan_rescaling, NPUC_PRELU},
    {"add", npuc_plan_rescaling, NPUC_ADD},
    {"sub", npuc_plan_rescaling, NPUC_SUB},
    {"squared_difference", npuc_plan_rescaling, NPUC_SQUARED_DIFFERENCE},
    {"quantize", npuc_plan_reals, 1},
    {"dequantize", npuc_plan_reals, 1},
    {"binary", npuc_plan_reals, 2},
    {"copy", npuc_plan_transfer, 0},
};

const char *npuc_instruction_set(size_t number)
{
    for (const npuc_isa *const *isa = instruction_sets; *isa; isa++)
        if ((*isa)->is_present() && !number--) return (*isa)->name;
    return number ? NULL : "c99";
}

npuc_program *npuc_create_program(const npuc_machine *machine, const size_t *constant_bytes,
                                  const char *instruction_set)
{
    const npuc_isa *const *isa = instruction_sets;
    size_t size = machine->memory_count * sizeof *constant_bytes;
    npuc_program *program;
    while (*isa && !(!strcmp((*isa)->name, instruction_set) && (*isa)->is_present())) isa++;
    if ((!*isa && strcmp(instruction_set, "c99")) || !(program = calloc(1, sizeof *program)))
        return NULL;
    program->machine = machine;
    program->isa = *isa;
    if ((program->constant_bytes = npuc_allocate(program, size))) {
        memcpy(program->constant_bytes, constant_bytes, size);
        return program;
    }
    free(program);
    return NULL;
}

void npuc_destroy_program(npuc_program *program)
{
    if (!program) return;
    npuc_free_allocations(program);
    free(program->entries);
    free(program);
}

static int overlaps_an_input(npuc_op *op)
{
    npuc_reader inputs = op->inputs;
    npuc_view x;
    for (size_t n = 0; n < op->input_count; n++) {
        npuc_read_view(op, &inputs, &x, 0);
        for (size_t number = 0; number < op->kernel->outputs; number++)
            if (npuc_may_overlap(&x, &op->out[number])) return 1;
    }
    return 0;
}

static void move_outputs(npuc_op *op, uint8_t *to)
{
    for (size_t n = 0; n < op->kernel->outputs; to += npuc_bytes_of(&op->out[n++]))
        npuc_pack(&op->out[n], to);
}

static void prepare_for_executor(npuc_program *program, npuc_op *op, entry *e)
{
    if (overlaps_an_input(op)) {
        size_t size = 0;
        for (size_t n = 0; n < op->kernel->outputs; n++) size += npuc_bytes_of(&op->out[n]);
        e->results = npuc_scratch(program, NPUC_RESULT, size);
        if (!npuc_require(op, e->results != NULL, NPUC_NO_MEMORY)) return;
        move_outputs(op, e->results);
    }
    op->only_checking = 1;
    op->kernel->run(op);
}

void npuc_append(npuc_op *op, void *context)
{
    npuc_program *program = context;
    entry e = {NULL, {NULL, NULL, 0}, {NULL, 0}, 0, NULL};
    e.command = op->inputs;
    e.command.at = op->command;
    e.name = op->name;
    e.iteration = op->iteration;
    for (size_t n = 0;
         program->isa && program->length < MOST_PLANS && n < sizeof planners / sizeof *planners;
         n++) {
        if (strcmp(planners[n].kernel, op->kernel->name) == 0) {
            npuc_op spare = *op;
            e.plan = planners[n].planner(program, &spare, planners[n].variant);
        }
    }
    if (!e.plan) prepare_for_executor(program, op, &e);
    if (program->length == program->capacity) {
        entry *more = realloc(program->entries, (2 * program->capacity + 16) * sizeof e);
        if (npuc_require(op, more != NULL, NPUC_NO_MEMORY) || more) {
            program->entries = more;
            program->capacity = 2 * program->capacity + 16;
        }
    }
    if (op->status == NPUC_OK) program->entries[program->length++] = e;
}

static npuc_status run_on_executor(const npuc_program *program, const entry *e)
{
    npuc_reader command = e->command;
    npuc_transfer back[NPUC_OUTPUTS];
    size_t staged;
    npuc_op op;
    npuc_prepare_op(&op, program->machine, npuc_all_kernels);
    op.iteration = e->iteration;
    npuc_decode_instruction(&op, &command);
    if (op.status != NPUC_OK) return op.status;
    staged = e->results ? op.kernel->outputs : 0;
    for (size_t n = 0; n < staged; n++) back[n].to = op.out[n];
    if (staged) move_outputs(&op, e->results);
    for (size_t n = 0; n < staged; n++) back[n].from = op.out[n];
    op.kernel->run(&op);
    for (size_t n = 0; n < staged && op.status == NPUC_OK; n++)
        npuc_copy_view(&back[n].to, &back[n].from);
    return op.status;
}

npuc_status npuc_run_program(npuc_program *program, size_t *next, size_t stop)
{
    for (; *next < stop && *next < program->length; ++*next) {
        const entry *e = &program->entries[*next];
        npuc_status status = e->plan ? e->plan->run(e->plan, program) : run_on_executor(program, e);
        if (status != NPUC_OK) return status;
    }
    return NPUC_OK;
}

size_t npuc_program_length(const npuc_program *program) { return program->length; }

npuc_bytes npuc_kernel_name(const npuc_program *program, size_t number)
{
    return program->entries[number].name;
}

int npuc_is_vectorized(const npuc_program *program, size_t number)
{
    return program->entries[number].plan != NULL;
}
