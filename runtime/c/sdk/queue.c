/* The asynchronous session: one thread takes requests in order, and queues their results. */
#include "sdk.h"

#include <time.h>

#define FOR_EVER UINT64_MAX
#define LONGEST_WAIT_SECONDS 100000000u

struct job {
    struct job *next;
    nux_context_t context;
    nux_tensor_array_t tensors; /* The inputs, and once it has run the outputs. */
    nux_error_t error;
};

struct list {
    struct job *first, *last;
};

struct nux_submitter {
    struct channel *channel;
};

struct nux_receiver {
    struct channel *channel;
};

struct channel {
    struct nux_submitter submitter;
    struct nux_receiver receiver;
    nux_session_t session;
    pthread_t worker;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list waiting, done;
    bool submitting, receiving, working;
};

static void append(struct list *list, struct job *job)
{
    job->next = NULL;
    *(list->first ? &list->last->next : &list->first) = job;
    list->last = job;
}

static struct job *take(struct list *list)
{
    struct job *job = list->first;
    if (job) list->first = job->next;
    return job;
}

static void discard(struct job *job)
{
    if (job) nux_tensor_array_destroy(job->tensors);
    free(job);
}

static void perform(nux_session_t session, struct job *job)
{
    nux_tensor_array_t outputs = nux_tensor_array_create_outputs(nux_session_get_model(session));
    job->error = nux_session_run(session, job->tensors, outputs);
    nux_tensor_array_destroy(job->tensors);
    if (job->error) nux_tensor_array_destroy(outputs);
    job->tensors = job->error ? NULL : outputs;
}

static void *work(void *argument)
{
    struct channel *channel = argument;
    pthread_mutex_lock(&channel->lock);
    while (channel->receiving && (channel->submitting || channel->waiting.first)) {
        struct job *job = take(&channel->waiting);
        if (!job) {
            pthread_cond_wait(&channel->changed, &channel->lock);
            continue;
        }
        pthread_mutex_unlock(&channel->lock);
        perform(channel->session, job);
        pthread_mutex_lock(&channel->lock);
        append(&channel->done, job);
        pthread_cond_broadcast(&channel->changed);
    }
    channel->working = false;
    pthread_cond_broadcast(&channel->changed);
    pthread_mutex_unlock(&channel->lock);
    return NULL;
}

static void release(struct channel *channel)
{
    while (channel->waiting.first) discard(take(&channel->waiting));
    while (channel->done.first) discard(take(&channel->done));
    nux_session_destroy(channel->session);
    pthread_cond_destroy(&channel->changed);
    pthread_mutex_destroy(&channel->lock);
    free(channel);
}

/* Whichever end closes last releases all. */
static void close_end(struct channel *channel, bool *end)
{
    bool last;
    pthread_mutex_lock(&channel->lock);
    *end = false;
    last = !channel->submitting && !channel->receiving;
    pthread_cond_broadcast(&channel->changed);
    pthread_mutex_unlock(&channel->lock);
    if (!last) return;
    pthread_join(channel->worker, NULL);
    release(channel);
}

nux_error_t nux_async_session_create(nux_buffer_t model, nux_buffer_len_t length,
                                     nux_session_option_t option, nux_async_session_t *submitter,
                                     nux_completion_queue_t *queue)
{
    nux_session_t session = NULL;
    struct channel *channel;
    nux_error_t error =
        nux_session_create(model, length, option, submitter && queue ? &session : NULL);
    if (error) return error;
    if (!(channel = calloc(1, sizeof *channel))) {
        nux_session_destroy(session);
        return nux_out_of_memory();
    }
    channel->submitter.channel = channel->receiver.channel = channel;
    channel->session = session;
    channel->submitting = channel->receiving = channel->working = true;
    pthread_mutex_init(&channel->lock, NULL);
    pthread_cond_init(&channel->changed, NULL);
    if (pthread_create(&channel->worker, NULL, work, channel)) {
        release(channel);
        return nux_fail(nux_error_t_internal_error, "no thread could be started");
    }
    *submitter = &channel->submitter;
    *queue = &channel->receiver;
    return nux_error_t_success;
}

