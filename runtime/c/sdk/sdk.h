/* What the parts of the C SDK share. They need POSIX, unlike the executor. */
#ifndef NPUC_SDK_H
#define NPUC_SDK_H

#ifndef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200809L
#endif

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "host.h"
#include "nux.h"

#define NUX_MOST_MEMORIES 16

struct nux_port {
    npuc_layout declared, stored;
    const npuc_memory *memory;
};

struct nux_model {
    uint8_t *file;
    char names[NUX_MOST_MEMORIES][72];
    npuc_memory memories[NUX_MOST_MEMORIES];
    npuc_machine machine;
    size_t constant_bytes[NUX_MOST_MEMORIES];
    npuc_program *program;
    struct nux_port *ports[2]; /* Inputs and outputs. */
    size_t counts[2];
};

struct nux_tensor {
    size_t size;
    uint8_t *data;
    void (*release)(uint8_t *, uintptr_t);
};

struct nux_tensors {
    size_t count;
    struct nux_tensor tensors[];
};

/* Records the message for nux_last_error, and gives `error` back. */
nux_error_t nux_fail(nux_error_t error, const char *format, ...);
nux_error_t nux_out_of_memory(void);

int nux_is_enf(npuc_bytes file);
/* The model takes `file` over, and must be released even if this fails. */
nux_error_t nux_load(struct nux_model *model, uint8_t *file, size_t size);
void nux_release(struct nux_model *model);
nux_error_t nux_explain(npuc_status status, npuc_bytes kernel, nux_error_t error);
nux_error_t nux_compile(npuc_bytes source, const struct nux_options *options, uint8_t **enf,
                        size_t *size);
int nux_allocate(struct nux_tensor *tensor);
/* Whether the array has the tensors of one side of the model, and for inputs their buffers. */
int nux_matches(nux_model_t model, int side, const struct nux_tensors *array);

#endif
