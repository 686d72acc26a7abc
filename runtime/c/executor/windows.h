/* A window that slides over the height and width of an image, as in kernels/windows.py. */
#ifndef NPUC_WINDOWS_H
#define NPUC_WINDOWS_H

#include "reals.h"

/* Each pair is for the height and the width. No place that a window reaches overflows 32 bits. */
typedef struct {
    int32_t size[2], stride[2], dilation[2], before[2];
} npuc_window;

/* `size` is the filter's, or NULL if it is a parameter. `before` is the parameter that says how far
 * the first window starts outside the image, and `spacing` how far apart its two numbers are. */
void npuc_read_window(npuc_op *op, const uint32_t *size, const char *before, size_t spacing,
                      npuc_window *window);

typedef struct {
    npuc_window window;
    npuc_codings codings;
} npuc_pool;

void npuc_read_pool(npuc_op *op, npuc_pool *pool);
/* The rows or columns under the window of one output. They start at `first`. */
int32_t npuc_covered(const npuc_window *window, int axis, uint32_t output, uint32_t size,
                     int32_t *first);

/* Of plain integers. Ties go away from zero. */
NPUC_INLINE int32_t npuc_average(int32_t sum, int32_t count)
{
    return count ? (sum + (sum < 0 ? -count : count) / 2) / count : 0;
}

#endif
