/* Element types, and the layouts of a model's inputs and outputs. */
#include "views.h"

#define MOST_ELEMENTS (1u << 30)

size_t npuc_type_size(unsigned type)
{
    static const uint8_t sizes[NPUC_TYPE_COUNT] = {1, 1, 1, 2, 4, 8, 4, 8, 2, 2, 4, 8};
    return type < NPUC_TYPE_COUNT ? sizes[type] : 0;
}

static int is_signed(unsigned type)
{
    return type == NPUC_INT8 || (type >= NPUC_INT16 && type <= NPUC_INT64);
}

npuc_range npuc_type_range(unsigned type)
{
    size_t bits = 8 * npuc_type_size(type) - (size_t)is_signed(type);
    npuc_range range;
    range.high = bits < 63 ? ((int64_t)1 << bits) - 1 : INT64_MAX;
    range.low = is_signed(type) ? -range.high - 1 : 0;
    return range;
}

int64_t npuc_load(const uint8_t *at, unsigned type)
{
    size_t size = npuc_type_size(type);
    int64_t value = is_signed(type) ? (int8_t)at[size - 1] : at[size - 1];
    while (--size) value = NPUC_LEFT(value, 8) | at[size - 1];
    return value;
}

void npuc_store(uint8_t *at, unsigned type, int64_t value)
{
    if (type == NPUC_BOOL) value = value != 0;
    for (size_t size = npuc_type_size(type); size--; value >>= 8) *at++ = (uint8_t)value;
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
