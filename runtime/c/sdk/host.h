/* Programs on a host: decoded once, with packed weights and the CPU's vector instructions.
 *
 * The files host_*.c serve both the C SDK and npuc's simulator. They need a heap. */
#ifndef NPUC_HOST_H
#define NPUC_HOST_H

#include "../executor/instruction.h"

typedef struct npuc_program npuc_program;

/* The instruction sets that this CPU has, fastest first and then NULL. The last is "c99", with
 * which every instruction runs on the executor's own kernel. */
const char *npuc_instruction_set(size_t number);

/* The first `constant_bytes[n]` of memory `n` must not change once the program has run. Weights
 * anywhere else are compared with their packed copy at each use. The machine, and the commands that
 * are added, must outlive the program. Gives NULL for an unknown set, or without memory. */
npuc_program *npuc_create_program(const npuc_machine *machine, const size_t *constant_bytes,
                                  const char *instruction_set);
void npuc_destroy_program(npuc_program *program);

/* Checks a decoded instruction, and appends it unless `op->status` then tells of a failure. */
npuc_visitor npuc_append;

/* Runs the instructions from `*next` to before `stop`. After a failure, `*next` is the failed one.
 * Each reads all its inputs before it writes, however its operands overlap. */
npuc_status npuc_run_program(npuc_program *program, size_t *next, size_t stop);
size_t npuc_program_length(const npuc_program *program);
npuc_bytes npuc_kernel_name(const npuc_program *program, size_t number);
int npuc_is_vectorized(const npuc_program *program, size_t number);

#endif
