/* Text and time, for applications and infer_test.c. An inference needs neither. */
#include <stdarg.h>

#include "npuc_axon.h"

#if defined(__ZEPHYR__)
#include <zephyr/kernel.h>

#define PRINT vprintk

uint32_t nrf_axon_platform_get_ticks(void) { return k_cycle_get_32(); }

uint32_t nrf_axon_platform_get_clk_hz(void) { return (uint32_t)sys_clock_hw_cycles_per_sec(); }

#elif __STDC_HOSTED__
#include <stdio.h>
#include <time.h>

#define PRINT vprintf

uint32_t nrf_axon_platform_get_ticks(void) { return (uint32_t)clock(); }

uint32_t nrf_axon_platform_get_clk_hz(void) { return (uint32_t)CLOCKS_PER_SEC; }

#endif

#ifdef PRINT
void nrf_axon_platform_printf(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PRINT(format, arguments);
    va_end(arguments);
}
#endif
