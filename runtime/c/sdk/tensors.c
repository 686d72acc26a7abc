/* Descriptions of a model's tensors, and buffers for them. */
#include "sdk.h"

uintptr_t nux_input_num(nux_model_t model) { return model ? model->counts[0] : 0; }

uintptr_t nux_output_num(nux_model_t model) { return model ? model->counts[1] : 0; }

nux_tensor_desc_t nux_input_desc(nux_model_t model, uintptr_t index)
{
    return index < nux_input_num(model) ? &model->ports[0][index] : NULL;
}

nux_tensor_desc_t nux_output_desc(nux_model_t model, uintptr_t index)
{
    return index < nux_output_num(model) ? &model->ports[1][index] : NULL;
}

uintptr_t nux_tensor_dim_num(nux_tensor_desc_t desc) { return desc ? desc->declared.rank : 0; }

uintptr_t nux_tensor_dim(nux_tensor_desc_t desc, uintptr_t index)
{
    return index < nux_tensor_dim_num(desc) ? desc->declared.shape[index] : 0;
}

/* No model file names its axes. An image's channels are taken to be its last axis, unless the
 * second has at most four entries and is the shorter. */
Axis nux_tensor_axis(nux_tensor_desc_t desc, uintptr_t index)
{
    static const Axis last[] = {axis_batch, axis_height, axis_width, axis_channel};
    static const Axis first[] = {axis_batch, axis_channel, axis_height, axis_width};
    uintptr_t rank = nux_tensor_dim_num(desc), second = nux_tensor_dim(desc, 1);
    if (index >= rank || (rank != 2 && rank != 4)) return axis_unknown;
    return (rank == 2 || (second <= 4 && second < nux_tensor_dim(desc, 3)) ? first : last)[index];
}

nux_tensor_dtype_t nux_tensor_dtype(nux_tensor_desc_t desc)
{
    static const TensorDataType types[] = {tensor_data_type_bool,   tensor_data_type_int8,
                                           tensor_data_type_uint8,  tensor_data_type_int16,
                                           tensor_data_type_int32,  tensor_data_type_int64,
                                           tensor_data_type_float32};
    return desc && desc->declared.type <= NPUC_FLOAT32 ? types[desc->declared.type]
                                                       : tensor_data_type_other;
}

uintptr_t nux_tensor_len(nux_tensor_desc_t desc)
{
    return desc ? npuc_element_count(&desc->declared) : 0;
}

uintptr_t nux_tensor_size(nux_tensor_desc_t desc)
{
    return desc ? nux_tensor_len(desc) * npuc_type_size(desc->declared.type) : 0;
}

static void release_own(uint8_t *data, uintptr_t size)
{
    (void)size;
    free(data);
}

static void let_go(struct nux_tensor *tensor)
{
    if (tensor->data && tensor->release) tensor->release(tensor->data, tensor->size);
}

int nux_allocate(struct nux_tensor *tensor)
{
    if (tensor->data) return 1;
    tensor->release = release_own;
    return (tensor->data = calloc(tensor->size ? tensor->size : 1, 1)) != NULL;
}

static nux_error_t check_buffer(nux_tensor_t tensor, nux_buffer_t buffer, nux_buffer_len_t length)
{
    if (!tensor || !buffer)
        return nux_fail(nux_error_t_invalid_buffer, "the tensor or the buffer is NULL");
    if (length != tensor->size)
        return nux_fail(nux_error_t_invalid_buffer, "the tensor takes %zu bytes, not %zu",
                        tensor->size, (size_t)length);
    return nux_error_t_success;
}

nux_error_t tensor_set_buffer(nux_tensor_t tensor, nux_buffer_t buffer, nux_buffer_len_t length,
                              void (*release)(uint8_t *, uintptr_t))
{
    nux_error_t error = check_buffer(tensor, buffer, length);
    if (error) return error;
    if (buffer != tensor->data) let_go(tensor);
    tensor->data = buffer;
    tensor->release = release;
    return nux_error_t_success;
}

