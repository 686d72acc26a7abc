/* The session calls of FuriosaAI's C SDK, on npuc's executor. The work is done on the CPU. */
#ifndef NPUC_NUX_H
#define NPUC_NUX_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum Axis { axis_width, axis_height, axis_channel, axis_batch, axis_unknown = 8 } Axis;

typedef enum TensorDataType {
    tensor_data_type_float32,
    tensor_data_type_uint8,
    tensor_data_type_int8,
    tensor_data_type_int32,
    /* npuc's own */
    tensor_data_type_int16 = 100,
    tensor_data_type_int64,
    tensor_data_type_bool,
    tensor_data_type_other
} TensorDataType;

typedef enum nux_error_t {
    nux_error_t_success = 0,
    nux_error_t_model_deploy_failed = 2, /* Out of memory, or an unknown device. */
    nux_error_t_model_execution_failed = 3,
    nux_error_t_invalid_buffer = 6,
    nux_error_t_invalid_inputs = 7,
    nux_error_t_invalid_outputs = 8,
    nux_error_t_queue_wait_timeout = 11,
    nux_error_t_queue_no_data = 12,
    nux_error_t_incompatible_model = 13,
    nux_error_t_compilation_failed = 14,
    nux_error_t_internal_error = 15,
    nux_error_t_invalid_yaml = 16,
    nux_error_t_null_pointer_exception = 20
} nux_error_t;

typedef uint8_t *nux_buffer_t;
typedef uintptr_t nux_buffer_len_t;
typedef void *nux_context_t;
typedef TensorDataType nux_tensor_dtype_t;
typedef struct nux_options *nux_session_option_t;
typedef const struct nux_session *nux_session_t;
typedef const struct nux_model *nux_model_t;
typedef const struct nux_port *nux_tensor_desc_t;
typedef struct nux_tensor *nux_tensor_t;
typedef struct nux_tensors *nux_tensor_array_t;
typedef struct nux_submitter *nux_async_session_t;
typedef struct nux_receiver *nux_completion_queue_t;

/* npuc's own: why the calling thread's last call failed, in words. */
const char *nux_last_error(void);

nux_session_option_t nux_session_option_create(void);
/* The device and the configuration matter only for a model that has to be compiled. */
void nux_session_option_set_device(nux_session_option_t option, const char *device);
nux_error_t nux_session_option_set_compiler_config(nux_session_option_t option, const char *yaml);
void nux_session_option_destroy(nux_session_option_t option);

/* `model` is an ENF, or a model for `npuc compile`. `option` may be NULL, and is destroyed. */
nux_error_t nux_session_create(nux_buffer_t model, nux_buffer_len_t length,
                               nux_session_option_t option, nux_session_t *session);
nux_model_t nux_session_get_model(nux_session_t session);
/* Outputs without buffers are given some. Threads may share a session, and take turns. */
nux_error_t nux_session_run(nux_session_t session, nux_tensor_array_t inputs,
                            nux_tensor_array_t outputs);
void nux_session_destroy(nux_session_t session);

nux_error_t nux_async_session_create(nux_buffer_t model, nux_buffer_len_t length,
                                     nux_session_option_t option, nux_async_session_t *session,
                                     nux_completion_queue_t *queue);
nux_model_t nux_async_session_get_model(nux_async_session_t session);
/* The inputs are copied, and stay the caller's. Requests run in the order that they came. */
nux_error_t nux_async_session_run(nux_async_session_t session, nux_context_t context,
                                  nux_tensor_array_t inputs);
/* What was submitted still runs, unless the queue is destroyed too. */
void nux_async_session_destroy(nux_async_session_t session);

/* Each gives false once the session is destroyed and nothing is left. Otherwise `error` tells
 * whether there are `outputs`, which the caller destroys. */
bool nux_completion_queue_next(nux_completion_queue_t queue, nux_context_t *context,
                               nux_tensor_array_t *outputs, nux_error_t *error);
bool nux_completion_queue_try_next(nux_completion_queue_t queue, nux_context_t *context,
                                   nux_tensor_array_t *outputs, nux_error_t *error);
bool nux_completion_queue_next_timeout(nux_completion_queue_t queue, nux_context_t *context,
                                       nux_tensor_array_t *outputs, nux_error_t *error,
                                       uint64_t milliseconds);
void nux_completion_queue_destroy(nux_completion_queue_t queue);

/* A description lasts as long as its session. Tensors are in the source model's order and layout.
 */
uintptr_t nux_input_num(nux_model_t model);
uintptr_t nux_output_num(nux_model_t model);
nux_tensor_desc_t nux_input_desc(nux_model_t model, uintptr_t index);
nux_tensor_desc_t nux_output_desc(nux_model_t model, uintptr_t index);
uintptr_t nux_tensor_dim_num(nux_tensor_desc_t desc);
uintptr_t nux_tensor_dim(nux_tensor_desc_t desc, uintptr_t index);
Axis nux_tensor_axis(nux_tensor_desc_t desc, uintptr_t index);
nux_tensor_dtype_t nux_tensor_dtype(nux_tensor_desc_t desc);
uintptr_t nux_tensor_len(nux_tensor_desc_t desc);  /* Elements. */
uintptr_t nux_tensor_size(nux_tensor_desc_t desc); /* Bytes. */

nux_tensor_t nux_tensor_create(nux_tensor_desc_t desc);
/* The tensor calls `release`, if that is not NULL, when it is done with the buffer. */
nux_tensor_t nux_tensor_create_with_buffer(nux_tensor_desc_t desc, nux_buffer_t buffer,
                                           nux_buffer_len_t length,
                                           void (*release)(uint8_t *, uintptr_t));
void nux_tensor_destroy(nux_tensor_t tensor);
uint8_t *nux_tensor_buffer(nux_tensor_t tensor);
uintptr_t nux_tensor_buffer_size(nux_tensor_t tensor);
nux_error_t tensor_get_buffer(nux_tensor_t tensor, nux_buffer_t *buffer, nux_buffer_len_t *length);
nux_error_t tensor_set_buffer(nux_tensor_t tensor, nux_buffer_t buffer, nux_buffer_len_t length,
                              void (*release)(uint8_t *, uintptr_t));
nux_error_t tensor_fill_buffer(nux_tensor_t tensor, nux_buffer_t buffer,
                               nux_buffer_len_t length); /* Copies. */

/* `allocate` gives each tensor a buffer, and `create` does not. An array owns its tensors. */
nux_tensor_array_t nux_tensor_array_create_inputs(nux_model_t model);
nux_tensor_array_t nux_tensor_array_create_outputs(nux_model_t model);
nux_tensor_array_t nux_tensor_array_allocate_inputs(nux_model_t model);
nux_tensor_array_t nux_tensor_array_allocate_outputs(nux_model_t model);
nux_tensor_t nux_tensor_array_get(nux_tensor_array_t array, uintptr_t index);
uintptr_t nux_tensor_array_len(nux_tensor_array_t array);
void nux_tensor_array_destroy(nux_tensor_array_t array);

#ifdef __cplusplus
}
#endif
#endif
