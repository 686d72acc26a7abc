/* As much of Zephyr's kernel, log, LEDs and camera as Nordic's applications use, for the host. */
#ifndef STAND_IN_H
#define STAND_IN_H

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof *(array))
#define min(a, b) ((a) < (b) ? (a) : (b))
#define __ssat(value, bits) ((value) < -(1 << (bits - 1)) ? -(1 << (bits - 1)) : min(value, (1 << (bits - 1)) - 1))
#define BUILD_ASSERT(test, ...) _Static_assert(test, "" __VA_ARGS__)
#define __ASSERT(test, ...) assert(test)
#define __ASSERT_NO_MSG assert

/* A setting is defined as 1, or not at all. */
#define IS_ENABLED(setting) IS_ONE(setting)
#define IS_ONE(value) SECOND(COMMA_IF_##value 1, 0, 0)
#define COMMA_IF_1 0,
#define SECOND(...) PICK_SECOND(__VA_ARGS__)
#define PICK_SECOND(first, second, ...) second

/* Not checked as a format, since applications print a size_t with %d. */
void stand_in_log(const char *level, const char *format, ...);
#define LOG_MODULE_REGISTER(...) struct unused
#define LOG_MODULE_DECLARE(...) struct unused
#define LOG_ERR(...) stand_in_log("E", __VA_ARGS__)
#define LOG_WRN(...) stand_in_log("W", __VA_ARGS__)
#define LOG_INF(...) stand_in_log("I", __VA_ARGS__)
#define LOG_DBG(...) stand_in_log("D", __VA_ARGS__)
#define printk printf
#define vprintk vprintf

#define K_MUTEX_DEFINE(name) pthread_mutex_t name = PTHREAD_MUTEX_INITIALIZER
#define k_mutex_lock(mutex, timeout) pthread_mutex_lock(mutex)
#define k_mutex_unlock pthread_mutex_unlock
#define k_current_get pthread_self
#define k_is_in_isr() 0
#define k_cycle_get_32() ((uint32_t)clock())
#define sys_clock_hw_cycles_per_sec() CLOCKS_PER_SEC

/* Sleep takes no real time. The program ends once k_sleep has been given 1.5 s. */
enum { K_NO_WAIT = 0, K_FOREVER = 1000000 };
#define K_MSEC(milliseconds) (milliseconds)
#define k_msleep k_sleep
void k_sleep(int milliseconds);

struct k_sem {
    unsigned count;
};
struct k_timer {
    void (*expire)(struct k_timer *);
};
#define K_SEM_DEFINE(name, first, most) struct k_sem name = {first}
#define K_TIMER_DEFINE(name, expire, stop) struct k_timer name = {expire}
#define k_sem_give(semaphore) ((semaphore)->count = 1)
int k_sem_take(struct k_sem *semaphore, int timeout);
void k_timer_start(struct k_timer *timer, int delay, int period);

struct device {
    const char *name;
};
struct gpio_dt_spec {
    const struct device *port;
    unsigned pin;
};
extern const struct device stand_in_device;
#define DT_NODE_EXISTS(node) 1
#define DEVICE_DT_GET(node) (&stand_in_device)
#define GPIO_DT_SPEC_GET(node, property) {&stand_in_device, 0}
#define device_is_ready(device) ((device) != NULL)
#define gpio_is_ready_dt(spec) device_is_ready((spec)->port)
#define gpio_pin_configure_dt(spec, flags) ((void)(spec), 0)
#define gpio_pin_set_dt(spec, value) ((void)(spec), (void)(value), 0)
#define gpio_pin_toggle_dt(spec) ((void)(spec), 0)

enum { VIDEO_BUF_TYPE_INPUT, VIDEO_BUF_TYPE_OUTPUT, VIDEO_PIX_FMT_RGB565 };
struct video_format {
    uint32_t type, pixelformat, width, height, pitch;
};
struct video_buffer {
    uint32_t type, bytesused;
    uint8_t buffer[1024];
};
#define video_set_format(device, format) ((void)(format), 0)
#define video_stream_start(device, type) 0
#define video_stream_stop(device, type) 0
#define video_enqueue(device, buffer) (void)(buffer)
struct video_buffer *video_buffer_alloc(size_t size, int timeout);
/* The camera reads ../camera.bin, and the program ends with that file. */
int video_dequeue(const struct device *device, struct video_buffer **buffer, int timeout);

#endif
