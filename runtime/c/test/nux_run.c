/* nux_run MODEL [--queue] < INPUTS > OUTPUTS
 * Runs an ENF or a model once for each set of raw inputs. It exits with the nux_error_t. */
#include <stdio.h>
#include <string.h>

#include "nux.h"

/* Reads or writes each tensor in turn. Gives whether all were whole. */
static bool transfer(nux_tensor_array_t array, FILE *file)
{
    for (uintptr_t n = 0; n < nux_tensor_array_len(array); n++) {
        nux_tensor_t tensor = nux_tensor_array_get(array, n);
        size_t size = nux_tensor_buffer_size(tensor);
        if ((file == stdin ? fread(nux_tensor_buffer(tensor), 1, size, file)
                           : fwrite(nux_tensor_buffer(tensor), 1, size, file)) != size ||
            !size)
            return false;
    }
    return nux_tensor_array_len(array) > 0;
}

static nux_error_t run_blocking(uint8_t *model, size_t size)
{
    nux_session_t session;
    nux_error_t error = nux_session_create(model, size, NULL, &session);
    nux_tensor_array_t inputs = nux_tensor_array_allocate_inputs(nux_session_get_model(session));
    nux_tensor_array_t outputs = nux_tensor_array_create_outputs(nux_session_get_model(session));
    while (!error && transfer(inputs, stdin))
        if (!(error = nux_session_run(session, inputs, outputs))) transfer(outputs, stdout);
    nux_tensor_array_destroy(inputs);
    nux_tensor_array_destroy(outputs);
    nux_session_destroy(session);
    return error;
}

static nux_error_t run_queued(uint8_t *model, size_t size)
{
    nux_async_session_t session;
    nux_completion_queue_t queue;
    nux_tensor_array_t inputs, outputs;
    nux_error_t result, error = nux_async_session_create(model, size, NULL, &session, &queue);
    if (error) return error;
    inputs = nux_tensor_array_allocate_inputs(nux_async_session_get_model(session));
    while (!error && transfer(inputs, stdin)) error = nux_async_session_run(session, NULL, inputs);
    nux_tensor_array_destroy(inputs);
    nux_async_session_destroy(session);
    while (nux_completion_queue_next(queue, NULL, &outputs, &result)) {
        if (result) error = result;
        transfer(outputs, stdout);
        nux_tensor_array_destroy(outputs);
    }
    nux_completion_queue_destroy(queue);
    return error;
}

int main(int count, char **arguments)
{
    FILE *file = count > 1 ? fopen(arguments[1], "rb") : NULL;
    long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    uint8_t *model = size >= 0 && fseek(file, 0, SEEK_SET) == 0 ? malloc((size_t)size + 1) : NULL;
    nux_error_t error = nux_error_t_invalid_buffer;
    if (model && fread(model, 1, (size_t)size, file) == (size_t)size) {
        error = (count > 2 && !strcmp(arguments[2], "--queue") ? run_queued
                                                               : run_blocking)(model, (size_t)size);
        if (error) fprintf(stderr, "nux_run: error %d: %s\n", (int)error, nux_last_error());
    } else {
        fputs("usage: nux_run MODEL [--queue] < INPUTS > OUTPUTS, with a MODEL that can be read\n",
              stderr);
    }
    free(model);
    if (file) fclose(file);
    return (int)error;
}
