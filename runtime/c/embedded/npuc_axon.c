#include "npuc_axon.h"

#include "../executor/instruction.h"
#include "lock.h"

typedef nrf_axon_nn_compiled_model_s model_s;
typedef nrf_axon_nn_model_async_inference_wrapper_s wrapper_s;

enum { INTERLAYER, CONSTANTS, STATE, MEMORIES };
#define WORDS(bytes) ((bytes) > 0 ? ((bytes) + 3) / 4 : 1)

uint32_t nrf_axon_interlayer_buffer[WORDS(NRF_AXON_INTERLAYER_BUFFER_SIZE)];
uint32_t nrf_axon_psum_buffer[WORDS(NRF_AXON_PSUM_BUFFER_SIZE)];

static volatile uintptr_t owner;
static volatile enum { FOR_THE_CALL, UNTIL_INFERENCE, RESERVED } hold;
static const model_s *awaited; /* Whose inference ends a hold UNTIL_INFERENCE. */
static wrapper_s *queue;
static volatile bool serving;

/* A caller that cannot be told from others could not get back into a lock that it kept. So it
 * unlocks after each call, and `hold` and `serving` keep out whoever is known to be another. */
static bool is_anonymous(void) { return !npuc_axon_thread(); }

static bool is_held(void) { return hold != FOR_THE_CALL || serving; }

/* As in Nordic's driver, the owner may enter any number of times, and nothing counts them.
 * `model` is the one whose data will go into the buffer. */
static bool enter(const model_s *model)
{
    uintptr_t thread = npuc_axon_thread();
    if (thread && LOAD(owner) == thread) return true;
    if (!npuc_axon_lock()) return false;
    if (thread ? is_held() : model && hold == UNTIL_INFERENCE && model != awaited) {
        npuc_axon_unlock();
        return false;
    }
    STORE(owner, thread);
    return true;
}

static void leave(void)
{
    if (is_held() && !is_anonymous()) return;
    STORE(owner, 0);
    npuc_axon_unlock();
}

static npuc_memory memory_of(const model_s *model, unsigned number)
{
    npuc_memory memory = {"nvm", NULL, NULL, 0};
    if (number == CONSTANTS) {
        memory.data = model->model_const_ptr;
        memory.size = model->model_const_size;
        return memory;
    }
    memory.name = number == STATE ? "persistent" : "interlayer";
    memory.data = memory.writable =
        number == STATE ? model->persistent_vars.buf_ptr : (uint8_t *)nrf_axon_interlayer_buffer;
    memory.size =
        number == STATE ? model->persistent_vars.buf_size : model->interlayer_buffer_needed;
    return memory;
}

static unsigned port_count(const model_s *model)
{
    return model->input_cnt + 1u + model->extra_output_cnt;
}

/* The checks that are cheap enough for every call. */
static nrf_axon_result_e admit(const model_s *model)
{
    const uint32_t interlayer = NRF_AXON_INTERLAYER_BUFFER_SIZE, psum = NRF_AXON_PSUM_BUFFER_SIZE;
    if (!model || model->program.version < 1 || model->program.version > NPUC_AXON_RUNTIME ||
        !model->program.ports || !model->kernels)
        return NRF_AXON_RESULT_INVALID_MODEL;
    if (model->interlayer_buffer_needed > interlayer || model->psum_buffer_needed > psum)
        return NRF_AXON_RESULT_BUFFER_TOO_SMALL;
    for (unsigned n = 0; n < port_count(model); n++) {
        const npuc_axon_port *port = &model->program.ports[n];
        npuc_memory memory = memory_of(model, port->memory);
        if (!npuc_layout_fits(&port->layout, memory.size) ||
            (n < model->input_cnt && !memory.writable) ||
            (uint64_t)port->height * port->width * port->channels !=
                npuc_element_count(&port->layout))
            return NRF_AXON_RESULT_INVALID_MODEL;
    }
    return NRF_AXON_RESULT_SUCCESS;
}

