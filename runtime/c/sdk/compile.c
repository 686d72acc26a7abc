/* Session options, and compiling a model by running `npuc compile`. No shell is involved. */
#include "sdk.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

static const char *const keys[] = {"optimize_level", "optimize_for", "memory_limit", "batch_size"};
static const char *const flags[] = {"--optimize-level", "--optimize-for", "--memory-limit",
                                    "--batch-size"};
#define KEYS (sizeof keys / sizeof *keys)
#define PATH_BYTES 4096

struct nux_options {
    char device[64], values[KEYS][32];
};

nux_session_option_t nux_session_option_create(void)
{
    return calloc(1, sizeof(struct nux_options));
}

void nux_session_option_destroy(nux_session_option_t option) { free(option); }

void nux_session_option_set_device(nux_session_option_t option, const char *device)
{
    if (option) snprintf(option->device, sizeof option->device, "%s", device ? device : "");
}

/* Both YAML's `key: value` lines and its `{key: value, ...}`, with or without quotes. */
nux_error_t nux_session_option_set_compiler_config(nux_session_option_t option, const char *yaml)
{
    struct nux_options changed;
    if (!option || !yaml)
        return nux_fail(nux_error_t_null_pointer_exception, "an argument is NULL");
    changed = *option;
    while (*(yaml += strspn(yaml, " \t\r\n{},\"'-"))) {
        size_t length = strcspn(yaml, " \t\r\n:\"'"), key = 0;
        const char *value = yaml + length + strspn(yaml + length, " \t\"'");
        if (*yaml == '#') {
            yaml += strcspn(yaml, "\n");
            continue;
        }
        while (key < KEYS && (strlen(keys[key]) != length || strncmp(yaml, keys[key], length)))
            key++;
        if (key == KEYS || *value != ':')
            return nux_fail(nux_error_t_invalid_yaml,
                            "'%.*s' is not one of optimize_level, optimize_for, memory_limit and "
                            "batch_size, with a value",
                            length < 60 ? (int)length : 60, yaml);
        value += 1 + strspn(value + 1, " \t\"'");
        for (length = 0; isalnum((unsigned char)value[length]);) length++;
        if (!length || length >= sizeof *changed.values)
            return nux_fail(nux_error_t_invalid_yaml, "%s has no plain value", keys[key]);
        snprintf(changed.values[key], sizeof *changed.values, "%.*s", (int)length, value);
        yaml = value + length;
    }
    *option = changed;
    return nux_error_t_success;
}

/* A range of cores, as in npu:0:0-1 and npu0pe0-1, or warboy(2), means fused PEs. */
static const char *target_for(const char *device)
{
    if (!*device || !strncmp(device, "warboy(2)", 9) || !strcmp(device, "warboy-2pe"))
        return "warboy-2pe";
    if (!strncmp(device, "npu", 3)) return strchr(device, '-') ? "warboy-2pe" : "warboy";
    return strncmp(device, "warboy", 6) ? NULL : "warboy";
}

static int write_file(const char *path, npuc_bytes content)
{
    FILE *file = fopen(path, "wb");
    int written = file && fwrite(content.data, 1, content.size, file) == content.size;
    return file && fclose(file) == 0 && written;
}

/* With a terminator after its end. NULL if it cannot be read. */
static uint8_t *read_file(const char *path, size_t *size)
{
    FILE *file = fopen(path, "rb");
    long length = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    uint8_t *data =
        length >= 0 && fseek(file, 0, SEEK_SET) == 0 ? calloc((size_t)length + 1, 1) : NULL;
    if (data) *size = fread(data, 1, (size_t)length, file);
    if (file) fclose(file);
    return data;
}

static nux_error_t run_compiler(const char **arguments, const char *log)
{
    posix_spawn_file_actions_t actions;
    pid_t child;
    int status = 0, error = posix_spawn_file_actions_init(&actions);
    size_t size = 0;
    char *said;
    if (error) return nux_out_of_memory();
    error =
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log, O_WRONLY | O_CREAT, 0600);
    if (!error)
        error =
            posix_spawnp(&child, arguments[0], &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error)
        return nux_fail(nux_error_t_compilation_failed,
                        "this is not an ENF, and '%s' cannot be run to compile it; put npuc on "
                        "PATH, or set NPUC",
                        arguments[0]);
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    if (WIFEXITED(status) && WEXITSTATUS(status) == 0) return nux_error_t_success;
    said = (char *)read_file(log, &size);
    nux_fail(nux_error_t_compilation_failed, "%.*s",
             (int)(size > 500 ? 500
                   : size     ? size - 1
                              : 0),
             said ? said : "");
    free(said);
    return nux_error_t_compilation_failed;
}

nux_error_t nux_compile(npuc_bytes source, const struct nux_options *options, uint8_t **enf,
                        size_t *size)
{
    static const char *const names[] = {"model", "model.enf", "log"};
    const char *program = getenv("NPUC"), *temporary = getenv("TMPDIR"),
               *target = target_for(options ? options->device : "");
    const char *arguments[8 + 2 * KEYS] = {NULL, "compile", NULL, "-o", NULL, "--target-npu", NULL};
    char folder[PATH_BYTES], paths[3][PATH_BYTES + 16];
    size_t count = 7;
    nux_error_t error;
    if (!target)
        return nux_fail(nux_error_t_model_deploy_failed,
                        "unknown device '%s'; try warboy(2)*1 or warboy*1", options->device);
    snprintf(folder, sizeof folder, "%s/npuc-XXXXXX",
             temporary && *temporary == '/' ? temporary : "/tmp");
    if (!mkdtemp(folder))
        return nux_fail(nux_error_t_compilation_failed, "cannot make a temporary folder");
    for (int n = 0; n < 3; n++) snprintf(paths[n], sizeof *paths, "%s/%s", folder, names[n]);
    arguments[0] = program && *program ? program : "npuc";
    arguments[2] = paths[0];
    arguments[4] = paths[1];
    arguments[6] = target;
    for (size_t key = 0; options && key < KEYS; key++) {
        if (!*options->values[key]) continue;
        arguments[count++] = flags[key];
        arguments[count++] = options->values[key];
    }
    error = write_file(paths[0], source)
                ? run_compiler(arguments, paths[2])
                : nux_fail(nux_error_t_compilation_failed, "cannot write a temporary file");
    if (!error && !(*enf = read_file(paths[1], size)))
        error = nux_fail(nux_error_t_compilation_failed, "the compiler wrote no program");
    for (int n = 0; n < 3; n++) remove(paths[n]);
    rmdir(folder);
    return error;
}
