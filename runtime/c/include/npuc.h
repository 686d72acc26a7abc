/* The executor of npuc's command stream. C99, with no heap and no library. Little-endian only. */
#ifndef NPUC_H
#define NPUC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NPUC_FORMAT_VERSION 2
#define NPUC_MAX_RANK 8
#ifndef NPUC_LOCAL_BYTES
#define NPUC_LOCAL_BYTES 1024 /* Of stack, to hold the input of a convolution in place. */
#endif

typedef enum {
    NPUC_OK = 0,
    NPUC_MALFORMED,        /* A command does not decode, or its operands do not fit its kernel. */
    NPUC_OUT_OF_BOUNDS,    /* An access lies outside a memory, or writes to a constant one. */
    NPUC_UNSUPPORTED,      /* The kernel is not one of this executor's. */
    NPUC_BAD_INDEX,        /* An index in the data lies outside the tensor that it picks from. */
    NPUC_OVERFLOW,         /* A sum overflows 32 bits, where TFLite's result is undefined. */
    NPUC_UNSUPPORTED_VIEW, /* A view has a blocked axis or a negative stride. */
    NPUC_NO_MEMORY         /* The heap is full. Only the C SDK uses it. */
} npuc_status;

typedef enum {
    NPUC_BOOL,
    NPUC_INT8,
    NPUC_UINT8,
    NPUC_INT16,
    NPUC_INT32,
    NPUC_INT64,
    NPUC_FLOAT32,
    NPUC_FLOAT64,
    NPUC_FLOAT16,
    NPUC_UINT16,
    NPUC_UINT32,
    NPUC_UINT64,
    NPUC_TYPE_COUNT
} npuc_type;

typedef struct {
    const uint8_t *data;
    size_t size;
} npuc_bytes;

typedef struct {
    const char *name;
    const uint8_t *data;
    uint8_t *writable; /* The same bytes, or NULL if they are constant. */
    size_t size;
} npuc_memory;

typedef struct {
    npuc_bytes names; /* The content of an ENF's NAME section. */
    const npuc_memory *memories;
    size_t memory_count;
    uint8_t *local; /* To use in place of NPUC_LOCAL_BYTES of stack, or NULL. */
    size_t local_size;
} npuc_machine;

/* What runs one kind of instruction. A model's header lists those that it needs, as
 * npuc_kernel_conv and the like, so that a linker can drop the others. A list ends with NULL. */
typedef struct npuc_kernel npuc_kernel;
extern const npuc_kernel *const npuc_all_kernels[];

/* `code` is the content of an ENF's LOAD or CODE section. After a failure, `kernel` holds the name
 * of the instruction's kernel, if it is not NULL. That text has no terminator. */
npuc_status npuc_execute(const npuc_machine *machine, npuc_bytes code, npuc_bytes *kernel);

/* Decodes each instruction and checks its kernel and bounds, and touches no memory. */
npuc_status npuc_check(const npuc_machine *machine, npuc_bytes code, npuc_bytes *kernel);

/* A strided window on a memory, as an input or an output of a model is. */
typedef struct {
    size_t address;
    uint8_t type, rank;
    uint32_t shape[NPUC_MAX_RANK], strides[NPUC_MAX_RANK];
} npuc_layout;

size_t npuc_type_size(unsigned type);
size_t npuc_element_count(const npuc_layout *layout);
/* Whether it is well formed, and lies within a memory of `size` bytes. */
int npuc_layout_fits(const npuc_layout *layout, size_t size);
/* The address of an element, counting them in row-major order. */
size_t npuc_element_address(const npuc_layout *layout, size_t number);

#ifdef __cplusplus
}
#endif
#endif