static nrf_axon_result_e perform(const model_s *model, npuc_bytes code, bool only_checking)
{
    npuc_memory memories[MEMORIES];
    npuc_machine machine;
    npuc_status status;
    for (unsigned n = 0; n < MEMORIES; n++) memories[n] = memory_of(model, n);
    machine.names = model->program.names;
    machine.memories = memories;
    machine.memory_count = MEMORIES;
    machine.local = model->psum_buffer_needed ? (uint8_t *)nrf_axon_psum_buffer : NULL;
    machine.local_size = model->psum_buffer_needed;
    status = npuc_interpret(&machine, model->kernels, code, only_checking, NULL);
    if (status == NPUC_BAD_INDEX || status == NPUC_OVERFLOW) return NRF_AXON_RESULT_FAILURE;
    return status == NPUC_OK ? NRF_AXON_RESULT_SUCCESS : NRF_AXON_RESULT_INVALID_MODEL;
}

/* The address of the element at some place in the packed order. */
static size_t address_of(const npuc_axon_port *port, size_t place)
{
    size_t area = (size_t)port->height * port->width, pixel = place % area;
    if (port->transposed) pixel = pixel % port->height * port->width + pixel / port->height;
    return npuc_element_address(&port->layout, pixel * port->channels + place / area);
}

/* Copies between a port and its packed form. An image's lines need one address each. */
static void exchange(const model_s *model, const npuc_axon_port *port, uint8_t *packed, bool inward)
{
    const npuc_layout *layout = &port->layout;
    uint8_t *memory = (uint8_t *)memory_of(model, port->memory).data;
    size_t size = npuc_type_size(layout->type), count = npuc_element_count(layout);
    bool is_image = layout->rank == 4 && layout->shape[1] == port->height &&
                    layout->shape[2] == port->width && layout->shape[3] == port->channels;
    size_t length = is_image ? layout->shape[2 - port->transposed] : 1;
    size_t stride = is_image ? layout->strides[2 - port->transposed] : 0;
    for (size_t place = 0; place < count; place += length) {
        uint8_t *line = memory + address_of(port, place);
        for (size_t n = 0; n < length; n++) {
            for (uint8_t *at = line + n * stride, *end = at + size; at != end; at++, packed++) {
                if (inward)
                    *at = *packed;
                else
                    *packed = *at;
            }
        }
    }
}

void npuc_axon_pad_rows(size_t address, size_t rows, size_t length, size_t stride)
{
    uint8_t *first = (uint8_t *)nrf_axon_interlayer_buffer + address;
    while (rows-- > 1) /* From the end, so that no byte is overwritten before it has moved. */
        for (size_t n = length; n--;) first[rows * stride + n] = first[rows * length + n];
}

nrf_axon_result_e nrf_axon_platform_init(void) { return NRF_AXON_RESULT_SUCCESS; }

void nrf_axon_platform_close(void) {}

bool nrf_axon_platform_reserve_for_user(void)
{
    bool granted;
    if (!enter(NULL)) return false;
    granted = hold != RESERVED || !is_anonymous();
    hold = RESERVED;
    leave();
    return granted;
}

void nrf_axon_platform_free_reservation_from_user(void)
{
    if (LOAD(owner) != npuc_axon_thread()) return;
    hold = FOR_THE_CALL;
    if (!is_anonymous()) leave();
}

void nrf_axon_platform_generate_user_event(void) {}

void nrf_axon_platform_wait_for_user_event(void) {}

nrf_axon_result_e nrf_axon_nn_model_validate(const model_s *model)
{
    nrf_axon_result_e result = admit(model);
    if (!result) result = perform(model, model->program.load, true);
    return result ? result : perform(model, model->program.run, true);
}

int nrf_axon_nn_model_init_vars(const model_s *model)
{
    nrf_axon_result_e result = admit(model);
    if (result) return result;
    if (!enter(NULL)) return NRF_AXON_RESULT_MUTEX_FAILED;
    result = perform(model, model->program.load, false);
    leave();
    return result;
}

