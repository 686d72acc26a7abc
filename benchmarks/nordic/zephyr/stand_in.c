#include "stand_in.h"

#include <stdarg.h>
#include <stdlib.h>

const struct device stand_in_device = {"stand-in"};

static struct k_timer *running;
static struct video_buffer frame_part;

void stand_in_log(const char *level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("%s: ", level);
    vprintf(format, arguments);
    puts("");
    va_end(arguments);
}

void k_sleep(int milliseconds)
{
    static int slept;
    if ((slept += milliseconds) >= 1500) exit(0);
}

void k_timer_start(struct k_timer *timer, int delay, int period)
{
    (void)delay, (void)period;
    running = timer;
}

int k_sem_take(struct k_sem *semaphore, int timeout)
{
    while (!semaphore->count) {
        if (running)
            running->expire(running);
        else
            k_sleep(timeout);
    }
    semaphore->count--;
    return 0;
}

struct video_buffer *video_buffer_alloc(size_t size, int timeout)
{
    (void)timeout;
    return size <= sizeof frame_part.buffer ? &frame_part : NULL;
}

int video_dequeue(const struct device *device, struct video_buffer **buffer, int timeout)
{
    static FILE *camera;
    (void)device, (void)timeout;
    if (!camera && !(camera = fopen("../camera.bin", "rb"))) return -ENODEV;
    if (!fread(frame_part.buffer, sizeof frame_part.buffer, 1, camera)) exit(0);
    frame_part.bytesused = sizeof frame_part.buffer;
    *buffer = &frame_part;
    return 0;
}
