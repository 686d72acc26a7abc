/* What NEON has with and without its dot product. */
#include <arm_neon.h>

#define LANES 4
#define ROWS 8
#include "host_vectors.h"

VECTOR ints load_codes(const uint8_t *from, unsigned type)
{
    uint64_t bits = 0;
    if (type == NPUC_INT16) {
        memcpy(&bits, from, 8);
        return (ints)vmovl_s16(vcreate_s16(bits));
    }
    memcpy(&bits, from, 4);
    return type == NPUC_INT8 ? (ints)vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(bits))))
                             : (ints)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bits))));
}

VECTOR void store_codes(uint8_t *to, unsigned type, ints codes, uint32_t count)
{
    int16x4_t halves = vmovn_s32((int32x4_t)codes);
    int8x8_t packed =
        type == NPUC_INT16 ? vreinterpret_s8_s16(halves) : vmovn_s16(vcombine_s16(halves, halves));
    store_part(to, &packed, type == NPUC_INT16 ? 2 * count : count);
}

VECTOR ints add_pairs(ints sums, ints x, ints weights)
{
    int16x8_t a = (int16x8_t)x, b = (int16x8_t)weights;
    return plus(
        sums, (ints)vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)));
}

/* It saturates only for a negative fraction. */
VECTOR ints high_product(ints x, ints fraction)
{
    return (ints)vqrdmulhq_s32((int32x4_t)x, (int32x4_t)fraction);
}

VECTOR ints least(ints a, ints b) { return (ints)vminq_s32((int32x4_t)a, (int32x4_t)b); }

VECTOR ints greatest(ints a, ints b) { return (ints)vmaxq_s32((int32x4_t)a, (int32x4_t)b); }

VECTOR ints round_to_even(floats x) { return (ints)vcvtnq_s32_f32((float32x4_t)x); }
