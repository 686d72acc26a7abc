/* What an instruction set provides: the innermost loops. host_microkernels.h writes them once. */
#ifndef NPUC_HOST_ISA_H
#define NPUC_HOST_ISA_H

#include "../executor/reals.h"
#include "../executor/rescaling.h"

/* Without optimisation the vector kernels would be slow, and GCC 12 crashes on them. */
#if !defined(__GNUC__) || !defined(__OPTIMIZE__)
#elif defined(__x86_64__)
#define NPUC_X86
#if defined(__clang__) ? __clang_major__ >= 13 : __GNUC__ >= 11
#define NPUC_AVX_VNNI
#endif
#elif defined(__aarch64__) && defined(__ARM_NEON)
#define NPUC_NEON
#if defined(__ARM_FEATURE_DOTPROD) || \
    (defined(__linux__) && (!defined(__clang__) || __clang_major__ >= 16))
#define NPUC_NEON_DOT
#endif
#endif

#define NPUC_MOST_LANES 16 /* Of 32 bits, in a vector. */
#define NPUC_TILE_ROWS 8   /* A multiple of the pixels that any microkernel takes at once. */
#define NPUC_BLOCK 64      /* The pixels of a call. */

/* What one step adds to a vector of sums, which has a lane for each output channel. */
typedef enum {
    NPUC_QUADS,   /* Four bytes of the input times four weights of each lane. */
    NPUC_PAIRS,   /* Two 16-bit inputs times two weights of each lane. */
    NPUC_BY_LANE, /* Each lane's own input times its weight. */
    NPUC_SUM,     /* Each lane's own input. */
    NPUC_GREATEST /* The same, but it keeps the greatest. */
} npuc_step;

typedef struct {
    npuc_step step;
    int wide; /* Whether inputs that are read by lane are int16, or else uint8. */
    const uint8_t *const *pixels; /* The last is repeated, up to a multiple of NPUC_TILE_ROWS. */
    uint32_t count;
    ptrdiff_t start;        /* From a pixel to the first channel that is read. */
    const int32_t *offsets; /* From there to each step's input. */
    uint32_t steps;
    const int32_t *weights; /* A vector for each step. */
    ptrdiff_t next_column;  /* From those to the weights of a second vector of channels, or 0. */
    int32_t *sums;          /* NPUC_BLOCK vectors for each column. */
} npuc_tile;

/* Channels that could take different ones all take the last of those. */
typedef enum {
    NPUC_UNSCALED,
    NPUC_BY_SMALL_MULTIPLIER, /* All are below 1/4, as is usual. That saves a few operations. */
    NPUC_BY_MULTIPLIER,
    NPUC_BY_FLOAT,
    NPUC_BY_DOUBLE,
    NPUC_BY_SCALAR_CODE
} npuc_scaling;

/* A column's parameters are a vector of each. A real scale lies from FRACTION on. */
enum { NPUC_BIAS, NPUC_FRACTION, NPUC_LEFT_SHIFT, NPUC_RIGHT_SHIFT, NPUC_COLUMN_PARAMETERS };

typedef struct {
    npuc_scaling scaling;
    unsigned type;
    int32_t zero, low, high;
    int32_t *sums;
    const int32_t *parameters;
    uint8_t *const *pixels;
    uint32_t count, channels; /* It writes that many lanes of each vector. */
    ptrdiff_t start;
} npuc_column;

/* An element-wise kernel on packed operands. */
typedef struct {
    uint8_t types[3]; /* Of the output, and then of the inputs. */
    int on_reals;
    npuc_rescaling rescaling;
    enum { NPUC_REAL_ADD, NPUC_REAL_SUB, NPUC_REAL_MUL, NPUC_REAL_DIV, NPUC_CONVERT } function;
    npuc_codings codings;
} npuc_elementwise;

typedef struct {
    const char *name;
    int (*is_present)(void);
    uint32_t lanes;
    unsigned quad_type; /* The type of the bytes that NPUC_QUADS takes, or 0 if it is lacking. */
    void (*accumulate)(const npuc_tile *tile);
    /* Adds the earlier sums, if there are any. It stores the totals in a column of int32. */
    void (*carry)(const npuc_column *column, const uint8_t *earlier, size_t pixel_sums);
    void (*finish)(const npuc_column *column);
    /* Gives codes another type. Between the two types of byte, that adds or takes 128. */
    void (*recode)(uint8_t *to, unsigned to_type, const uint8_t *from, unsigned type, size_t count);
    void (*combine)(const npuc_elementwise *e, uint8_t *const *operands, size_t count);
} npuc_isa;

extern const npuc_isa npuc_avx512, npuc_avx_vnni, npuc_avx2, npuc_neon_dot, npuc_neon;

#endif
