/* All that a program needs on QEMU's mps2-an505, a Cortex-M33: a start, output and an exit. */
#include <stddef.h>
#include <stdint.h>

enum { WRITE_TEXT = 0x04, EXIT = 0x18, EXITED_WELL = 0x20026, EXITED_BADLY = 0x20023 };
enum { FULL_ACCESS_TO_FPU = 0xf << 20 };
#define COPROCESSOR_ACCESS ((volatile uint32_t *)0xe000ed88)

extern char stack_top[], zeroed_start[], zeroed_end[];
int main(void);

static void semihost(uint32_t request, uintptr_t argument)
{
    register uint32_t r0 __asm__("r0") = request;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

int puts(const char *line)
{
    semihost(WRITE_TEXT, (uintptr_t)line);
    semihost(WRITE_TEXT, (uintptr_t)"\n");
    return 0;
}

/* The compiler calls these two by itself. Volatile keeps it from making each call itself. */
void *memset(void *to, int value, size_t size)
{
    while (size--) ((volatile char *)to)[size] = (char)value;
    return to;
}

void *memcpy(void *to, const void *from, size_t size)
{
    while (size--) ((volatile char *)to)[size] = ((const char *)from)[size];
    return to;
}

static void fault(void) { semihost(EXIT, EXITED_BADLY); }

/* A program that starts the SysTick timer supplies its own. */
__attribute__((weak)) void systick(void) { fault(); }

void reset(void)
{
#ifdef __ARM_FP /* The FPU is off after a reset, and its first instruction would fault. */
    *COPROCESSOR_ACCESS |= FULL_ACCESS_TO_FPU;
    __asm__ volatile("dsb\n\tisb" : : : "memory");
#endif
    memset(zeroed_start, 0, (size_t)(zeroed_end - zeroed_start));
    semihost(EXIT, main() ? EXITED_BADLY : EXITED_WELL);
}

__attribute__((section(".vectors"), used)) static const struct {
    char *stack;
    void (*handlers[15])(void);
} vectors = {stack_top, {reset, fault, fault, [14] = systick}};
