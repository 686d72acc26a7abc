/* Copying between any two views. A change of layout is a transposition, which a host does in
 * blocks. */
#include "views.h"

#if defined(__SSE2__) && __STDC_HOSTED__
#include <emmintrin.h>
#define BLOCKS
typedef __m128i bytes16;
#define zip_low _mm_unpacklo_epi8
#define zip_high _mm_unpackhi_epi8
#elif defined(__aarch64__) && defined(__ARM_NEON) && __STDC_HOSTED__
#include <arm_neon.h>
#define BLOCKS
typedef uint8x16_t bytes16;
#define zip_low vzip1q_u8
#define zip_high vzip2q_u8
#endif

#if defined(BLOCKS) && defined(__GNUC__) && defined(__OPTIMIZE__)
#include <string.h>

typedef uint64_t halves __attribute__((vector_size(16)));
typedef uint32_t quarters __attribute__((vector_size(16)));

NPUC_INLINE bytes16 load_row(const uint8_t *from, size_t size)
{
    uint64_t bytes = 0;
    memcpy(&bytes, from, size);
    return (bytes16)(halves){bytes, 0};
}

/* Stores the columns that a vector holds one after another. */
NPUC_INLINE void store_columns(uint8_t *to, ptrdiff_t pitch, bytes16 columns, size_t size)
{
    uint64_t wide[2] = {((halves)columns)[0], ((halves)columns)[1]};
    uint32_t narrow[4] = {((quarters)columns)[0], ((quarters)columns)[1], ((quarters)columns)[2],
                          ((quarters)columns)[3]};
    memcpy(to, size == 8 ? (void *)wide : narrow, size);
    memcpy(to + pitch, size == 8 ? (void *)(wide + 1) : narrow + 1, size);
    if (size == 8) return;
    memcpy(to + 2 * pitch, narrow + 2, size);
    memcpy(to + 3 * pitch, narrow + 3, size);
}

/* A block of 4 or 8 rows of `from` by 4 or 8 columns. Each round of zips halves the rows. */
NPUC_INLINE void transpose_block(uint8_t *to, ptrdiff_t to_pitch, const uint8_t *from,
                                 ptrdiff_t from_pitch, size_t rows, size_t columns)
{
#define ZIPPED(row) \
    zip_low(load_row(from + (row)*from_pitch, columns), \
            load_row(from + ((row) + (ptrdiff_t)rows / 2) * from_pitch, columns))
    bytes16 a = ZIPPED(0), b = ZIPPED(1);
    if (rows == 4) {
        store_columns(to, to_pitch, zip_low(a, b), 4);
        if (columns == 8) store_columns(to + 4 * to_pitch, to_pitch, zip_high(a, b), 4);
    } else {
        bytes16 c = ZIPPED(2), d = ZIPPED(3), even = zip_low(a, c), odd = zip_low(b, d);
        store_columns(to, to_pitch, zip_low(even, odd), 8);
        store_columns(to + 2 * to_pitch, to_pitch, zip_high(even, odd), 8);
        if (columns == 4) return;
        even = zip_high(a, c), odd = zip_high(b, d);
        store_columns(to + 4 * to_pitch, to_pitch, zip_low(even, odd), 8);
        store_columns(to + 6 * to_pitch, to_pitch, zip_high(even, odd), 8);
    }
#undef ZIPPED
}

/* The last block of each axis steps back to overlap the one before. */
NPUC_INLINE void transpose_in_blocks(uint8_t *to, ptrdiff_t to_pitch, const uint8_t *from,
                                     ptrdiff_t from_pitch, ptrdiff_t rows, ptrdiff_t columns,
                                     ptrdiff_t block_rows, ptrdiff_t block_columns)
{
    for (ptrdiff_t row = 0; row < rows; row += block_rows) {
        if (row > rows - block_rows) row = rows - block_rows;
        for (ptrdiff_t column = 0; column < columns; column += block_columns) {
            if (column > columns - block_columns) column = columns - block_columns;
            transpose_block(to + column * to_pitch + row, to_pitch,
                            from + row * from_pitch + column, from_pitch, (size_t)block_rows,
                            (size_t)block_columns);
        }
    }
}

/* Copies the last two axes if it has a quick way to. */
static int copy_plane_quickly(uint8_t *to, const ptrdiff_t *to_strides, const uint8_t *from,
                              const ptrdiff_t *from_strides, const uint32_t *shape, size_t item)
{
    ptrdiff_t rows = shape[1], columns = shape[0];
    if (to_strides[1] != (ptrdiff_t)item) return 0;
    if (from_strides[1] == (ptrdiff_t)item) {
        for (ptrdiff_t n = 0; n < columns; n++)
            memmove(to + n * to_strides[0], from + n * from_strides[0], item * shape[1]);
        return 1;
    }
    if (item != 1 || from_strides[0] != 1 || rows < 4 || columns < 4) return 0;
#define IN_BLOCKS(...) \
    transpose_in_blocks(to, to_strides[0], from, from_strides[1], rows, columns, __VA_ARGS__)
    if (rows < 8 && columns < 8)
        IN_BLOCKS(4, 4);
    else if (rows < 8)
        IN_BLOCKS(4, 8);
    else if (columns < 8)
        IN_BLOCKS(8, 4);
    else
        IN_BLOCKS(8, 8);
    return 1;
}
#else
#define copy_plane_quickly(...) 0
#endif

