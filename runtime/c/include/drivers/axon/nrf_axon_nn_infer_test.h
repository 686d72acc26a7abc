/* Runs the test vectors and layers of `npuc build`, through the calls that Nordic's header of this
 * name has. test/infer_test.c defines them. */
#ifndef NPUC_AXON_INFER_TEST_H
#define NPUC_AXON_INFER_TEST_H

#include "npuc_axon.h"

#ifdef __cplusplus
extern "C" {
#endif

/* An entry of model_NAME_layer_list. Each index is to NAME_layer_expected_output_vectors, or is -1
 * for the first test vector's input. */
typedef struct {
    nrf_axon_nn_compiled_model_s base;
    int32_t layer_ndx, input0_layer_ndx, input1_layer_ndx;
    uint16_t input_batch_cnt, output_batch_cnt; /* 1, as any batch is part of the height. */
    const int32_t *later_input_layer_ndxs;      /* npuc's own, for a third input and more. */
} nrf_axon_nn_compiled_model_layer_s;

/* The index for any of a layer's inputs. */
static inline int32_t npuc_axon_layer_source(const nrf_axon_nn_compiled_model_layer_s *layer,
                                             unsigned number)
{
    if (number > 1) return layer->later_input_layer_ndxs[number - 2];
    return number ? layer->input1_layer_ndx : layer->input0_layer_ndx;
}

typedef struct {
    const char *test_name;
    const int8_t **full_model_input_vectors;
    const int8_t **full_model_expected_output_vectors; /* For each vector, one for each output. */
    uint16_t full_model_vector_count;
    const int8_t **layer_vectors;
    uint16_t layer_cnt;
} nrf_axon_nn_model_test_info_s;

void nrf_axon_nn_populate_model_test_info_s(nrf_axon_nn_model_test_info_s *info, const char *name,
                                            const int8_t **inputs, const int8_t **expected_outputs,
                                            uint16_t vector_count, const int8_t **layer_vectors,
                                            uint16_t layer_count);

/* Runs each model on its vectors, synchronously and asynchronously in turn, and then each of its
 * layers that is not NULL. It prints a line for each case, and returns 0 only if all are exact.
 * `group_name`, `layers` and `layer_counts` may be NULL. */
int nrf_axon_nn_run_test_vectors(const nrf_axon_nn_compiled_model_s **models,
                                 const char *group_name, uint16_t model_count,
                                 const nrf_axon_nn_compiled_model_layer_s **layers[],
                                 uint16_t *layer_counts,
                                 const nrf_axon_nn_model_test_info_s *infos);

#ifdef __cplusplus
}
#endif
#endif
