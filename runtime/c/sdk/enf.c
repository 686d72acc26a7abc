/* Loading an ENF file. docs/enf.md describes the format. */
#include "sdk.h"

#define HEADER_BYTES 24
#define SECTION_BYTES 12
#define MOST_BYTES ((int64_t)8 << 30)

static nux_error_t refuse(const char *why)
{
    return nux_fail(nux_error_t_incompatible_model, "the ENF file %s", why);
}

static uint64_t number_at(const uint8_t *at, size_t size)
{
    uint64_t number = 0;
    memcpy(&number, at, size);
    return number;
}

static uint32_t checksum(const uint8_t *data, size_t size)
{
    uint32_t table[256], crc = 0xffffffffu;
    for (uint32_t n = 0; n < 256; n++) {
        table[n] = n;
        for (int bit = 0; bit < 8; bit++)
            table[n] = table[n] >> 1 ^ (table[n] & 1 ? 0xedb88320u : 0);
    }
    while (size--) crc = crc >> 8 ^ table[(crc ^ *data++) & 0xff];
    return ~crc;
}

int nux_is_enf(npuc_bytes file)
{
    return !file.size || memcmp(file.data, "\x89NPUCENF", file.size < 8 ? file.size : 8) == 0;
}

/* Empty if it is absent, which no reader accepts. */
static npuc_bytes section(npuc_bytes file, const char *tag)
{
    npuc_bytes content = {NULL, 0};
    for (size_t at = HEADER_BYTES; file.size - at >= SECTION_BYTES;) {
        uint64_t size = number_at(file.data + at + 4, 8);
        at += SECTION_BYTES;
        if (size > file.size - at) break;
        if (memcmp(file.data + at - SECTION_BYTES, tag, 4) == 0)
            content.data = file.data + at, content.size = (size_t)size;
        at += (size_t)size;
    }
    return content;
}

static npuc_memory *memory_named(struct nux_model *model, npuc_bytes name)
{
    for (size_t n = 0; n < model->machine.memory_count; n++)
        if (npuc_equals(name, model->memories[n].name)) return &model->memories[n];
    return NULL;
}

static nux_error_t make_memories(struct nux_model *model, npuc_reader reader)
{
    size_t count = npuc_read_list(&reader);
    int64_t total = 0;
    if (count > NUX_MOST_MEMORIES) return refuse("has more than 16 memories");
    for (size_t n = 0; n < count; n++) {
        npuc_memory *memory = &model->memories[n];
        int valid = npuc_read_list(&reader) == 4;
        npuc_bytes name = npuc_read_bytes(&reader);
        int64_t before = total;
        for (int area = 0; area < 3; area++) {
            int64_t size = npuc_read_integer(&reader);
            if (size < 0 || size > MOST_BYTES - total)
                valid = 0;
            else
                total += size;
            if (!area) model->constant_bytes[n] = (size_t)size;
        }
        if (!valid || reader.failed || name.size >= sizeof *model->names)
            return refuse("describes a memory wrongly");
        if ((uint64_t)(total - before) > SIZE_MAX) return nux_out_of_memory();
        memory->name = memcpy(model->names[n], name.data, name.size);
        memory->size = (size_t)(total - before);
        if (!(memory->data = memory->writable = calloc(memory->size ? memory->size : 1, 1)))
            return nux_out_of_memory();
        model->machine.memory_count++;
    }
    return reader.failed ? refuse("lists no memories") : nux_error_t_success;
}

static nux_error_t fill_memories(struct nux_model *model, npuc_reader reader)
{
    for (size_t left = npuc_read_list(&reader); left; left--) {
        size_t fields = npuc_read_list(&reader);
        npuc_memory *memory = memory_named(model, npuc_read_bytes(&reader));
        uint64_t address = (uint64_t)npuc_read_integer(&reader);
        npuc_bytes data = npuc_read_bytes(&reader);
        if (fields != 3 || reader.failed || !memory || address > memory->size ||
            data.size > memory->size - address)
            return refuse("has constants outside its memories");
        memcpy(memory->writable + address, data.data, data.size);
    }
    return reader.failed ? refuse("lists no constants") : nux_error_t_success;
}

