/* Prints the instructions and the bytes of stack that one inference takes, and checks its result.
 * Compile it as model_test.c, and run QEMU with -icount shift=0, so time counts instructions. */
#define AXON_MINIMUM_TEST_VECTORS 1

#define PASTE(a, b, c) a##b##c
#define JOIN(a, b, c) PASTE(a, b, c)
#define QUOTE(text) #text
#define TEXT(text) QUOTE(text)
#define OWN(suffix) JOIN(NPUC_MODEL, _, suffix)

#include TEXT(JOIN(nrf_axon_model_, NPUC_MODEL, _).h)
#include TEXT(JOIN(nrf_axon_model_, NPUC_MODEL, _test_vectors_).h)

#define SYSTICK ((volatile uint32_t *)0xe000e010)
enum { CONTROL, RELOAD, VALUE, PERIOD = 1 << 24, TURNS = 1000000, PAINTED_WORDS = 4096 };
#define PAINT 0xa5c3e187u

int puts(const char *line);

static int8_t output[OWN(test_buffer_size)];
static volatile uint32_t periods;

void systick(void) { periods++; }

static uint32_t ticks(void) { return periods * PERIOD + (PERIOD - SYSTICK[VALUE]) % PERIOD; }

static void print(uint32_t number)
{
    char digits[11], *first = digits + 10;
    *first = 0;
    do *--first = (char)('0' + number % 10);
    while (number /= 10);
    puts(first);
}

int main(void)
{
    const nrf_axon_nn_compiled_model_s *model = &JOIN(model, _, NPUC_MODEL);
    uint32_t turns = TURNS, start, per_tick, unused = 0;
    volatile uint32_t *stack;
    if (nrf_axon_nn_model_init_vars(model)) return 1;
    SYSTICK[RELOAD] = PERIOD - 1;
    SYSTICK[CONTROL] = 7;
    start = ticks();
    __asm__ volatile("1: subs %0, #1\n bne 1b" : "+r"(turns) : : "cc");
    per_tick = (2 * TURNS + TURNS / 100) / (ticks() - start);

    __asm__ volatile("mov %0, sp" : "=r"(stack));
    stack -= PAINTED_WORDS;
    for (uint32_t n = 0; n < PAINTED_WORDS; n++) stack[n] = PAINT;
    start = ticks();
    if (nrf_axon_nn_model_infer_sync(model, OWN(input_test_vectors)[0], output)) return 1;
    start = ticks() - start;
    while (stack[unused] == PAINT) unused++;
    print(start * per_tick);
    print(4 * (PAINTED_WORDS - unused));
    for (size_t n = npuc_axon_output_size(model, 0); n--;)
        if (output[n] != OWN(expected_output_vectors)[0][n]) return 1;
    return 0;
}
