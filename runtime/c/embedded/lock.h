/* The three functions that npuc_axon.h asks of a platform, for the platforms that it knows. */
#ifndef NPUC_AXON_LOCK_H
#define NPUC_AXON_LOCK_H

#include "npuc_axon.h"

/* For a word that one thread writes while others look at it. On a CPU without atomic instructions
 * the builtins may call a library. */
#if defined(__GCC_ATOMIC_POINTER_LOCK_FREE) && __GCC_ATOMIC_POINTER_LOCK_FREE == 2
#define HAS_ATOMICS
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#else
#define LOAD(place) (place)
#define STORE(place, value) ((place) = (value))
#endif

#if defined(NPUC_AXON_OWN_LOCK)

#elif defined(__ZEPHYR__)
#include <zephyr/kernel.h>

static K_MUTEX_DEFINE(axon_mutex);

uintptr_t npuc_axon_thread(void) { return k_is_in_isr() ? 0 : (uintptr_t)k_current_get(); }

bool npuc_axon_lock(void) { return !k_is_in_isr() && !k_mutex_lock(&axon_mutex, K_FOREVER); }

void npuc_axon_unlock(void) { k_mutex_unlock(&axon_mutex); }

#elif __STDC_HOSTED__ && (defined(__unix__) || defined(__APPLE__))
#include <pthread.h>

static pthread_mutex_t axon_mutex = PTHREAD_MUTEX_INITIALIZER;

uintptr_t npuc_axon_thread(void) { return (uintptr_t)pthread_self(); }

bool npuc_axon_lock(void) { return !pthread_mutex_lock(&axon_mutex); }

void npuc_axon_unlock(void) { pthread_mutex_unlock(&axon_mutex); }

#elif defined(_WIN32)
#include <windows.h>

static SRWLOCK axon_mutex = SRWLOCK_INIT;

uintptr_t npuc_axon_thread(void) { return GetCurrentThreadId(); }

bool npuc_axon_lock(void)
{
    AcquireSRWLockExclusive(&axon_mutex);
    return true;
}

void npuc_axon_unlock(void) { ReleaseSRWLockExclusive(&axon_mutex); }

#else
/* Without a scheduler to yield to, a wait would never end: the holder has been interrupted. So the
 * second caller is refused. */
static volatile bool taken;

#if defined(__GNUC__) && defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'
#define CORTEX_M
#endif

uintptr_t npuc_axon_thread(void)
{
#ifdef CORTEX_M
    enum { ON_PROCESS_STACK = 2 }; /* As every task of an RTOS is. */
    uint32_t exception, control;
    __asm__ volatile("mrs %0, ipsr\n\tmrs %1, control" : "=r"(exception), "=r"(control));
    return !exception && (control & ON_PROCESS_STACK) ? 0 : exception + 1;
#else
    return 0;
#endif
}

bool npuc_axon_lock(void)
{
#if defined(HAS_ATOMICS)
    return !__atomic_test_and_set(&taken, __ATOMIC_ACQUIRE);
#elif defined(CORTEX_M)
    uint32_t mask;
    bool was;
    __asm__ volatile("mrs %0, primask\n\tcpsid i" : "=r"(mask) : : "memory");
    was = taken;
    taken = true;
    __asm__ volatile("msr primask, %0" : : "r"(mask) : "memory");
    return !was;
#else
    /* An interrupt between these two steps ends before the second. A task may not. */
    if (taken) return false;
    taken = true;
    return true;
#endif
}

void npuc_axon_unlock(void) { STORE(taken, false); }

#endif
#endif
