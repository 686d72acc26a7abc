/* Running the models of `npuc build`, through the application-level calls of Nordic's Axon driver.
 *
 * The work is done on the CPU, by npuc's executor. Data is packed as channel, height, width; for a
 * model built with transpose_kernel, as channel, width, height. */
#ifndef NPUC_AXON_H
#define NPUC_AXON_H

#include <stdbool.h>

#include "npuc.h"

#ifdef __cplusplus
extern "C" {
#endif

#define NPUC_AXON_RUNTIME 3 /* The newest format of model header that this runtime takes. */

#define NRF_AXON_VERSION 0x010400 /* The version of Nordic's interface that it follows. */

#if !defined(NRF_AXON_INTERLAYER_BUFFER_SIZE) && defined(CONFIG_NRF_AXON_INTERLAYER_BUFFER_SIZE)
#define NRF_AXON_INTERLAYER_BUFFER_SIZE CONFIG_NRF_AXON_INTERLAYER_BUFFER_SIZE
#elif !defined(NRF_AXON_INTERLAYER_BUFFER_SIZE)
#define NRF_AXON_INTERLAYER_BUFFER_SIZE 125000
#endif
#if !defined(NRF_AXON_PSUM_BUFFER_SIZE) && defined(CONFIG_NRF_AXON_PSUM_BUFFER_SIZE)
#define NRF_AXON_PSUM_BUFFER_SIZE CONFIG_NRF_AXON_PSUM_BUFFER_SIZE
#elif !defined(NRF_AXON_PSUM_BUFFER_SIZE)
#define NRF_AXON_PSUM_BUFFER_SIZE 0
#endif

/* All models share these, so a lock lets one run at a time. */
extern uint32_t nrf_axon_interlayer_buffer[];
extern uint32_t nrf_axon_psum_buffer[];

typedef enum {
    NRF_AXON_RESULT_NOT_FINISHED = 1,
    NRF_AXON_RESULT_SUCCESS = 0,
    NRF_AXON_RESULT_FAILURE = -1,
    NRF_AXON_RESULT_BUFFER_TOO_SMALL = -18,
    NRF_AXON_RESULT_INVALID_MODEL = -202,
    NRF_AXON_RESULT_MUTEX_FAILED = -203, /* Another caller has the lock, and this cannot wait. */

    /* Applications name these too. This runtime never returns them. */
    NRF_AXON_RESULT_EVENT_PENDING = 3,
    NRF_AXON_RESULT_FAILURE_INVALID_LENGTH = -2,
    NRF_AXON_RESULT_FAILURE_HARDWARE_ERROR = -5,
    NRF_AXON_RESULT_FAILURE_UNSUPPORTED_HARDWARE = -6,
    NRF_AXON_RESULT_FAILURE_MISALIGNED_BUFFER = -7,
    NRF_AXON_RESULT_FAILURE_INVALID_ROUNDING = -12,
    NRF_AXON_RESULT_NULL_BUFFER = -13,
    NRF_AXON_RESULT_FAILURE_MISSING_NULL_COEF = -14,
    NRF_AXON_RESULT_INVALID_CMD_BUF = -17
} nrf_axon_result_e;

typedef struct {
    uint32_t height, width, channel_cnt;
    uint8_t byte_width;
} nrf_axon_nn_model_layer_dimensions_s;

/* `ptr` is NULL if the tensor does not lie in the buffer as planes of rows `stride` bytes apart.
 * A whole model's input is packed there, with no gap between its rows.
 * A real value is code = real * quant_mult / 2^quant_round + quant_zp. */
typedef struct {
    int8_t *ptr;
    nrf_axon_nn_model_layer_dimensions_s dimensions;
    uint32_t stride, quant_mult;
    uint8_t quant_round;
    int32_t quant_zp;
    bool is_external;
} nrf_axon_nn_compiled_model_input_s;

/* real = (code - dequant_zp) * dequant_mult / 2^dequant_round */
typedef struct {
    int8_t *ptr;
    nrf_axon_nn_model_layer_dimensions_s dimensions;
    uint32_t stride, dequant_mult;
    uint8_t dequant_round;
    int32_t dequant_zp;
} nrf_axon_compiled_model_output_s;

typedef struct {
    uint8_t memory; /* 0 for the interlayer buffer, 1 for the constants, 2 for the state. */
    npuc_layout layout;
    uint32_t height, width, channels; /* As in the source model. */
    bool transposed;
} npuc_axon_port;

typedef struct {
    uint32_t compiler_version, min_driver_version_required;
    const char *model_name;
    const char **labels;
    size_t label_cnt;
    bool is_layer_model;

    nrf_axon_nn_compiled_model_input_s inputs[2]; /* The first two, if a layer has more. */
    uint16_t input_cnt;
    int8_t external_input_ndx;

    int8_t *output_ptr, *packed_output_buf;
    nrf_axon_nn_model_layer_dimensions_s output_dimensions;
    uint32_t output_stride, output_dequant_mult;
    uint8_t output_dequant_round;
    int32_t output_dequant_zp;
    uint8_t extra_output_cnt;
    const nrf_axon_compiled_model_output_s *extra_outputs;

    uint32_t interlayer_buffer_needed, psum_buffer_needed;
    const uint8_t *cmd_buffer_ptr; /* npuc's commands, which are not Axon's. */
    uint32_t cmd_buffer_len;       /* In words of 4 bytes. */
    const uint8_t *model_const_ptr;
    uint32_t model_const_size;
    struct {
        uint8_t *buf_ptr;
        uint32_t buf_size;
        const void *vars; /* NULL, and `count` 0: the commands give the state its first values. */
        uint32_t count;
    } persistent_vars;

    const npuc_kernel *const *kernels; /* Those that its commands use. */
    struct {
        unsigned version;
        npuc_bytes names, load, run;
        const npuc_axon_port *ports; /* The inputs, then the outputs. */
    } program;
    void (*pad_inputs)(void); /* Moves packed rows to where the commands read them. May be NULL. */
} nrf_axon_nn_compiled_model_s;

/* The migration of format 1, whose headers set `.npuc` and list no kernels. They get them all. */
#define npuc kernels = npuc_all_kernels, .program

nrf_axon_result_e nrf_axon_platform_init(void);
void nrf_axon_platform_close(void);
/* Keeps other threads out of the interlayer buffer until the reservation is freed, or until
 * nrf_axon_nn_model_infer_sync has copied the output to the caller's own buffer. */
bool nrf_axon_platform_reserve_for_user(void);
void nrf_axon_platform_free_reservation_from_user(void);
/* An inference has ended by the time that its call returns, so there is never a wait. */
void nrf_axon_platform_generate_user_event(void);
void nrf_axon_platform_wait_for_user_event(void);
/* In platform/, for Zephyr and for hosted C. A freestanding program that needs them supplies them.
 * The ticks wrap around. */
void nrf_axon_platform_printf(const char *format, ...);
uint32_t nrf_axon_platform_get_ticks(void);
uint32_t nrf_axon_platform_get_clk_hz(void);

nrf_axon_result_e nrf_axon_nn_model_validate(const nrf_axon_nn_compiled_model_s *model);
/* Gives a streaming model its initial state. Call it before the first inference. */
int nrf_axon_nn_model_init_vars(const nrf_axon_nn_compiled_model_s *model);
/* With a NULL input or output, the caller uses the interlayer buffer itself. */
nrf_axon_result_e nrf_axon_nn_model_infer_sync(const nrf_axon_nn_compiled_model_s *model,
                                               const int8_t *input, int8_t *output);

typedef enum {
    NRF_AXON_NN_ASYNC_INFERENCE_STATUS_IDLE,
    NRF_AXON_NN_ASYNC_INFERENCE_STATUS_ACTIVE,
    NRF_AXON_NN_ASYNC_INFERENCE_STATUS_COMPLETE
} nrf_axon_nn_async_inference_status_e;

typedef struct nrf_axon_nn_model_async_inference_wrapper_s {
    const nrf_axon_nn_compiled_model_s *compiled_model;
    nrf_axon_nn_async_inference_status_e infer_status;
    const int8_t *input;
    int8_t *output;
    void (*callback)(nrf_axon_result_e result, void *context);
    void *context;
    struct nrf_axon_nn_model_async_inference_wrapper_s *next;
} nrf_axon_nn_model_async_inference_wrapper_s;

nrf_axon_result_e nrf_axon_nn_model_async_init(nrf_axon_nn_model_async_inference_wrapper_s *wrapper,
                                               const nrf_axon_nn_compiled_model_s *model);
/* It computes, and calls back with the lock held, before it returns. From within a callback it
 * only joins the queue. */
nrf_axon_result_e nrf_axon_nn_model_infer_async(
    nrf_axon_nn_model_async_inference_wrapper_s *wrapper, const int8_t *input, int8_t *output,
    void (*callback)(nrf_axon_result_e result, void *context), void *context);
nrf_axon_nn_async_inference_status_e nrf_axon_nn_get_model_async_infer_status(
    const nrf_axon_nn_model_async_inference_wrapper_s *wrapper);

/* The index of the first output's greatest element. With NULL it looks in the interlayer buffer. */
int16_t nrf_axon_nn_get_classification(const nrf_axon_nn_compiled_model_s *model,
                                       const int8_t *packed_output, const char **label,
                                       int32_t *score);
const nrf_axon_nn_compiled_model_input_s *
nrf_axon_nn_model_1st_external_input(const nrf_axon_nn_compiled_model_s *model);
int8_t nrf_axon_nn_model_1st_external_input_ndx(const nrf_axon_nn_compiled_model_s *model);
nrf_axon_result_e nrf_axon_nn_populate_input_vector(const nrf_axon_nn_compiled_model_s *model,
                                                    const int8_t *input);
/* Each output starts on a 4-byte boundary of the packed buffer. */
void nrf_axon_nn_copy_output_to_packed_buffer(const nrf_axon_nn_compiled_model_s *model,
                                              void *packed);
int nrf_axon_nn_offset_to_output_ndx(const nrf_axon_nn_compiled_model_s *model, uint8_t number);

/* npuc's own, for a model with several inputs. The caller keeps the lock until its inference. */
nrf_axon_result_e npuc_axon_set_input(const nrf_axon_nn_compiled_model_s *model, unsigned number,
                                      const void *input);
/* The packed bytes of an output. */
size_t npuc_axon_output_size(const nrf_axon_nn_compiled_model_s *model, unsigned number);
/* The first byte at which an output, still in its memory, differs from its packed form `expected`.
 * If none does, the output's size. */
size_t npuc_axon_first_difference(const nrf_axon_nn_compiled_model_s *model, unsigned number,
                                  const void *expected);
/* For a header's `pad_inputs`: spreads packed rows of `length` bytes in the interlayer buffer. */
void npuc_axon_pad_rows(size_t address, size_t rows, size_t length, size_t stride);

/* The platform's lock. To use an RTOS's own, compile npuc_axon.c with NPUC_AXON_OWN_LOCK defined,
 * and supply these three. No thread takes the lock twice. */
uintptr_t npuc_axon_thread(void); /* Tells callers apart, or is 0 where that cannot be done. */
bool npuc_axon_lock(void);        /* False if it is taken, and the caller cannot wait. */
void npuc_axon_unlock(void);

#ifdef __cplusplus
}
#endif
#endif
