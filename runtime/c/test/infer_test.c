/* The calls of nrf_axon_nn_infer_test.h. The lines that start with TEST: have the form that the
 * vendor's test harness matches. */
#include "drivers/axon/nrf_axon_nn_infer_test.h"

typedef nrf_axon_nn_compiled_model_s model_s;
typedef nrf_axon_nn_compiled_model_layer_s layer_s;
typedef nrf_axon_nn_model_test_info_s info_s;

typedef struct {
    const char *name;
    unsigned passed, failed;
} tally;

typedef struct {
    const model_s *model;
    const int8_t **expected;
    bool exact;
} awaited_vector;

void nrf_axon_nn_populate_model_test_info_s(info_s *info, const char *name, const int8_t **inputs,
                                            const int8_t **expected_outputs, uint16_t vector_count,
                                            const int8_t **layer_vectors, uint16_t layer_count)
{
    info->test_name = name;
    info->full_model_input_vectors = inputs;
    info->full_model_expected_output_vectors = expected_outputs;
    info->full_model_vector_count = vector_count;
    info->layer_vectors = layer_vectors;
    info->layer_cnt = layer_count;
}

static bool succeeded(const model_s *model, int result)
{
    if (result) nrf_axon_platform_printf("%s: error %d\n", model->model_name, result);
    return !result;
}

/* It looks where the inference left the output, so a layer needs no buffer of its own. */
static bool output_is(const model_s *model, unsigned number, const int8_t *expected)
{
    size_t size = npuc_axon_output_size(model, number);
    size_t first = npuc_axon_first_difference(model, number, expected);
    if (first < size)
        nrf_axon_platform_printf("%s: output %u differs, first at byte %u of %u\n",
                                 model->model_name, number, (unsigned)first, (unsigned)size);
    return first == size;
}

static void check_vector(nrf_axon_result_e result, void *context)
{
    awaited_vector *vector = (awaited_vector *)context;
    vector->exact = succeeded(vector->model, result);
    for (unsigned n = 0; !result && n <= vector->model->extra_output_cnt; n++)
        vector->exact &= output_is(vector->model, n, vector->expected[n]);
}

static bool vector_passes(const model_s *model, const info_s *info, unsigned number)
{
    const int8_t *input = info->full_model_input_vectors[number];
    int8_t *output = model->packed_output_buf;
    awaited_vector vector = {model, info->full_model_expected_output_vectors, false};
    nrf_axon_nn_model_async_inference_wrapper_s wrapper;
    nrf_axon_result_e result;
    /* Formats 1 and 2 have one entry for all of a vector's outputs, which would be misread. */
    if (model->program.version < 3 && model->extra_output_cnt)
        return succeeded(model, NRF_AXON_RESULT_INVALID_MODEL);
    vector.expected += number * (1u + model->extra_output_cnt);
    if (number % 2) {
        result = nrf_axon_nn_model_async_init(&wrapper, model);
        if (!result)
            result = nrf_axon_nn_model_infer_async(&wrapper, input, output, check_vector, &vector);
        return succeeded(model, result) && vector.exact;
    }
    if (!nrf_axon_platform_reserve_for_user())
        return succeeded(model, NRF_AXON_RESULT_MUTEX_FAILED);
    check_vector(nrf_axon_nn_model_infer_sync(model, input, NULL), &vector);
    nrf_axon_nn_copy_output_to_packed_buffer(model, output);
    nrf_axon_platform_free_reservation_from_user();
    return vector.exact;
}

static const int8_t *layer_vector(const info_s *info, int32_t index)
{
    if (index < 0) return info->full_model_vector_count ? info->full_model_input_vectors[0] : NULL;
    return index < info->layer_cnt ? info->layer_vectors[index] : NULL;
}

