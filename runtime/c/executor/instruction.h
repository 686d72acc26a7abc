/* One decoded instruction, as a kernel sees it. */
#ifndef NPUC_INSTRUCTION_H
#define NPUC_INSTRUCTION_H

#include "views.h"

#define NPUC_INPUTS 6 /* A concatenation may have more, and decodes them one by one. */
#define NPUC_OUTPUTS 3
#define NPUC_PARAMETERS 12

typedef struct {
    const npuc_machine *machine;
    const npuc_kernel *const *kernels;
    int32_t iteration; /* Of the repeat around it. */
    int only_checking;
    npuc_status status;

    const uint8_t *command; /* Where it is encoded. */
    npuc_bytes name;
    const npuc_kernel *kernel;
    size_t parameter_count, input_count;
    struct {
        npuc_bytes name;
        const uint8_t *value;
    } parameters[NPUC_PARAMETERS];
    npuc_reader inputs;
    npuc_view in[NPUC_INPUTS], out[NPUC_OUTPUTS]; /* A kernel may change them. */
} npuc_op;

/* What a kernel's first input and first output may hold. REALS are codes or float32. */
typedef enum { ON_CODES, ON_INTEGERS, ON_REALS, ON_NUMBERS, ON_ANYTHING } npuc_operands;

struct npuc_kernel {
    const char *name;
    void (*run)(npuc_op *op);
    uint8_t inputs, outputs; /* It takes at least that many inputs. */
    uint8_t takes;
};

/* Starts a kernel's function. catalogue.c lists each kernel, and ../__init__.py reads these lines.
 * The function reads its parameters, checks its operands' shapes, and computes if npuc_ready. */
#define NPUC_KERNEL(name, inputs, outputs, takes) \
    static void run_##name(npuc_op *op); \
    const npuc_kernel npuc_kernel_##name = {#name, run_##name, inputs, outputs, takes}; \
    static void run_##name(npuc_op *op)

/* Decodes the instruction at which `reader` stands, and moves past it. */
void npuc_decode_instruction(npuc_op *op, npuc_reader *reader);
void npuc_read_view(npuc_op *op, npuc_reader *reader, npuc_view *view, int written);
/* Decodes each instruction that `code` issues, in turn, and calls `visit`, until one fails. */
typedef void npuc_visitor(npuc_op *op, void *context);
void npuc_visit(npuc_op *op, npuc_bytes code, npuc_visitor *visit, void *context);
void npuc_prepare_op(npuc_op *op, const npuc_machine *machine, const npuc_kernel *const *kernels);
/* As npuc_execute or npuc_check, with only some kernels. */
npuc_status npuc_interpret(const npuc_machine *machine, const npuc_kernel *const *kernels,
                           npuc_bytes code, int only_checking, npuc_bytes *kernel);

/* Each notes the first failure, unless `condition` holds, and gives whether all is still well. */
int npuc_require(npuc_op *op, int condition, npuc_status otherwise);
int npuc_expect(npuc_op *op, int condition); /* Otherwise the instruction is malformed. */
/* Whether a kernel that has checked its instruction should go on to compute. */
int npuc_ready(const npuc_op *op);

/* Gives how many numbers a parameter has, and a reader at the first. An absent one has none. */
size_t npuc_numbers(npuc_op *op, const char *key, npuc_reader *first);
/* Nested lists count as flat. An absent parameter has its default, `otherwise`. */
double npuc_real(npuc_op *op, const char *key, size_t number, double otherwise);
int32_t npuc_integer(npuc_op *op, const char *key, size_t number, int32_t otherwise);
uint32_t npuc_positive(npuc_op *op, const char *key, size_t number); /* By default 1. */
int32_t npuc_zero_point(npuc_op *op, const char *key, size_t number, const npuc_view *of);
npuc_multiplier npuc_multiplier_of(npuc_op *op, const char *key, size_t number);
npuc_range npuc_clamp(npuc_op *op); /* Narrowed to the first output's type. */
/* Its place among `choices`, each of which ends with a NUL, and the last with two. By default 0.
 * Another word is unsupported. */
int npuc_choice(npuc_op *op, const char *key, const char *choices);
int npuc_axis(npuc_op *op, const char *key, size_t number, const npuc_view *of);

/* Broadcasts some inputs to the output, and arranges all. `views` gets the output, then those. */
int npuc_align_operands(npuc_op *op, unsigned inputs, npuc_view **views);
/* The same, and begins a walk over them if the kernel should compute. */
int npuc_each_element(npuc_op *op, unsigned inputs, npuc_walk *walk);

#endif
