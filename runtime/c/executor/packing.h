/* Reading ENF's packed values. A read that goes wrong sets `failed` and gives zero. */
#ifndef NPUC_PACKING_H
#define NPUC_PACKING_H

#include "npuc.h"

typedef struct {
    const uint8_t *at, *end;
    int failed;
} npuc_reader;

npuc_reader npuc_read(npuc_bytes bytes);
int npuc_at_list(const npuc_reader *reader);
int64_t npuc_read_integer(npuc_reader *reader);
/* These two take any number or truth value. The first cuts off a fraction, and saturates. */
int64_t npuc_read_whole(npuc_reader *reader);
double npuc_read_real(npuc_reader *reader);
size_t npuc_read_list(npuc_reader *reader);      /* Gives its length. */
npuc_bytes npuc_read_bytes(npuc_reader *reader); /* Text, or raw data. */
void npuc_skip(npuc_reader *reader, size_t values);
/* Reads a shape and then strides. With `strides` 0, or none in their place, they are packed.
 * Gives 0 if a stride is blocked or negative, which a layout cannot hold. */
int npuc_read_shape(npuc_reader *reader, npuc_layout *layout, int strides);

int npuc_equals(npuc_bytes text, const char *word);

/* As memcpy, for a few bytes at any alignment. */
#ifdef __GNUC__
#define npuc_move __builtin_memcpy
#else
static inline void npuc_move(void *to, const void *from, size_t size)
{
    for (size_t at = 0; at < size; at++) ((uint8_t *)to)[at] = ((const uint8_t *)from)[at];
}
#endif

#endif
