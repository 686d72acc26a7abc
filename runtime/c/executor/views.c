/* Layouts, views and their elements. */
#include "instruction.h"

#define MOST_ELEMENTS (1u << 30)

size_t npuc_type_size(unsigned type)
{
    static const uint8_t sizes[NPUC_TYPE_COUNT] = {1, 1, 1, 2, 4, 8, 4, 8, 2, 2, 4, 8};
    return type < NPUC_TYPE_COUNT ? sizes[type] : 0;
}

int npuc_is_code(unsigned type) { return type >= NPUC_INT8 && type <= NPUC_INT16; }

int npuc_is_real(unsigned type) { return type >= NPUC_FLOAT32 && type <= NPUC_FLOAT16; }

npuc_range npuc_type_range(unsigned type)
{
    int is_signed = type == NPUC_INT8 || (type >= NPUC_INT16 && type <= NPUC_INT64);
    size_t bits = 8 * npuc_type_size(type) - (size_t)is_signed;
    npuc_range range;
    range.high = bits < 63 ? ((int64_t)1 << bits) - 1 : INT64_MAX;
    range.low = is_signed ? -range.high - 1 : 0;
    return range;
}

size_t npuc_element_count(const npuc_layout *layout)
{
    uint64_t count = 1;
    for (unsigned axis = 0; axis < layout->rank; axis++) {
        count *= layout->shape[axis];
        if (count > MOST_ELEMENTS) count = MOST_ELEMENTS + 1;
    }
    return (size_t)count;
}

int npuc_layout_fits(const npuc_layout *layout, size_t size)
{
    uint64_t item = npuc_type_size(layout->type), end = item, count;
    if (!item || layout->rank > NPUC_MAX_RANK || layout->address > size) return 0;
    if (!(count = npuc_element_count(layout))) return 1;
    if (count > MOST_ELEMENTS || count * item > size) return 0;
    for (unsigned axis = 0; axis < layout->rank; axis++)
        end += (uint64_t)(layout->shape[axis] - 1) * layout->strides[axis];
    return end <= size - layout->address;
}

size_t npuc_element_address(const npuc_layout *layout, size_t number)
{
    size_t address = layout->address;
    for (unsigned axis = layout->rank; axis--; number /= layout->shape[axis])
        address += number % layout->shape[axis] * layout->strides[axis];
    return address;
}

static int small(int64_t value) { return value >= -(int64_t)INT32_MAX && value <= INT32_MAX; }

static void read_ring(npuc_op *op, npuc_reader *reader, npuc_view *view)
{
    int64_t fields[4] = {0, 0, 0, 0}; /* Axis, slots, start and step. */
    size_t count = npuc_read_list(reader);
    for (size_t n = 0; n < count && n < 4; n++) fields[n] = npuc_read_integer(reader);
    if (!npuc_require(op,
                      count <= 4 && fields[0] >= 0 && fields[0] < view->at.rank && fields[2] >= 0 &&
                          fields[2] < fields[1] && small(fields[1]) && small(fields[3]) &&
                          view->at.shape[fields[0]] <= fields[1],
                      NPUC_MALFORMED))
        return;
    view->ring_axis = (int)fields[0];
    view->ring_slots = (uint32_t)fields[1];
    view->ring_start =
        (uint32_t)(((fields[2] + op->iteration * fields[3]) % fields[1] + fields[1]) % fields[1]);
}

void npuc_read_view(npuc_op *op, npuc_reader *reader, npuc_view *view)
{
    size_t fields = npuc_read_list(reader);
    npuc_bytes name = npuc_name(op, npuc_read_integer(reader));
    int64_t address = npuc_read_integer(reader), type = npuc_read_integer(reader), step = 0;
    npuc_layout stored;
    view->at.type = (uint8_t)(type >= 0 && type < NPUC_TYPE_COUNT ? type : NPUC_TYPE_COUNT);
    view->memory = NULL;
    view->ring_axis = -1;
    npuc_require(op, npuc_read_shape(reader, &view->at, fields > 4), NPUC_UNSUPPORTED_VIEW);
    if (fields > 5) step = npuc_read_integer(reader);
    if (fields > 6) read_ring(op, reader, view);
    for (size_t n = 0; n < op->machine->memory_count; n++)
        if (npuc_equals(name, op->machine->memories[n].name))
            view->memory = &op->machine->memories[n];
    if (!npuc_require(op,
                      !reader->failed && fields >= 4 && fields <= 7 && view->memory && small(step),
                      NPUC_MALFORMED))
        return;
    address += op->iteration * step;
    view->at.address = (size_t)address;
    stored = view->at;
    if (view->ring_axis >= 0) stored.shape[view->ring_axis] = view->ring_slots;
    npuc_require(op,
                 address >= 0 && (uint64_t)address <= view->memory->size &&
                     npuc_layout_fits(&stored, view->memory->size),
                 NPUC_OUT_OF_BOUNDS);
}

