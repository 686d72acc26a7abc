#include "views.h"

void npuc_view_of(npuc_view *view, const npuc_layout *layout, const uint8_t *memory)
{
    int empty = !npuc_element_count(layout); /* Its strides were not checked. */
    view->data = (uint8_t *)(empty ? memory : memory + layout->address);
    view->type = layout->type;
    view->rank = layout->rank;
    view->ring_axis = -1;
    for (unsigned axis = 0; axis < NPUC_MAX_RANK; axis++) {
        view->shape[axis] = axis < layout->rank ? layout->shape[axis] : 1;
        view->strides[axis] = axis < layout->rank && !empty ? (ptrdiff_t)layout->strides[axis] : 0;
    }
}

void npuc_pack(npuc_view *view, uint8_t *data)
{
    size_t stride = npuc_count(view) ? npuc_type_size(view->type) : 0;
    view->data = data;
    view->ring_axis = -1;
    for (unsigned axis = view->rank; axis--; stride *= view->shape[axis])
        view->strides[axis] = (ptrdiff_t)stride;
}

int npuc_is_packed(const npuc_view *view)
{
    size_t stride = npuc_type_size(view->type);
    for (unsigned axis = view->rank; axis--; stride *= view->shape[axis])
        if (view->shape[axis] > 1 && view->strides[axis] != (ptrdiff_t)stride) return 0;
    return view->ring_axis < 0;
}

uint32_t npuc_count(const npuc_view *view)
{
    uint32_t count = 1;
    for (unsigned axis = 0; axis < view->rank; axis++) count *= view->shape[axis];
    return count;
}

int npuc_same_shape(const npuc_view *a, const npuc_view *b)
{
    for (unsigned axis = 0; axis < a->rank; axis++)
        if (a->shape[axis] != b->shape[axis]) return 0;
    return a->rank == b->rank;
}

void npuc_narrow(npuc_view *view, int axis, uint32_t first, uint32_t count)
{
    view->shape[axis] = count;
    if (axis == view->ring_axis) {
        first = view->ring_start = (view->ring_start + first) % view->ring_slots;
        if (first + count > view->ring_slots) return;
        view->ring_axis = -1;
    }
    if (npuc_count(view)) view->data += (ptrdiff_t)first * view->strides[axis];
}

int npuc_broadcast(npuc_view *view, const npuc_view *like)
{
    int missing = like->rank - view->rank;
    if (missing < 0) return 0;
    for (int axis = like->rank - 1; axis >= 0; axis--) {
        uint32_t size = axis < missing ? 1 : view->shape[axis - missing];
        if (size != 1 && size != like->shape[axis]) return 0;
        view->strides[axis] = size == 1 ? 0 : view->strides[axis - missing];
        view->shape[axis] = like->shape[axis];
    }
    if (view->ring_axis >= 0) view->ring_axis = (int8_t)(view->ring_axis + missing);
    view->rank = like->rank;
    return 1;
}

void npuc_swap_axes(npuc_view *view, int first, int second)
{
    uint32_t size = view->shape[first];
    ptrdiff_t stride = view->strides[first];
    view->shape[first] = view->shape[second];
    view->strides[first] = view->strides[second];
    view->shape[second] = size;
    view->strides[second] = stride;
    if (view->ring_axis == first || view->ring_axis == second)
        view->ring_axis = (int8_t)(first + second - view->ring_axis);
}

void npuc_merge_axes(npuc_view *const *views, unsigned count)
{
    int rank = 0;
    for (int axis = 0; axis < views[0]->rank; axis++) {
        uint32_t size = views[0]->shape[axis];
        int joins = rank > 0;
        if (size == 1) continue;
        for (unsigned n = 0; n < count && joins; n++)
            joins = views[n]->ring_axis != axis && views[n]->ring_axis != rank - 1 &&
                    views[n]->strides[rank - 1] == (int64_t)views[n]->strides[axis] * size;
        rank -= joins;
        for (unsigned n = 0; n < count; n++) {
            npuc_view *view = views[n];
            view->shape[rank] = joins ? view->shape[rank] * size : size;
            view->strides[rank] = view->strides[axis];
            if (view->ring_axis == axis) view->ring_axis = (int8_t)rank;
        }
        rank++;
    }
    for (unsigned n = 0; n < count; n++) views[n]->rank = (uint8_t)rank;
}

void npuc_arrange(npuc_view *const *views, unsigned count)
{
    const ptrdiff_t *strides = views[0]->strides;
    for (int end = 1; end < views[0]->rank; end++)
        for (int axis = end; axis > 0 && strides[axis - 1] < strides[axis]; axis--)
            for (unsigned n = 0; n < count; n++) npuc_swap_axes(views[n], axis - 1, axis);
    npuc_merge_axes(views, count);
}

uint8_t *npuc_line(const npuc_view *view, uint32_t position, uint32_t *length)
{
    uint8_t *at = view->data;
    for (int axis = view->rank - 1; axis >= 0; axis--) {
        uint32_t size = view->shape[axis], index = position % size, end = size;
        position /= size;
        at += npuc_offset(view, axis, index);
        if (axis == view->ring_axis && index + view->ring_start < view->ring_slots)
            end = view->ring_slots - view->ring_start;
        if (axis == view->rank - 1 && end - index < *length) *length = end - index;
    }
    return at;
}

uint8_t *npuc_element(const npuc_view *view, uint32_t position)
{
    uint32_t length = 1;
    return npuc_line(view, position, &length);
}

void npuc_begin(npuc_walk *walk, npuc_view *const *views, unsigned count)
{
    walk->count = count;
    walk->left = walk->next = 0;
    walk->end = npuc_count(views[0]);
    for (unsigned n = 0; n < count; n++) {
        walk->views[n] = views[n];
        walk->strides[n] = npuc_last_stride(views[n]);
    }
}

int npuc_next_line(npuc_walk *walk)
{
    uint32_t length = walk->end - walk->next;
    if (!length) return 0;
    for (unsigned n = 0; n < walk->count; n++)
        walk->at[n] = npuc_line(walk->views[n], walk->next, &length);
    walk->next += length;
    walk->left = length - 1;
    return 1;
}
