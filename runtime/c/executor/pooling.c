/* Pooling over height and width. Padding takes no part in a result. */
#include "windows.h"

void npuc_read_pool(npuc_op *op, npuc_pool *pool)
{
    npuc_read_window(op, NULL, "padding", 2, &pool->window);
    npuc_read_codings(op, 1, &pool->codings);
    npuc_expect(op, op->in[0].shape[3] == op->out[0].shape[3]);
}

int32_t npuc_covered(const npuc_window *window, int axis, uint32_t output, uint32_t size,
                     int32_t *first)
{
    int32_t start = (int32_t)output * window->stride[axis] - window->before[axis];
    int32_t dilation = window->dilation[axis], last = start + (window->size[axis] - 1) * dilation;
    *first = start >= 0 ? start : dilation - 1 - (-start - 1) % dilation;
    if (last >= (int32_t)size) last = (int32_t)size - 1;
    return last < *first ? 0 : (last - *first) / dilation + 1;
}

static void pool_one(npuc_op *op, const npuc_pool *pool, int averages, const uint8_t *plane,
                     const int32_t *first, const int32_t *taps, uint8_t *to)
{
    const npuc_view *x = op->in;
    const npuc_codings *codings = &pool->codings;
    const int32_t *dilation = pool->window.dilation, count = taps[0] * taps[1];
    int64_t sum = 0, most = 0;
    const uint8_t *greatest = NULL;
    float real_sum = 0;
    for (int32_t row = 0; row < taps[0]; row++) {
        const uint8_t *line = plane + npuc_offset(x, 1, (uint32_t)(first[0] + row * dilation[0]));
        for (int32_t n = 0; n < taps[1]; n++) {
            const uint8_t *at = line + npuc_offset(x, 2, (uint32_t)(first[1] + n * dilation[1]));
            int64_t value =
                npuc_is_code(x->type) ? npuc_load_code(at, x->type) : npuc_load(at, x->type);
            if (!averages) {
                if (!greatest || value > most) most = value, greatest = at;
            } else if (codings->on_reals) {
                real_sum += npuc_load_real(at, codings->in);
            } else {
                sum += value;
            }
        }
    }
    if (codings->on_reals) {
        npuc_store_real(to, codings,
                        greatest ? npuc_load_real(greatest, codings->in) : real_sum / (float)count);
    } else if (npuc_require(op, sum <= INT32_MAX - count / 2 && sum >= count / 2 - INT32_MAX,
                            NPUC_OVERFLOW)) {
        most = averages ? npuc_average((int32_t)sum, count) : greatest ? most : INT64_MIN;
        npuc_store(to, op->out[0].type, npuc_bound(most, codings->clamp.low, codings->clamp.high));
    }
}

static void pool(npuc_op *op, int averages)
{
    const npuc_view *x = op->in, *y = op->out;
    npuc_pool p;
    npuc_read_pool(op, &p);
    if (!npuc_ready(op) || !npuc_count(y)) return;
    for (uint32_t at = 0; at < y->shape[0] * y->shape[1] * y->shape[2]; at++) {
        uint32_t column = at % y->shape[2], row = at / y->shape[2] % y->shape[1];
        uint32_t sample = at / y->shape[2] / y->shape[1];
        uint8_t *to = y->data + npuc_offset(y, 0, sample) + npuc_offset(y, 1, row) +
                      npuc_offset(y, 2, column);
        int32_t first[2], taps[2];
        taps[0] = npuc_covered(&p.window, 0, row, x->shape[1], &first[0]);
        taps[1] = npuc_covered(&p.window, 1, column, x->shape[2], &first[1]);
        for (uint32_t channel = 0; channel < y->shape[3]; channel++)
            pool_one(op, &p, averages,
                     x->data + npuc_offset(x, 0, sample) + npuc_offset(x, 3, channel), first, taps,
                     to + npuc_offset(y, 3, channel));
    }
}

NPUC_KERNEL(max_pool, 1, 1, ON_INTEGERS) { pool(op, 0); }

NPUC_KERNEL(average_pool, 1, 1, ON_CODES) { pool(op, 1); }