static nrf_axon_result_e copy_input(const model_s *model, unsigned number, const void *input)
{
    nrf_axon_result_e result = admit(model);
    if (!result && input && number >= model->input_cnt) result = NRF_AXON_RESULT_FAILURE;
    if (!result && input) exchange(model, &model->program.ports[number], (uint8_t *)input, true);
    return result;
}

nrf_axon_result_e npuc_axon_set_input(const model_s *model, unsigned number, const void *input)
{
    nrf_axon_result_e result;
    if (!input) return admit(model);
    if (!enter(model)) return NRF_AXON_RESULT_MUTEX_FAILED;
    result = copy_input(model, number, input);
    awaited = model;
    if (hold != RESERVED) hold = result ? FOR_THE_CALL : UNTIL_INFERENCE;
    leave();
    return result;
}

nrf_axon_result_e nrf_axon_nn_populate_input_vector(const model_s *model, const int8_t *input)
{
    nrf_axon_result_e result;
    if (!enter(model)) return NRF_AXON_RESULT_MUTEX_FAILED;
    result = copy_input(model, 0, input);
    leave();
    return result;
}

size_t npuc_axon_output_size(const model_s *model, unsigned number)
{
    const npuc_layout *layout;
    if (admit(model) || number > model->extra_output_cnt) return 0;
    layout = &model->program.ports[model->input_cnt + number].layout;
    return npuc_element_count(layout) * npuc_type_size(layout->type);
}

size_t npuc_axon_first_difference(const model_s *model, unsigned number, const void *expected)
{
    size_t size = npuc_axon_output_size(model, number), at = 0;
    for (; at < size; at++) {
        const npuc_axon_port *port = &model->program.ports[model->input_cnt + number];
        const uint8_t *memory = memory_of(model, port->memory).data;
        size_t item = npuc_type_size(port->layout.type);
        if (memory[address_of(port, at / item) + at % item] != ((const uint8_t *)expected)[at]) break;
    }
    return at;
}

int nrf_axon_nn_offset_to_output_ndx(const model_s *model, uint8_t number)
{
    size_t offset = 0;
    if (admit(model) || number > model->extra_output_cnt) return -1;
    for (unsigned n = 0; n < number; n++) offset += (npuc_axon_output_size(model, n) + 3) / 4 * 4;
    return (int)offset;
}

void nrf_axon_nn_copy_output_to_packed_buffer(const model_s *model, void *packed)
{
    if (!packed || admit(model)) return;
    for (unsigned number = 0; number <= model->extra_output_cnt; number++) {
        uint8_t *to = (uint8_t *)packed + nrf_axon_nn_offset_to_output_ndx(model, (uint8_t)number);
        exchange(model, &model->program.ports[model->input_cnt + number], to, false);
    }
}

static nrf_axon_result_e infer(const model_s *model, const int8_t *input, int8_t *output)
{
    nrf_axon_result_e result = copy_input(model, 0, input);
    if (!result && model->pad_inputs) model->pad_inputs();
    if (!result) result = perform(model, model->program.run, false);
    if (!result) nrf_axon_nn_copy_output_to_packed_buffer(model, output);
    if (hold == UNTIL_INFERENCE) hold = FOR_THE_CALL;
    return result;
}

nrf_axon_result_e nrf_axon_nn_model_infer_sync(const model_s *model, const int8_t *input,
                                               int8_t *output)
{
    nrf_axon_result_e result = NRF_AXON_RESULT_MUTEX_FAILED;
    if (!enter(model)) return result;
    if (!serving || !is_anonymous()) { /* Else it may be a task that has interrupted a callback. */
        result = infer(model, input, output);
        /* Applications for Nordic's driver count on this to end their reservation. It stays only
         * for one that has yet to read its output from the buffer. */
        if (output || result) hold = FOR_THE_CALL;
    }
    leave();
    return result;
}