/* Gives 0 for a malformed port, and clears `plain` for one that no layout describes. */
static int read_port(struct nux_model *model, npuc_reader *reader, struct nux_port *port,
                     int *plain)
{
    static const char *const types[NPUC_TYPE_COUNT] = {"bool",    "int8",   "uint8",   "int16",
                                                       "int32",   "int64",  "float32", "float64",
                                                       "float16", "uint16", "uint32",  "uint64"};
    size_t fields = npuc_read_list(reader), view_fields;
    uint64_t address;
    npuc_bytes type;
    npuc_skip(reader, 1); /* The name. */
    npuc_read_shape(reader, &port->declared, 0);
    view_fields = npuc_read_list(reader);
    port->memory = memory_named(model, npuc_read_bytes(reader));
    address = (uint64_t)npuc_read_integer(reader);
    type = npuc_read_bytes(reader);
    while (port->stored.type < NPUC_TYPE_COUNT && !npuc_equals(type, types[port->stored.type]))
        port->stored.type++;
    port->declared.type = port->stored.type;
    port->stored.address = (size_t)address;
    *plain &= npuc_read_shape(reader, &port->stored, 1);
    if (fields < 3 || view_fields != 7) return 0;
    npuc_skip(reader, 2 + fields - 3); /* The step and the ring, and then the quantisation. */
    return !reader->failed && port->memory && address <= port->memory->size &&
           npuc_layout_fits(&port->stored, port->memory->size) &&
           npuc_element_count(&port->declared) == npuc_element_count(&port->stored);
}

static nux_error_t read_ports(struct nux_model *model, npuc_reader reader)
{
    int valid = npuc_read_list(&reader) == 2, plain = 1;
    for (int side = 0; side < 2 && valid; side++) {
        model->counts[side] = npuc_read_list(&reader);
        if (!(model->ports[side] = calloc(model->counts[side] + 1, sizeof(struct nux_port))))
            return nux_out_of_memory();
        for (size_t n = 0; n < model->counts[side] && valid; n++)
            valid = read_port(model, &reader, &model->ports[side][n], &plain);
    }
    if (!plain) return refuse("has a blocked axis or a negative stride, which the C runtime lacks");
    return valid && !reader.failed ? nux_error_t_success
                                   : refuse("describes an input or an output wrongly");
}

static nux_error_t prepare_program(struct nux_model *model, npuc_bytes code)
{
    const char *wanted = getenv("NPUC_KERNELS"), *set = npuc_instruction_set(0);
    npuc_op op;
    for (size_t n = 0; wanted && npuc_instruction_set(n); n++)
        if (strcmp(wanted, npuc_instruction_set(n)) == 0) set = wanted;
    if (!(model->program = npuc_create_program(&model->machine, model->constant_bytes, set)))
        return nux_out_of_memory();
    npuc_prepare_op(&op, &model->machine, npuc_all_kernels);
    npuc_visit(&op, code, npuc_append, model->program);
    return nux_explain(op.status, op.name, nux_error_t_incompatible_model);
}

nux_error_t nux_load(struct nux_model *model, uint8_t *data, size_t size)
{
    npuc_bytes file, kernel;
    npuc_status status;
    nux_error_t error;
    file.data = model->file = data;
    file.size = size;
    if (size < HEADER_BYTES || number_at(data + 16, 8) != size - HEADER_BYTES)
        return refuse("is truncated, or has bytes after its end");
    /* Version 2 adds only what this runtime skips: the INFO section, and a port's second name. */
    if (number_at(data + 8, 4) < 1 || number_at(data + 8, 4) > NPUC_FORMAT_VERSION)
        return refuse("has a format version that this runtime does not read");
    if (number_at(data + 12, 4) != checksum(data + HEADER_BYTES, size - HEADER_BYTES))
        return refuse("is corrupt: its checksum does not match");
    model->machine.names = section(file, "NAME");
    model->machine.memories = model->memories;
    if ((error = make_memories(model, npuc_read(section(file, "MEMS"))))) return error;
    if ((error = prepare_program(model, section(file, "CODE")))) return error;
    if ((error = fill_memories(model, npuc_read(section(file, "DATA"))))) return error;
    if ((error = read_ports(model, npuc_read(section(file, "SIGN"))))) return error;
    status = npuc_execute(&model->machine, section(file, "LOAD"), &kernel);
    return nux_explain(status, kernel, nux_error_t_incompatible_model);
}

void nux_release(struct nux_model *model)
{
    npuc_destroy_program(model->program);
    for (size_t n = 0; n < model->machine.memory_count; n++) free(model->memories[n].writable);
    free(model->ports[0]);
    free(model->ports[1]);
    free(model->file);
}
