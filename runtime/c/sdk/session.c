/* The blocking session. */
#include "sdk.h"

struct nux_session {
    struct nux_model model;
    pthread_mutex_t turn;
};

static nux_error_t program_for(npuc_bytes source, nux_session_option_t option, uint8_t **enf,
                               size_t *size)
{
    if (!nux_is_enf(source)) return nux_compile(source, option, enf, size);
    if (!(*enf = malloc(source.size + 1))) return nux_out_of_memory();
    memcpy(*enf, source.data, *size = source.size);
    return nux_error_t_success;
}

nux_error_t nux_session_create(nux_buffer_t model, nux_buffer_len_t length,
                               nux_session_option_t option, nux_session_t *made)
{
    npuc_bytes source = {model, length};
    struct nux_session *session;
    uint8_t *enf = NULL;
    size_t size = 0;
    nux_error_t error = model && made
                            ? program_for(source, option, &enf, &size)
                            : nux_fail(nux_error_t_null_pointer_exception, "an argument is NULL");
    nux_session_option_destroy(option);
    if (made) *made = NULL;
    if (error) return error;
    if (!(session = calloc(1, sizeof *session)) || pthread_mutex_init(&session->turn, NULL)) {
        free(session);
        free(enf);
        return nux_out_of_memory();
    }
    if ((error = nux_load(&session->model, enf, size)))
        nux_session_destroy(session);
    else
        *made = session;
    return error;
}

nux_model_t nux_session_get_model(nux_session_t session)
{
    return session ? &session->model : NULL;
}

static void exchange(nux_model_t model, int side, nux_tensor_array_t array)
{
    for (size_t number = 0; number < array->count; number++) {
        const struct nux_port *port = &model->ports[side][number];
        npuc_view inside, outside;
        npuc_view_of(&inside, &port->stored, port->memory->data);
        outside = inside;
        npuc_pack(&outside, array->tensors[number].data);
        npuc_copy_view(side ? &outside : &inside, side ? &inside : &outside);
    }
}

nux_error_t nux_session_run(nux_session_t session, nux_tensor_array_t inputs,
                            nux_tensor_array_t outputs)
{
    nux_model_t model = nux_session_get_model(session);
    pthread_mutex_t *turn;
    npuc_status status;
    size_t next = 0;
    if (!session) return nux_fail(nux_error_t_null_pointer_exception, "the session is NULL");
    if (!nux_matches(model, 0, inputs))
        return nux_fail(nux_error_t_invalid_inputs,
                        "the inputs are not this model's, or one has no buffer");
    if (!nux_matches(model, 1, outputs))
        return nux_fail(nux_error_t_invalid_outputs, "the outputs are not this model's");
    for (size_t n = 0; n < outputs->count; n++)
        if (!nux_allocate(&outputs->tensors[n])) return nux_out_of_memory();
    pthread_mutex_lock(turn = (pthread_mutex_t *)&session->turn);
    exchange(model, 0, inputs);
    if ((status = npuc_run_program(model->program, &next, SIZE_MAX)) == NPUC_OK)
        exchange(model, 1, outputs);
    pthread_mutex_unlock(turn);
    if (status == NPUC_OK) return nux_error_t_success;
    return nux_explain(status, npuc_kernel_name(model->program, next),
                       nux_error_t_model_execution_failed);
}

void nux_session_destroy(nux_session_t session)
{
    struct nux_session *own = (struct nux_session *)session;
    if (!own) return;
    nux_release(&own->model);
    pthread_mutex_destroy(&own->turn);
    free(own);
}