nux_model_t nux_async_session_get_model(nux_async_session_t session)
{
    return session ? nux_session_get_model(session->channel->session) : NULL;
}

nux_error_t nux_async_session_run(nux_async_session_t session, nux_context_t context,
                                  nux_tensor_array_t inputs)
{
    nux_model_t model = nux_async_session_get_model(session);
    struct job *job;
    bool received;
    if (!session) return nux_fail(nux_error_t_null_pointer_exception, "the session is NULL");
    if (!nux_matches(model, 0, inputs))
        return nux_fail(nux_error_t_invalid_inputs,
                        "the inputs are not this model's, or one has no buffer");
    if (!(job = calloc(1, sizeof *job)) ||
        !(job->tensors = nux_tensor_array_allocate_inputs(model))) {
        discard(job);
        return nux_out_of_memory();
    }
    job->context = context;
    for (size_t n = 0; n < inputs->count; n++)
        memcpy(job->tensors->tensors[n].data, inputs->tensors[n].data, inputs->tensors[n].size);
    pthread_mutex_lock(&session->channel->lock);
    if ((received = session->channel->receiving)) append(&session->channel->waiting, job);
    pthread_cond_broadcast(&session->channel->changed);
    pthread_mutex_unlock(&session->channel->lock);
    if (received) return nux_error_t_success;
    discard(job);
    return nux_fail(nux_error_t_model_execution_failed, "the completion queue is destroyed");
}

static bool receive(nux_completion_queue_t queue, nux_context_t *context,
                    nux_tensor_array_t *outputs, nux_error_t *error, uint64_t milliseconds,
                    nux_error_t if_none)
{
    struct channel *channel = queue ? queue->channel : NULL;
    struct timespec deadline;
    struct job *job;
    bool open, late = false;
    if (!channel || !outputs || !error) {
        if (error) *error = nux_fail(nux_error_t_null_pointer_exception, "an argument is NULL");
        return false;
    }
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_nsec += (long)(milliseconds % 1000) * 1000000;
    deadline.tv_sec +=
        (time_t)(milliseconds / 1000 % LONGEST_WAIT_SECONDS) + deadline.tv_nsec / 1000000000;
    deadline.tv_nsec %= 1000000000;
    pthread_mutex_lock(&channel->lock);
    while (!channel->done.first && channel->working && !late) {
        if (milliseconds / 1000 >= LONGEST_WAIT_SECONDS)
            pthread_cond_wait(&channel->changed, &channel->lock);
        else
            late = pthread_cond_timedwait(&channel->changed, &channel->lock, &deadline) != 0;
    }
    job = take(&channel->done);
    open = job || channel->working;
    pthread_mutex_unlock(&channel->lock);
    if (context) *context = job ? job->context : NULL;
    *outputs = job ? job->tensors : NULL;
    *error = job ? job->error : open ? if_none : nux_error_t_queue_no_data;
    free(job);
    return open;
}

bool nux_completion_queue_next(nux_completion_queue_t queue, nux_context_t *context,
                               nux_tensor_array_t *outputs, nux_error_t *error)
{
    return receive(queue, context, outputs, error, FOR_EVER, nux_error_t_queue_no_data);
}

bool nux_completion_queue_try_next(nux_completion_queue_t queue, nux_context_t *context,
                                   nux_tensor_array_t *outputs, nux_error_t *error)
{
    return receive(queue, context, outputs, error, 0, nux_error_t_queue_no_data);
}

bool nux_completion_queue_next_timeout(nux_completion_queue_t queue, nux_context_t *context,
                                       nux_tensor_array_t *outputs, nux_error_t *error,
                                       uint64_t milliseconds)
{
    return receive(queue, context, outputs, error, milliseconds, nux_error_t_queue_wait_timeout);
}

void nux_async_session_destroy(nux_async_session_t session)
{
    if (session) close_end(session->channel, &session->channel->submitting);
}

void nux_completion_queue_destroy(nux_completion_queue_t queue)
{
    if (queue) close_end(queue->channel, &queue->channel->receiving);
}