NPUC_INLINE void copy_line(uint8_t *to, ptrdiff_t to_stride, const uint8_t *from,
                           ptrdiff_t from_stride, ptrdiff_t length)
{
    for (ptrdiff_t n = 0; n < length; n++) to[n * to_stride] = from[n * from_stride];
}

static void copy_plane(uint8_t *to, const ptrdiff_t *to_strides, const uint8_t *from,
                       const ptrdiff_t *from_strides, const uint32_t *shape, size_t item)
{
    int inner = shape[1] >= 4 || shape[1] >= shape[0], outer = !inner;
    if (copy_plane_quickly(to, to_strides, from, from_strides, shape, item)) return;
    for (ptrdiff_t line = 0; line < (ptrdiff_t)shape[outer]; line++)
        for (size_t byte = 0; byte < item; byte++)
            copy_line(to + line * to_strides[outer] + byte, to_strides[inner],
                      from + line * from_strides[outer] + byte, from_strides[inner],
                      (ptrdiff_t)shape[inner]);
}

void npuc_copy_run(const npuc_view *to, uint32_t target, const npuc_view *from, uint32_t source,
                   uint32_t count)
{
    ptrdiff_t to_strides[2] = {0, 0}, from_strides[2] = {0, 0};
    uint32_t shape[2] = {1, 0};
    to_strides[1] = npuc_last_stride(to);
    from_strides[1] = npuc_last_stride(from);
    for (uint32_t done = 0; done < count; done += shape[1]) {
        uint8_t *line;
        const uint8_t *original;
        shape[1] = count - done;
        line = npuc_line(to, target + done, &shape[1]);
        original = npuc_line(from, source + done, &shape[1]);
        copy_plane(line, to_strides, original, from_strides, shape, npuc_type_size(to->type));
    }
}

void npuc_plan_copy(npuc_view *to, npuc_view *from)
{
    npuc_view *both[2];
    both[0] = to, both[1] = from;
    npuc_arrange(both, 2);
    for (; to->rank < 2; from->rank = ++to->rank) {
        for (int n = 0; n < 2; n++) {
            both[n]->shape[to->rank] = 1;
            both[n]->strides[to->rank] = 0;
            npuc_swap_axes(both[n], 0, to->rank);
        }
    }
    /* The axis along which `from` is contiguous belongs in the plane that is copied at once. */
    for (int axis = 0; axis < to->rank - 2; axis++)
        if (from->strides[axis] == (ptrdiff_t)npuc_type_size(from->type))
            for (int n = 0; n < 2; n++) npuc_swap_axes(both[n], axis, to->rank - 2);
}

/* The parts before and after the end of a ring. */
static void copy_in_two(const npuc_view *to, const npuc_view *from, const npuc_view *ring)
{
    int axis = ring->ring_axis;
    uint32_t ends[3];
    ends[0] = 0, ends[1] = ring->ring_slots - ring->ring_start, ends[2] = ring->shape[axis];
    for (int part = 0; part < 2; part++) {
        npuc_view some = *to, source = *from;
        npuc_narrow(&some, axis, ends[part], ends[part + 1] - ends[part]);
        npuc_narrow(&source, axis, ends[part], ends[part + 1] - ends[part]);
        npuc_run_copy(&some, &source);
    }
}

void npuc_run_copy(const npuc_view *to, const npuc_view *from)
{
    int plane = to->rank - 2, axis = 0;
    size_t item = npuc_type_size(to->type);
    uint32_t index[NPUC_MAX_RANK] = {0};
    if (!npuc_count(to)) return;
    if (to->ring_axis >= plane || from->ring_axis >= plane) {
        copy_in_two(to, from, to->ring_axis >= plane ? to : from);
        return;
    }
    while (axis >= 0) {
        ptrdiff_t target = 0, source = 0;
        for (axis = 0; axis < plane; axis++) {
            target += npuc_offset(to, axis, index[axis]);
            source += npuc_offset(from, axis, index[axis]);
        }
        copy_plane(to->data + target, to->strides + plane, from->data + source,
                   from->strides + plane, to->shape + plane, item);
        while (--axis >= 0 && ++index[axis] == to->shape[axis]) index[axis] = 0;
    }
}

void npuc_copy_view(npuc_view *to, npuc_view *from)
{
    npuc_plan_copy(to, from);
    npuc_run_copy(to, from);
}
