/* Element-wise kernels and copies. They go through their elements in the output's memory order. */
#include "host_plan.h"

typedef struct {
    npuc_plan plan;
    const npuc_isa *isa;
    npuc_elementwise kernel;
    uint8_t *operands[3]; /* The output, and then the inputs. Each is packed. */
    npuc_transfer transfers[3];
    size_t count;
} plan;

static npuc_status run(npuc_plan *base, npuc_program *program)
{
    const plan *p = (const plan *)base;
    (void)program;
    npuc_run_transfer(&p->transfers[1]);
    npuc_run_transfer(&p->transfers[2]);
    p->isa->combine(&p->kernel, p->operands, p->count);
    npuc_run_transfer(&p->transfers[0]);
    return NPUC_OK;
}

static npuc_plan *plan_elements(npuc_program *program, npuc_op *op, const npuc_elementwise *kernel,
                                unsigned inputs)
{
    npuc_view *views[3], *y = op->out;
    int stages;
    plan *p;
    if (!npuc_align_operands(op, inputs, views) || !npuc_count(y) ||
        !(p = npuc_allocate(program, sizeof *p)))
        return NULL;
    stages = !npuc_is_packed(y);
    for (unsigned n = 1; n <= inputs; n++) {
        npuc_view *x = views[n];
        if (!npuc_is_packed(x) && !npuc_stage(program, (npuc_use)(n - 1), x, &p->transfers[n]))
            return NULL;
        stages |= npuc_may_overlap(x, y) &&
                  (x->data != y->data || npuc_type_size(x->type) != npuc_type_size(y->type));
    }
    if (stages && !npuc_stage(program, NPUC_RESULT, y, &p->transfers[0])) return NULL;
    p->plan.run = run;
    p->isa = program->isa;
    p->kernel = *kernel;
    p->count = npuc_count(y);
    for (unsigned n = 0; n < 3; n++) {
        p->operands[n] = views[n < inputs ? n : inputs]->data;
        p->kernel.types[n] = views[n < inputs ? n : inputs]->type;
    }
    return &p->plan;
}

npuc_plan *npuc_plan_rescaling(npuc_program *program, npuc_op *op, int how)
{
    npuc_elementwise kernel;
    npuc_rescaling *r = &kernel.rescaling;
    memset(&kernel, 0, sizeof kernel);
    npuc_read_rescaling(op, (npuc_combination)how, r);
    if (r->own[0].exponent < -31 || r->own[1].exponent < -31 || r->last.exponent < -31) return NULL;
    return plan_elements(program, op, &kernel, r->inputs);
}

npuc_plan *npuc_plan_reals(npuc_program *program, npuc_op *op, int inputs)
{
    npuc_elementwise kernel;
    memset(&kernel, 0, sizeof kernel);
    kernel.on_reals = 1;
    kernel.function =
        inputs == 1 ? NPUC_CONVERT : npuc_choice(op, "function", "add\0sub\0mul\0div\0");
    if (inputs == 1)
        npuc_read_conversion(op, &kernel.codings);
    else
        npuc_read_codings(op, 2, &kernel.codings);
    return kernel.codings.on_reals ? plan_elements(program, op, &kernel, (unsigned)inputs) : NULL;
}

typedef struct {
    npuc_plan plan;
    npuc_transfer transfer;
} copy_plan;

static npuc_status run_copy(npuc_plan *base, npuc_program *program)
{
    (void)program;
    npuc_run_transfer(&((copy_plan *)base)->transfer);
    return NPUC_OK;
}

/* The executor's copy is as fast, but a tiled program has so many that decoding them counts. */
npuc_plan *npuc_plan_transfer(npuc_program *program, npuc_op *op, int variant)
{
    npuc_view *x = op->in, *y = op->out;
    copy_plan *p;
    (void)variant;
    if (x->type != y->type || !npuc_same_shape(x, y) || npuc_may_overlap(x, y) ||
        !(p = npuc_allocate(program, sizeof *p)))
        return NULL;
    npuc_plan_copy(y, x);
    p->plan.run = run_copy;
    p->transfer.to = *y;
    p->transfer.from = *x;
    return &p->plan;
}
