/* Kernels that give each element another type: tables, quantising and casts. */
#include "reals.h"

NPUC_KERNEL(lookup, 2, 1, ON_ANYTHING)
{
    const npuc_view *table = &op->in[1];
    unsigned type = op->in[0].type;
    npuc_range codes = npuc_type_range(type);
    size_t item = npuc_type_size(table->type);
    npuc_walk walk;
    npuc_expect(op, npuc_is_code(type) && table->type == op->out[0].type && table->rank == 1 &&
                        table->shape[0] == codes.high - codes.low + 1);
    if (!npuc_each_element(op, 1, &walk)) return;
    if (type != NPUC_INT16 && item == 1 && npuc_is_packed(table)) {
        const uint8_t *entries = table->data, flip = (uint8_t)codes.low;
        const ptrdiff_t to_stride = walk.strides[0], from_stride = walk.strides[1];
        while (npuc_next_line(&walk)) {
            uint8_t *to = walk.at[0], *from = walk.at[1];
            for (ptrdiff_t n = 0, last = (ptrdiff_t)walk.left; n <= last; n++)
                to[n * to_stride] = entries[from[n * from_stride] ^ flip];
        }
        return;
    }
    while (npuc_advance(&walk)) {
        uint32_t index = (uint32_t)(npuc_load_code(walk.at[1], type) - codes.low);
        const uint8_t *entry = table->data + npuc_offset(table, 0, index);
        for (size_t byte = 0; byte < item; byte++) walk.at[0][byte] = entry[byte];
    }
}

static void convert(npuc_op *op)
{
    npuc_codings codings;
    npuc_walk walk;
    npuc_read_conversion(op, &codings);
    if (!npuc_each_element(op, 1, &walk)) return;
    while (npuc_advance(&walk))
        npuc_store_real(walk.at[0], &codings, npuc_load_real(walk.at[1], codings.in));
}

NPUC_KERNEL(quantize, 1, 1, ON_REALS) { convert(op); }

NPUC_KERNEL(dequantize, 1, 1, ON_REALS) { convert(op); }

static double load_half(const uint8_t *at)
{
    uint32_t sign = at[1] >> 7, exponent = at[1] >> 2 & 31, digits = (at[1] & 3u) << 8 | at[0];
    uint32_t bits = sign << 31 | (exponent == 31 ? 255 : exponent + 112) << 23 | digits << 13;
    float real;
    npuc_move(&real, &bits, sizeof real);
    return exponent ? real : (sign ? -0x1p-24 : 0x1p-24) * digits;
}

static void store_half(uint8_t *at, double real)
{
    uint64_t bits;
    double unit = 0x1p-24; /* Of the last digit. */
    int64_t code = 0;
    npuc_move(&bits, &real, sizeof bits);
    if (bits >> 63) real = -real;
    for (; real >= 2048 * unit && code < 0x7c00; unit *= 2) code += 1024;
    code += npuc_bound(npuc_round(real / unit, NPUC_TIES_EVEN), 0, 2048);
    code = real != real ? 0x7e00 : npuc_bound(code, 0, 0x7c00);
    npuc_store(at, NPUC_UINT16, code | (int64_t)(bits >> 63 << 15));
}

/* A real number outside the range of an integer type has no defined result, here or in NumPy. */
NPUC_KERNEL(cast, 1, 1, ON_ANYTHING)
{
    unsigned from = op->in[0].type, to = op->out[0].type;
    npuc_walk walk;
    npuc_require(op, from != NPUC_UINT64 && to != NPUC_UINT64, NPUC_UNSUPPORTED);
    if (!npuc_each_element(op, 1, &walk)) return;
    while (npuc_advance(&walk)) {
        int64_t whole = npuc_load(walk.at[1], from);
        float narrow = 0;
        double wide = 0;
        if (from == NPUC_FLOAT32) npuc_move(&narrow, walk.at[1], sizeof narrow), wide = narrow;
        if (from == NPUC_FLOAT64) npuc_move(&wide, walk.at[1], sizeof wide);
        if (from == NPUC_FLOAT16) wide = load_half(walk.at[1]);
        if (npuc_is_real(from)) {
            whole = to == NPUC_BOOL ? wide != 0 : npuc_round(wide, NPUC_TO_ZERO);
            narrow = (float)wide;
        } else if (npuc_is_real(to)) {
            narrow = (float)whole; /* Through a double it could be rounded twice. */
            wide = (double)whole;
        }
        if (to == NPUC_FLOAT32) npuc_move(walk.at[0], &narrow, sizeof narrow);
        if (to == NPUC_FLOAT64) npuc_move(walk.at[0], &wide, sizeof wide);
        if (to == NPUC_FLOAT16) store_half(walk.at[0], wide);
        if (!npuc_is_real(to)) npuc_store(walk.at[0], to, whole);
    }
}