nrf_axon_result_e nrf_axon_nn_model_async_init(wrapper_s *wrapper, const model_s *model)
{
    if (!wrapper) return NRF_AXON_RESULT_FAILURE;
    wrapper->compiled_model = model;
    wrapper->infer_status = NRF_AXON_NN_ASYNC_INFERENCE_STATUS_IDLE;
    return nrf_axon_nn_model_validate(model);
}

nrf_axon_result_e nrf_axon_nn_model_infer_async(wrapper_s *wrapper, const int8_t *input,
                                                int8_t *output,
                                                void (*callback)(nrf_axon_result_e, void *),
                                                void *context)
{
    wrapper_s **end = &queue;
    nrf_axon_result_e result = wrapper ? admit(wrapper->compiled_model) : NRF_AXON_RESULT_FAILURE;
    if (result) return result;
    if (!enter(wrapper->compiled_model)) return NRF_AXON_RESULT_MUTEX_FAILED;
    if (wrapper->infer_status == NRF_AXON_NN_ASYNC_INFERENCE_STATUS_ACTIVE) {
        leave();
        return NRF_AXON_RESULT_NOT_FINISHED;
    }
    STORE(wrapper->infer_status, NRF_AXON_NN_ASYNC_INFERENCE_STATUS_ACTIVE);
    wrapper->input = input;
    wrapper->output = output;
    wrapper->callback = callback;
    wrapper->context = context;
    wrapper->next = NULL;
    while (*end) end = &(*end)->next;
    *end = wrapper;
    if (serving) {
        leave();
        return NRF_AXON_RESULT_SUCCESS;
    }
    for (serving = true; queue;) {
        wrapper_s *job = queue;
        queue = job->next;
        result = infer(job->compiled_model, job->input, job->output);
        STORE(job->infer_status, NRF_AXON_NN_ASYNC_INFERENCE_STATUS_COMPLETE);
        leave();
        if (job->callback) job->callback(result, job->context);
        if (!enter(NULL)) { /* Another anonymous task is in a call. The queue waits for the next. */
            serving = false;
            return NRF_AXON_RESULT_SUCCESS;
        }
    }
    serving = false;
    leave();
    return NRF_AXON_RESULT_SUCCESS;
}

nrf_axon_nn_async_inference_status_e
nrf_axon_nn_get_model_async_infer_status(const wrapper_s *wrapper)
{
    return LOAD(wrapper->infer_status);
}

int16_t nrf_axon_nn_get_classification(const model_s *model, const int8_t *packed_output,
                                       const char **label, int32_t *score)
{
    const npuc_axon_port *port;
    size_t count, winner = 0;
    int64_t best = INT64_MIN;
    if (admit(model)) return NRF_AXON_RESULT_INVALID_MODEL;
    port = &model->program.ports[model->input_cnt];
    count = npuc_element_count(&port->layout);
    if (npuc_is_real(port->layout.type) || count > INT16_MAX + 1u) return NRF_AXON_RESULT_FAILURE;
    for (size_t n = 0; n < count; n++) {
        const uint8_t *at =
            packed_output ? (const uint8_t *)packed_output + n * npuc_type_size(port->layout.type)
                          : memory_of(model, port->memory).data + address_of(port, n);
        int64_t value = npuc_load(at, port->layout.type);
        if (value > best) best = value, winner = n;
    }
    if (label) *label = winner < model->label_cnt ? model->labels[winner] : NULL;
    if (score) *score = (int32_t)best;
    return (int16_t)winner;
}

const nrf_axon_nn_compiled_model_input_s *nrf_axon_nn_model_1st_external_input(const model_s *model)
{
    return model && model->input_cnt ? &model->inputs[0] : NULL;
}

int8_t nrf_axon_nn_model_1st_external_input_ndx(const model_s *model)
{
    return model && model->input_cnt ? 0 : -1;
}
