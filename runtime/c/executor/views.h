/* Views: strided windows on memory, and the ways to walk over them.
 *
 * A view is checked against its memory once, when it is decoded. Nothing here checks again, so a
 * kernel first makes sure that its operands' shapes fit each other. */
#ifndef NPUC_VIEWS_H
#define NPUC_VIEWS_H

#include "packing.h"
#include "rounding.h"

typedef struct {
    uint8_t *data; /* The first element, or the first slot of a ring. */
    uint8_t type, rank;
    int8_t ring_axis; /* -1 unless an axis wraps around. */
    uint32_t ring_slots, ring_start;
    uint32_t shape[NPUC_MAX_RANK];
    ptrdiff_t strides[NPUC_MAX_RANK];
} npuc_view;

typedef struct {
    int64_t low, high;
} npuc_range;

npuc_range npuc_type_range(unsigned type);
NPUC_INLINE int npuc_is_code(unsigned type) { return type >= NPUC_INT8 && type <= NPUC_INT16; }
NPUC_INLINE int npuc_is_real(unsigned type) { return type >= NPUC_FLOAT32 && type <= NPUC_FLOAT16; }

int64_t npuc_load(const uint8_t *at, unsigned type);
void npuc_store(uint8_t *at, unsigned type, int64_t value); /* It wraps around. */

NPUC_INLINE int32_t npuc_load_code(const uint8_t *at, unsigned type)
{
    return type == NPUC_INT8    ? (int8_t)at[0]
           : type == NPUC_UINT8 ? at[0]
                                : (int8_t)at[1] * 256 + at[0];
}

NPUC_INLINE void npuc_store_code(uint8_t *at, unsigned type, int32_t code)
{
    at[0] = (uint8_t)code;
    if (type == NPUC_INT16) at[1] = (uint8_t)(code >> 8);
}

/* The bytes from `data` to an index of one axis. */
NPUC_INLINE ptrdiff_t npuc_offset(const npuc_view *view, int axis, uint32_t index)
{
    if (axis == view->ring_axis && (index += view->ring_start) >= view->ring_slots)
        index -= view->ring_slots;
    return (ptrdiff_t)index * view->strides[axis];
}

NPUC_INLINE ptrdiff_t npuc_last_stride(const npuc_view *view)
{
    return view->rank ? view->strides[view->rank - 1] : 0;
}

void npuc_view_of(npuc_view *view, const npuc_layout *layout, const uint8_t *memory);
/* Makes it a view of the same shape on `data`, in row-major order and without gaps. */
void npuc_pack(npuc_view *view, uint8_t *data);
int npuc_is_packed(const npuc_view *view);
uint32_t npuc_count(const npuc_view *view);
int npuc_same_shape(const npuc_view *a, const npuc_view *b);
/* Keeps `count` indices of an axis, from `first` on. They must exist. */
void npuc_narrow(npuc_view *view, int axis, uint32_t first, uint32_t count);
/* Repeats it along its axes of size 1, if that can give it the shape of `like`. */
int npuc_broadcast(npuc_view *view, const npuc_view *like);
void npuc_swap_axes(npuc_view *view, int first, int second);
/* Each gives views of one shape as few and as long axes as it can. Merging keeps the order of
 * their elements. Arranging sorts the axes first, into the first view's order in memory. */
void npuc_merge_axes(npuc_view *const *views, unsigned count);
void npuc_arrange(npuc_view *const *views, unsigned count);

/* The element at a position in row-major order. It lowers `length` to the number of elements from
 * there on that lie npuc_last_stride apart. */
uint8_t *npuc_line(const npuc_view *view, uint32_t position, uint32_t *length);
uint8_t *npuc_element(const npuc_view *view, uint32_t position);

/* `for (npuc_begin(&walk, views, count); npuc_advance(&walk);)` visits the elements of views of
 * one shape together, in row-major order. */
#define NPUC_MOST_WALKED 4
typedef struct {
    uint8_t *at[NPUC_MOST_WALKED];
    ptrdiff_t strides[NPUC_MOST_WALKED];
    const npuc_view *views[NPUC_MOST_WALKED];
    unsigned count;
    uint32_t left; /* Of the present line, after the present element. */
    uint32_t next, end;
} npuc_walk;

void npuc_begin(npuc_walk *walk, npuc_view *const *views, unsigned count);
int npuc_next_line(npuc_walk *walk);

NPUC_INLINE int npuc_advance(npuc_walk *walk)
{
    if (!walk->left) return npuc_next_line(walk);
    walk->left--;
    for (unsigned n = 0; n < walk->count; n++) walk->at[n] += walk->strides[n];
    return 1;
}

/* Copies `count` elements, from one position in row-major order on to another. They must exist. */
void npuc_copy_run(const npuc_view *to, uint32_t target, const npuc_view *from, uint32_t source,
                   uint32_t count);
/* Copies the elements of one view to another of the same type and shape. It changes both views. */
void npuc_copy_view(npuc_view *to, npuc_view *from);
/* The same in two halves, for a copy that is made many times. */
void npuc_plan_copy(npuc_view *to, npuc_view *from);
void npuc_run_copy(const npuc_view *to, const npuc_view *from);

#endif