nux_error_t tensor_fill_buffer(nux_tensor_t tensor, nux_buffer_t buffer, nux_buffer_len_t length)
{
    nux_error_t error = check_buffer(tensor, buffer, length);
    if (!error && !nux_allocate(tensor)) error = nux_out_of_memory();
    if (!error) memmove(tensor->data, buffer, length);
    return error;
}

nux_error_t tensor_get_buffer(nux_tensor_t tensor, nux_buffer_t *buffer, nux_buffer_len_t *length)
{
    if (!tensor || !buffer || !length || !tensor->data)
        return nux_fail(nux_error_t_invalid_buffer,
                        "the tensor has no buffer, or an argument is NULL");
    *buffer = tensor->data;
    *length = tensor->size;
    return nux_error_t_success;
}

uint8_t *nux_tensor_buffer(nux_tensor_t tensor) { return tensor ? tensor->data : NULL; }

uintptr_t nux_tensor_buffer_size(nux_tensor_t tensor) { return tensor ? tensor->size : 0; }

static nux_tensor_t bare_tensor(nux_tensor_desc_t desc)
{
    nux_tensor_t tensor = desc ? calloc(1, sizeof *tensor) : NULL;
    if (tensor) tensor->size = nux_tensor_size(desc);
    return tensor;
}

nux_tensor_t nux_tensor_create(nux_tensor_desc_t desc)
{
    nux_tensor_t tensor = bare_tensor(desc);
    if (tensor && nux_allocate(tensor)) return tensor;
    free(tensor);
    return NULL;
}

nux_tensor_t nux_tensor_create_with_buffer(nux_tensor_desc_t desc, nux_buffer_t buffer,
                                           nux_buffer_len_t length,
                                           void (*release)(uint8_t *, uintptr_t))
{
    nux_tensor_t tensor = bare_tensor(desc);
    if (!tensor_set_buffer(tensor, buffer, length, release)) return tensor;
    free(tensor);
    return NULL;
}

void nux_tensor_destroy(nux_tensor_t tensor)
{
    if (tensor) let_go(tensor);
    free(tensor);
}

static nux_tensor_array_t new_array(nux_model_t model, int side, int with_buffers)
{
    nux_tensor_array_t array =
        model ? calloc(1, sizeof *array + model->counts[side] * sizeof *array->tensors) : NULL;
    for (size_t n = 0; array && n < model->counts[side]; n++) {
        array->tensors[array->count++].size = nux_tensor_size(&model->ports[side][n]);
        if (with_buffers && !nux_allocate(&array->tensors[n])) {
            nux_tensor_array_destroy(array);
            return NULL;
        }
    }
    return array;
}

nux_tensor_array_t nux_tensor_array_create_inputs(nux_model_t model)
{
    return new_array(model, 0, 0);
}

nux_tensor_array_t nux_tensor_array_create_outputs(nux_model_t model)
{
    return new_array(model, 1, 0);
}

nux_tensor_array_t nux_tensor_array_allocate_inputs(nux_model_t model)
{
    return new_array(model, 0, 1);
}

nux_tensor_array_t nux_tensor_array_allocate_outputs(nux_model_t model)
{
    return new_array(model, 1, 1);
}

uintptr_t nux_tensor_array_len(nux_tensor_array_t array) { return array ? array->count : 0; }

nux_tensor_t nux_tensor_array_get(nux_tensor_array_t array, uintptr_t index)
{
    return index < nux_tensor_array_len(array) ? &array->tensors[index] : NULL;
}

void nux_tensor_array_destroy(nux_tensor_array_t array)
{
    for (size_t n = 0; n < nux_tensor_array_len(array); n++) let_go(&array->tensors[n]);
    free(array);
}

int nux_matches(nux_model_t model, int side, const struct nux_tensors *array)
{
    if (!array || array->count != model->counts[side]) return 0;
    for (size_t n = 0; n < array->count; n++)
        if (array->tensors[n].size != nux_tensor_size(&model->ports[side][n]) ||
            (!side && !array->tensors[n].data))
            return 0;
    return 1;
}
