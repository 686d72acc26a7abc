/* Runs a model on its test vectors, and each of its layers alone. Exits with 0 if all are exact.
 * Compile it with -DNPUC_MODEL=name, and with `npuc build`'s outputs/ on the include path. */
#define AXON_LAYER_TEST_VECTORS 1

#define PASTE(a, b, c) a##b##c
#define JOIN(a, b, c) PASTE(a, b, c)
#define QUOTE(text) #text
#define TEXT(text) QUOTE(text)
#define OWN(suffix) JOIN(NPUC_MODEL, _, suffix)
#define COUNT(array) (sizeof(array) / sizeof *(array))

#include TEXT(JOIN(nrf_axon_model_, NPUC_MODEL, _).h)
#include TEXT(JOIN(nrf_axon_model_, NPUC_MODEL, _layers_).h)
#include TEXT(JOIN(nrf_axon_model_, NPUC_MODEL, _test_vectors_).h)

int puts(const char *line); /* A board without a C library can supply its own. */

static int8_t output[OWN(test_buffer_size)];

/* Only the outputs' own bytes count, and not the gaps that align them. The outputs of a vector or a
 * layer lie in one array, as in the packed buffer. */
static int gives(const nrf_axon_nn_compiled_model_s *model, const int8_t *input,
                 const int8_t *expected)
{
    if (nrf_axon_nn_model_infer_sync(model, input, output) != NRF_AXON_RESULT_SUCCESS) return 0;
    for (uint8_t number = 0; number <= model->extra_output_cnt; number++) {
        size_t at = (size_t)nrf_axon_nn_offset_to_output_ndx(model, number);
        for (size_t end = at + npuc_axon_output_size(model, number); at < end; at++)
            if (output[at] != expected[at]) return 0;
    }
    return 1;
}

#ifdef NPUC_AXON_LAYER_LIST
#define LAYERS JOIN(model_, NPUC_MODEL, _layer_list)
#define LAYER(n) (&LAYERS[n]->base)
#define ENTRIES_PER_VECTOR(model) (1u + (model)->extra_output_cnt)

static const int8_t *layer_input(size_t n, unsigned number)
{
    int32_t source = npuc_axon_layer_source(LAYERS[n], number);
    return source < 0 ? OWN(input_test_vectors)[0] : OWN(layer_expected_output_vectors)[source];
}
#else /* The migration of formats 1 and 2. */
#define LAYERS OWN(layer_models)
#define LAYER(n) LAYERS[n]
#define ENTRIES_PER_VECTOR(model) 1

static const int8_t *layer_input(size_t n, unsigned number)
{
    return OWN(layer_input_vectors)[n][number];
}
#endif

static int fail(const char *what, const char *name)
{
    puts(what);
    puts(name);
    return 1;
}

int main(void)
{
    const nrf_axon_nn_compiled_model_s *model = &JOIN(model, _, NPUC_MODEL);
    if (nrf_axon_platform_init() || nrf_axon_nn_model_validate(model) ||
        nrf_axon_nn_model_init_vars(model))
        return fail("FAIL: the model is not valid, or a buffer is too small:", model->model_name);
    for (size_t n = 0; n < COUNT(OWN(input_test_vectors)); n++)
        if (!gives(model, OWN(input_test_vectors)[n],
                   OWN(expected_output_vectors)[n * ENTRIES_PER_VECTOR(model)]))
            return fail("FAIL: a test vector gives another output in", model->model_name);
    for (size_t n = 0; n < COUNT(LAYERS); n++) {
        const nrf_axon_nn_compiled_model_s *layer = LAYERS[n] ? LAYER(n) : NULL;
        if (!layer) continue;
        if (layer->interlayer_buffer_needed > NRF_AXON_INTERLAYER_BUFFER_SIZE) {
            puts("skipped, as alone it needs a larger buffer than the model does:");
            puts(layer->model_name);
            continue;
        }
        for (unsigned number = 1; number < layer->input_cnt; number++)
            if (npuc_axon_set_input(layer, number, layer_input(n, number)))
                return fail("FAIL: a layer does not take its inputs:", layer->model_name);
        if (!gives(layer, layer_input(n, 0), OWN(layer_expected_output_vectors)[n]))
            return fail("FAIL: a layer gives another output:", layer->model_name);
    }
    nrf_axon_platform_close();
    puts("PASS");
    return 0;
}