int npuc_first(const npuc_op *op, const npuc_view *view, unsigned fixed, int64_t *index)
{
    for (unsigned axis = 0; axis < NPUC_MAX_RANK; axis++)
        if (!(fixed >> axis & 1)) index[axis] = 0;
    return npuc_ready(op) && npuc_element_count(&view->at);
}

int npuc_next(const npuc_op *op, const npuc_view *view, unsigned fixed, int64_t *index)
{
    for (unsigned axis = view->at.rank; axis-- && op->status == NPUC_OK;) {
        if (fixed >> axis & 1) continue;
        if (++index[axis] < view->at.shape[axis]) return 1;
        index[axis] = 0;
    }
    return 0;
}

void npuc_copy_index(int64_t *to, const int64_t *from)
{
    for (unsigned axis = 0; axis < NPUC_MAX_RANK; axis++) to[axis] = from[axis];
}

const int64_t *npuc_broadcast(npuc_op *op, const npuc_view *view, const int64_t *index,
                              int64_t *room)
{
    int missing = op->out[0].at.rank - view->at.rank;
    int fits = npuc_require(op, missing >= 0, NPUC_MALFORMED);
    for (int axis = 0; axis < NPUC_MAX_RANK; axis++)
        room[axis] =
            fits && axis < view->at.rank && view->at.shape[axis] != 1 ? index[axis + missing] : 0;
    return room;
}

static size_t address_of(npuc_op *op, const npuc_view *view, const int64_t *index)
{
    size_t address = view->at.address;
    for (int axis = 0; axis < view->at.rank; axis++) {
        uint32_t place = (uint32_t)index[axis];
        if ((uint64_t)index[axis] >= view->at.shape[axis])
            return (size_t)npuc_require(op, 0, NPUC_MALFORMED);
        if (axis == view->ring_axis) place = (place + view->ring_start) % view->ring_slots;
        address += (size_t)place * view->at.strides[axis];
    }
    return address;
}

const uint8_t *npuc_locate(npuc_op *op, const npuc_view *view, const int64_t *index)
{
    static const uint8_t nothing[8];
    size_t address = address_of(op, view, index);
    return op->status == NPUC_OK ? view->memory->data + address : nothing;
}

int64_t npuc_load(const uint8_t *at, unsigned type)
{
    uint64_t bits = 0, sign;
    size_t size;
    if (type == NPUC_INT8) return (*at ^ 0x80) - 0x80;
    size = npuc_type_size(type);
    npuc_move(&bits, at, size);
    sign = type >= NPUC_INT16 && type <= NPUC_INT64 ? (uint64_t)1 << (8 * size - 1) : 0;
    return (int64_t)((bits ^ sign) - sign);
}

int64_t npuc_get(npuc_op *op, const npuc_view *view, const int64_t *index)
{
    return npuc_load(npuc_locate(op, view, index), view->at.type);
}

int64_t npuc_get_at(npuc_op *op, const npuc_view *view, int64_t first, int64_t second)
{
    npuc_index index = {0};
    index[0] = first;
    index[1] = second;
    return npuc_get(op, view, index);
}

double npuc_get_real(npuc_op *op, const npuc_view *view, const int64_t *index)
{
    float narrow = 0;
    double wide = 0;
    if (view->at.type == NPUC_FLOAT32)
        npuc_move(&narrow, npuc_locate(op, view, index), sizeof narrow);
    else if (npuc_require(op, view->at.type == NPUC_FLOAT64, NPUC_MALFORMED))
        npuc_move(&wide, npuc_locate(op, view, index), sizeof wide);
    return view->at.type == NPUC_FLOAT32 ? narrow : wide;
}

void npuc_put_bytes(npuc_op *op, const npuc_view *view, const int64_t *index, const void *from)
{
    size_t address = address_of(op, view, index);
    if (op->status == NPUC_OK)
        npuc_move(view->memory->writable + address, from, npuc_type_size(view->at.type));
}

void npuc_put(npuc_op *op, const npuc_view *view, const int64_t *index, int64_t value)
{
    if (view->at.type == NPUC_BOOL) value = value != 0;
    npuc_put_bytes(op, view, index, &value);
}
