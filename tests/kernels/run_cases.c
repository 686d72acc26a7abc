/* Runs the instructions of test_native.py, and prints the number of each that leaves a wrong
 * memory. A case is four byte strings: the names, the code, the memory before and the memory after.
 * If the last is empty, the code is damaged, and any result will do. */
#include "../../runtime/c/sdk/host.h"

int puts(const char *line);

static void print(size_t number)
{
    char digits[24], *first = digits + 23;
    *first = 0;
    do *--first = (char)('0' + number % 10);
    while (number /= 10);
    puts(first);
}

#if __STDC_HOSTED__
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *kernels;

static npuc_status run(const npuc_machine *machine, npuc_bytes code)
{
    const size_t constant_bytes = 0;
    npuc_program *program;
    size_t next = 0;
    npuc_op op;
    if (strcmp(kernels, "executor") == 0) return npuc_execute(machine, code, NULL);
    if (!(program = npuc_create_program(machine, &constant_bytes, kernels))) exit(2);
    npuc_prepare_op(&op, machine, npuc_all_kernels);
    npuc_visit(&op, code, npuc_append, program);
    if (op.status == NPUC_OK) op.status = npuc_run_program(program, &next, SIZE_MAX);
    npuc_destroy_program(program);
    return op.status;
}
#else
static uint8_t ram[400 << 10];
#define malloc(size) ram
#define free(data)
#define run(machine, code) npuc_execute(machine, code, NULL)
#endif

static void run_cases(npuc_bytes file)
{
    npuc_reader cases = npuc_read(file);
    size_t count = npuc_read_list(&cases) / 4;
    for (size_t number = 0; number < count; number++) {
        npuc_bytes names = npuc_read_bytes(&cases), code = npuc_read_bytes(&cases);
        npuc_bytes before = npuc_read_bytes(&cases), after = npuc_read_bytes(&cases);
        uint8_t *data = malloc(before.size); /* No larger, so that a sanitizer sees any stray. */
        npuc_memory memory = {"m", data, data, before.size};
        npuc_machine machine = {names, &memory, 1, NULL, 0};
        int wrong;
        npuc_move(data, before.data, before.size);
        wrong = run(&machine, code) != NPUC_OK && after.size;
        for (size_t n = 0; n < after.size; n++) wrong |= data[n] != after.data[n];
        if (wrong) print(number);
        free(data);
    }
    puts("of");
    print(count);
}

#if __STDC_HOSTED__
int main(int count, char **arguments)
{
    static uint8_t file[1 << 30];
    npuc_bytes cases = {file, 0};
    if (count < 2) {
        for (size_t n = 0; npuc_instruction_set(n); n++) puts(npuc_instruction_set(n));
        return 0;
    }
    kernels = arguments[1];
    cases.size = fread(file, 1, sizeof file, stdin);
    run_cases(cases);
    return 0;
}
#else
/* QEMU loads the file into the board's 16 MiB of PSRAM. */
int main(void)
{
    npuc_bytes cases = {(const uint8_t *)0x80000000, 16 << 20};
    run_cases(cases);
    return 0;
}
#endif
