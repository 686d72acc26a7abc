#include "packing.h"

#include "rounding.h"

enum { LIST = 1, TEXT = 3, DATA = 5, SPECIAL = 7, REAL = 3 << 3 | SPECIAL };

npuc_reader npuc_read(npuc_bytes bytes)
{
    npuc_reader reader;
    reader.at = bytes.data;
    reader.end = bytes.size ? bytes.data + bytes.size : bytes.data;
    reader.failed = 0;
    return reader;
}

static int fail(npuc_reader *reader)
{
    reader->failed = 1;
    reader->at = reader->end;
    return 0;
}

static uint64_t head(npuc_reader *reader)
{
    uint64_t number = 0;
    if (reader->at != reader->end && *reader->at < 0x80) return *reader->at++;
    for (unsigned shift = 0; shift < 64 && reader->at != reader->end; shift += 7) {
        uint8_t byte = *reader->at++;
        if (shift == 63 && byte > 1) break;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return number;
    }
    return (uint64_t)fail(reader);
}

/* Each member of a list takes a byte at least, so no length can be more than is left. */
static size_t length(npuc_reader *reader, uint64_t first)
{
    uint64_t left = reader->at == reader->end ? 0 : (uint64_t)(reader->end - reader->at);
    return first >> 3 <= left ? (size_t)(first >> 3) : (size_t)fail(reader);
}

static int64_t unzigzag(uint64_t first)
{
    return first & 2 ? -(int64_t)(first >> 2) - 1 : (int64_t)(first >> 2);
}

int npuc_at_list(const npuc_reader *reader)
{
    return reader->at != reader->end && (*reader->at & 7) == LIST;
}

int64_t npuc_read_integer(npuc_reader *reader)
{
    uint64_t first = head(reader);
    return first & 1 ? fail(reader) : unzigzag(first);
}

/* Gives 1 if the number went into `real`, and 0 if it went into `whole`. */
static int read_number(npuc_reader *reader, int64_t *whole, double *real)
{
    uint64_t first = head(reader);
    *whole = first & 1 ? first >> 3 == 2 : unzigzag(first);
    if (!(first & 1) || ((first & 7) == SPECIAL && first < REAL)) return 0;
    if (first != REAL || !length(reader, sizeof *real << 3)) return fail(reader);
    npuc_move(real, reader->at, sizeof *real);
    reader->at += sizeof *real;
    return 1;
}

int64_t npuc_read_whole(npuc_reader *reader)
{
    int64_t whole;
    double real;
    return read_number(reader, &whole, &real) ? npuc_round(real, NPUC_TO_ZERO) : whole;
}

double npuc_read_real(npuc_reader *reader)
{
    int64_t whole;
    double real;
    return read_number(reader, &whole, &real) ? real : (double)whole;
}

size_t npuc_read_list(npuc_reader *reader)
{
    uint64_t first = head(reader);
    return (first & 7) == LIST ? length(reader, first) : (size_t)fail(reader);
}

npuc_bytes npuc_read_bytes(npuc_reader *reader)
{
    uint64_t first = head(reader);
    npuc_bytes bytes;
    bytes.size =
        (first & 7) == TEXT || (first & 7) == DATA ? length(reader, first) : (size_t)fail(reader);
    bytes.data = reader->at;
    if (bytes.size) reader->at += bytes.size;
    return bytes;
}

void npuc_skip(npuc_reader *reader, size_t values)
{
    for (uint64_t left = values; left && !reader->failed; left--) {
        uint64_t first = head(reader);
        size_t size = 0;
        if ((first & 7) == LIST) left += length(reader, first);
        if ((first & 7) == TEXT || (first & 7) == DATA) size = length(reader, first);
        if (first == REAL) size = length(reader, 8 << 3);
        if (size) reader->at += size;
    }
}

static uint32_t read_size(npuc_reader *reader)
{
    int64_t size = npuc_read_integer(reader);
    return size >= 0 && size <= INT32_MAX ? (uint32_t)size : (uint32_t)fail(reader);
}

int npuc_read_shape(npuc_reader *reader, npuc_layout *layout, int strides)
{
    int plain = 1;
    size_t rank = npuc_read_list(reader);
    uint32_t stride = (uint32_t)npuc_type_size(layout->type);
    layout->rank = (uint8_t)(rank <= NPUC_MAX_RANK ? rank : (size_t)fail(reader));
    for (unsigned axis = 0; axis < layout->rank; axis++) layout->shape[axis] = read_size(reader);
    for (unsigned axis = layout->rank; axis--; stride *= layout->shape[axis])
        layout->strides[axis] = stride;
    if (strides && !npuc_at_list(reader)) {
        npuc_skip(reader, 1);
    } else if (strides) {
        if (npuc_read_list(reader) != layout->rank) fail(reader);
        for (unsigned axis = 0; axis < layout->rank; axis++) {
            npuc_reader ahead = *reader;
            if (npuc_at_list(reader) || npuc_read_integer(&ahead) < 0) {
                plain = 0;
                npuc_skip(reader, 1);
            } else {
                layout->strides[axis] = read_size(reader);
            }
        }
    }
    return plain;
}

int npuc_equals(npuc_bytes text, const char *word)
{
    for (size_t at = 0; at < text.size; at++)
        if (!word[at] || (uint8_t)word[at] != text.data[at]) return 0;
    return !word[text.size];
}
