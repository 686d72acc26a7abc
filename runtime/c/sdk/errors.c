/* Each thread's last message. */
#include "sdk.h"

#include <stdarg.h>

#define MESSAGE_BYTES 600

static pthread_key_t key;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static int has_key;

static void make_key(void) { has_key = pthread_key_create(&key, free) == 0; }

const char *nux_last_error(void)
{
    const char *message =
        pthread_once(&once, make_key) == 0 && has_key ? pthread_getspecific(key) : NULL;
    return message ? message : "";
}

nux_error_t nux_fail(nux_error_t error, const char *format, ...)
{
    va_list arguments;
    char *message;
    if (pthread_once(&once, make_key) != 0 || !has_key) return error;
    if (!(message = pthread_getspecific(key))) {
        if (!(message = malloc(MESSAGE_BYTES)) || pthread_setspecific(key, message) != 0) {
            free(message);
            return error;
        }
    }
    va_start(arguments, format);
    vsnprintf(message, MESSAGE_BYTES, format, arguments);
    va_end(arguments);
    return error;
}

nux_error_t nux_out_of_memory(void)
{
    return nux_fail(nux_error_t_model_deploy_failed, "there is not enough memory");
}

nux_error_t nux_explain(npuc_status status, npuc_bytes kernel, nux_error_t error)
{
    static const char *const causes[] = {"",
                                         "is malformed",
                                         "reaches outside its memory",
                                         "is not in the C runtime for these types",
                                         "met an index outside its tensor",
                                         "met a sum that overflows 32 bits",
                                         ("has a blocked axis or a negative stride, which the C "
                                          "runtime lacks")};
    if (status == NPUC_OK) return nux_error_t_success;
    if (status == NPUC_NO_MEMORY) return nux_out_of_memory();
    return nux_fail(error, "the instruction '%.*s' %s", kernel.size < 80 ? (int)kernel.size : 80,
                    kernel.size ? (const char *)kernel.data : "", causes[status]);
}
