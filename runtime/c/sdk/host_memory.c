/* The memory that plans use, and where their operands lie. */
#include <stdlib.h>

#include "host_plan.h"

#define ALIGNMENT 64

void npuc_free_allocations(npuc_program *program)
{
    for (void *block = program->allocations, *next; block; block = next) {
        next = *(void **)block;
        free(block);
    }
}

void *npuc_allocate(npuc_program *program, size_t size)
{
    uint8_t *block = size < SIZE_MAX - ALIGNMENT ? calloc(size + ALIGNMENT, 1) : NULL;
    if (!block) return NULL;
    *(void **)block = program->allocations;
    program->allocations = block;
    return block + ALIGNMENT - (uintptr_t)block % ALIGNMENT;
}

/* Earlier plans keep the buffer that they got, so a new one is at least half as large again. */
uint8_t *npuc_scratch(npuc_program *program, npuc_use use, size_t size)
{
    size_t old = program->scratch_size[use];
    if ((size += 4 * NPUC_MOST_LANES) > old) {
        uint8_t *larger =
            npuc_allocate(program, size = size > old + old / 2 ? size : old + old / 2);
        if (!larger) return NULL;
        program->scratch[use] = larger;
        program->scratch_size[use] = size;
    }
    return program->scratch[use];
}

static uintptr_t end_of(const npuc_view *view)
{
    uintptr_t end = (uintptr_t)view->data + npuc_type_size(view->type);
    for (int axis = 0; axis < view->rank; axis++) {
        uint32_t size = axis == view->ring_axis ? view->ring_slots : view->shape[axis];
        end += (uintptr_t)view->strides[axis] * (size - 1);
    }
    return end;
}

int npuc_may_overlap(const npuc_view *a, const npuc_view *b)
{
    return npuc_count(a) && npuc_count(b) && (uintptr_t)a->data < end_of(b) &&
           (uintptr_t)b->data < end_of(a);
}

int npuc_is_constant(const npuc_program *program, const npuc_view *view)
{
    for (size_t n = 0; n < program->machine->memory_count; n++) {
        uintptr_t start = (uintptr_t)program->machine->memories[n].data;
        if ((uintptr_t)view->data >= start && end_of(view) <= start + program->constant_bytes[n])
            return 1;
    }
    return 0;
}

int npuc_stage(npuc_program *program, npuc_use use, npuc_view *view, npuc_transfer *transfer)
{
    uint8_t *scratch = npuc_scratch(program, use, npuc_bytes_of(view));
    if (!scratch) return 0;
    *(use == NPUC_RESULT ? &transfer->to : &transfer->from) = *view;
    npuc_pack(view, scratch);
    *(use == NPUC_RESULT ? &transfer->from : &transfer->to) = *view;
    npuc_plan_copy(&transfer->to, &transfer->from);
    return 1;
}
