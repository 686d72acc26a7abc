#include "reals.h"

#define LOG_OF_2 0.6931471805599453
#define MOST_STEPS (1 << 30)

static double infinity(void)
{
    const uint64_t bits = (uint64_t)0x7ff << 52;
    double value;
    npuc_move(&value, &bits, sizeof value);
    return value;
}

static npuc_coding coding_of(npuc_op *op, const npuc_view *view, double scale, const char *zeros,
                             size_t number)
{
    npuc_coding coding = {0, 0, 0};
    coding.type = view->type;
    if (!npuc_require(op, scale ? scale > 0 && scale < 3e38 : view->type == NPUC_FLOAT32,
                      NPUC_UNSUPPORTED))
        return coding;
    coding.scale = (float)scale;
    if (scale && view->type != NPUC_INT32) coding.zero = npuc_zero_point(op, zeros, number, view);
    return coding;
}

static void read_clamp(npuc_op *op, npuc_codings *codings)
{
    codings->clamp = npuc_clamp(op);
    codings->least = (float)npuc_real(op, "clamp", 0, -infinity());
    codings->most = (float)npuc_real(op, "clamp", 1, infinity());
}

void npuc_read_codings(npuc_op *op, size_t inputs, npuc_codings *codings)
{
    npuc_reader scales;
    codings->on_reals = npuc_numbers(op, "scales", &scales) || npuc_is_real(op->in[0].type);
    codings->ties = NPUC_TIES_EVEN;
    read_clamp(op, codings);
    for (size_t n = 0; codings->on_reals && n <= inputs; n++)
        *(n < inputs ? &codings->in[n] : &codings->out) = coding_of(
            op, n < inputs ? &op->in[n] : op->out, npuc_real(op, "scales", n, 0), "zeros", n);
}

void npuc_read_conversion(npuc_op *op, npuc_codings *codings)
{
    double scale = npuc_real(op, "scale", 0, 0);
    int quantizes = npuc_is_real(op->in[0].type);
    codings->on_reals = 1;
    codings->ties = npuc_choice(op, "ties", "away\0even\0") ? NPUC_TIES_EVEN : NPUC_TIES_AWAY;
    read_clamp(op, codings);
    codings->in[0] = coding_of(op, &op->in[0], quantizes ? 0 : scale, "zero_point", 0);
    codings->out = coding_of(op, op->out, quantizes ? scale : 0, "zero_point", 0);
}

float npuc_load_real(const uint8_t *at, const npuc_coding *coding)
{
    float real;
    if (coding->type != NPUC_FLOAT32)
        return (float)(int32_t)(npuc_load(at, coding->type) - coding->zero) * coding->scale;
    npuc_move(&real, at, sizeof real);
    return real;
}

void npuc_store_real(uint8_t *at, const npuc_codings *codings, float real)
{
    const npuc_coding *coding = &codings->out;
    if (coding->type == NPUC_FLOAT32) {
        real = real < codings->least ? codings->least : real > codings->most ? codings->most : real;
        npuc_move(at, &real, sizeof real);
    } else {
        float quotient = real / coding->scale;
        int64_t steps = npuc_bound(npuc_round(quotient, codings->ties), -MOST_STEPS, MOST_STEPS);
        npuc_store(at, coding->type,
                   npuc_bound(steps + coding->zero, codings->clamp.low, codings->clamp.high));
    }
}

/* Newton's steps from above only fall, until they are within a unit in the last place. */
double npuc_sqrt(double value)
{
    double root = value > 1 ? value : 1, next;
    if (!(value > 0)) return value < 0 ? 0 * infinity() : value;
    while ((next = (root + value / root) / 2) < root) root = next;
    return root;
}

/* 2^n times Taylor's series of what is left. The first part of log 2 times n is exact. */
double npuc_exp(double value)
{
    double sum = 1, rest, power;
    int64_t n;
    uint64_t bits;
    if (!(value > -700 && value < 700)) return value < 0 ? 0 : value * infinity();
    n = npuc_round(value / LOG_OF_2, NPUC_TIES_EVEN);
    rest = value - (double)n * 0.693145751953125 - (double)n * 1.4286068203094173e-6;
    for (int term = 13; term > 0; term--) sum = 1 + sum * rest / term;
    bits = (uint64_t)(1023 + n) << 52;
    npuc_move(&power, &bits, sizeof power);
    return sum * power;
}

/* log(1 + x) is 2 atanh(x / (2 + x)), whose series is short for a small x. */
static double log_near_1(double excess)
{
    double sum = 0, ratio = excess / (2 + excess);
    for (int term = 25; term > 0; term -= 2) sum = 1.0 / term + sum * ratio * ratio;
    return 2 * ratio * sum;
}

double npuc_log(double value)
{
    int n = 0;
    if (!(value > 0)) return value == 0 ? -infinity() : 0 * infinity();
    if (value == infinity()) return value;
    for (; value > 1.5; n++) value /= 2;
    for (; value < 0.75; n--) value *= 2;
    return n * LOG_OF_2 + log_near_1(value - 1);
}

double npuc_log1p(double value)
{
    return value > -0.25 && value < 0.5 ? log_near_1(value) : npuc_log(1 + value);
}