static bool layer_passes(const layer_s *layer, const info_s *info)
{
    const model_s *model = &layer->base;
    const int8_t *expected = layer_vector(info, layer->layer_ndx);
    bool exact = expected != NULL;
    for (unsigned n = 0; n < model->input_cnt; n++)
        exact &= layer_vector(info, npuc_axon_layer_source(layer, n)) != NULL;
    if (!exact) {
        nrf_axon_platform_printf("%s: no vectors; define AXON_LAYER_TEST_VECTORS as 1\n",
                                 model->model_name);
        return false;
    }
    if (!nrf_axon_platform_reserve_for_user())
        return succeeded(model, NRF_AXON_RESULT_MUTEX_FAILED);
    for (unsigned n = 0; exact && n < model->input_cnt; n++) {
        const int8_t *input = layer_vector(info, npuc_axon_layer_source(layer, n));
        exact = succeeded(model, npuc_axon_set_input(model, n, input));
    }
    exact = exact && succeeded(model, nrf_axon_nn_model_infer_sync(model, NULL, NULL));
    for (unsigned n = 0; exact && n <= model->extra_output_cnt; n++)
        exact = output_is(model, n, expected + nrf_axon_nn_offset_to_output_ndx(model, (uint8_t)n));
    nrf_axon_platform_free_reservation_from_user();
    return exact;
}

/* In a model, a layer may share bytes with its neighbours. Alone, it may need more. */
static bool fits(const layer_s *layer)
{
    return nrf_axon_nn_model_validate(&layer->base) != NRF_AXON_RESULT_BUFFER_TOO_SMALL;
}

static uint32_t start_case(const tally *cases)
{
    nrf_axon_platform_printf("TEST:\t%s\tSTART CASE NO\t%u\n", cases->name,
                             cases->passed + cases->failed);
    return nrf_axon_platform_get_ticks();
}

static void end_case(tally *cases, const model_s *model, uint32_t start, bool exact)
{
    unsigned long ticks = (uint32_t)(nrf_axon_platform_get_ticks() - start);
    nrf_axon_platform_printf("%s: %lu ticks with the check\nTEST:\t%s\tCASE NO\t%u\tRESULT:\t%s\n",
                             model->model_name, ticks, cases->name, cases->passed + cases->failed,
                             exact ? "PASS" : "FAIL");
    ++*(exact ? &cases->passed : &cases->failed);
}

static void test_model(tally *cases, const model_s *model, const info_s *info,
                       const layer_s **layers, unsigned layer_count)
{
    bool ready = succeeded(model, nrf_axon_nn_model_validate(model)) &&
                 succeeded(model, nrf_axon_nn_model_init_vars(model));
    for (unsigned n = 0; n < info->full_model_vector_count; n++) {
        uint32_t start = start_case(cases);
        end_case(cases, model, start, ready && vector_passes(model, info, n));
    }
    for (unsigned n = 0; n < layer_count; n++) {
        if (layers[n] && fits(layers[n])) {
            uint32_t start = start_case(cases);
            end_case(cases, &layers[n]->base, start, layer_passes(layers[n], info));
        } else if (layers[n]) {
            nrf_axon_platform_printf("%s: skipped, as alone it needs a buffer of %lu bytes\n",
                                     layers[n]->base.model_name,
                                     (unsigned long)layers[n]->base.interlayer_buffer_needed);
        }
    }
}

int nrf_axon_nn_run_test_vectors(const model_s **models, const char *group_name,
                                 uint16_t model_count, const layer_s **layers[],
                                 uint16_t *layer_counts, const info_s *infos)
{
    tally cases = {group_name, 0, 0};
    unsigned count = 0;
    if (!models || !infos || !model_count) return NRF_AXON_RESULT_FAILURE;
    if (!group_name) cases.name = infos->test_name ? infos->test_name : "";
    for (unsigned m = 0; m < model_count; m++) {
        if (!models[m]) return NRF_AXON_RESULT_INVALID_MODEL;
        count += infos[m].full_model_vector_count;
        for (unsigned n = 0; layers && layer_counts && layers[m] && n < layer_counts[m]; n++)
            count += layers[m][n] && fits(layers[m][n]);
    }
    nrf_axon_platform_printf("TEST:\t%s\tCASE COUNT\t%u\n", cases.name, count);
    for (unsigned m = 0; m < model_count; m++) {
        const layer_s **own = layers && layer_counts ? layers[m] : NULL;
        test_model(&cases, models[m], &infos[m], own, own ? layer_counts[m] : 0);
    }
    nrf_axon_platform_printf("TEST:\t%s\tCOMPLETE\tPASS COUNT\t%u\tFAIL COUNT\t%u\n", cases.name,
                             cases.passed, cases.failed);
    return cases.failed ? NRF_AXON_RESULT_FAILURE : NRF_AXON_RESULT_SUCCESS;
}
