/* Linked with --wrap, it saves the input and the outputs of each synchronous inference. */
#include <stdio.h>

#include "npuc_axon.h"

nrf_axon_result_e __real_nrf_axon_nn_model_infer_sync(const nrf_axon_nn_compiled_model_s *model,
                                                      const int8_t *input, int8_t *output);

static void append(const char *name, const int8_t *data, size_t size)
{
    FILE *file = fopen(name, "ab");
    fwrite(data, 1, size, file);
    fclose(file);
}

nrf_axon_result_e __wrap_nrf_axon_nn_model_infer_sync(const nrf_axon_nn_compiled_model_s *model,
                                                      const int8_t *input, int8_t *output)
{
    const nrf_axon_nn_model_layer_dimensions_s *in = &model->inputs[0].dimensions;
    nrf_axon_result_e result = __real_nrf_axon_nn_model_infer_sync(model, input, output);
    append("inputs.bin", input, in->height * in->width * in->channel_cnt);
    for (uint8_t n = 0; n <= model->extra_output_cnt; n++)
        append("outputs.bin", output + nrf_axon_nn_offset_to_output_ndx(model, n),
               npuc_axon_output_size(model, n));
    return result;
}
