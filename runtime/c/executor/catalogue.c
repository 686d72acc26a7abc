/* Every kernel. Only a program that calls these functions links them all. */
#include "instruction.h"

/* clang-format off */
#define KERNELS(X) \
    X(add) X(arg_extreme) X(average_pool) X(binary) X(bitwise_xor) X(blocks) X(broadcast) X(cast) \
    X(clip) X(concat) X(conv) X(conv_accumulate) X(conv_transpose) X(copy) X(dense) \
    X(dense_accumulate) X(depthwise_conv) X(dequantize) X(fixed_lstm) X(gather) X(gather_nd) \
    X(layer_norm) X(local_response) X(lookup) X(masked_softmax) X(matmul) X(matmul_accumulate) \
    X(max_pool) X(mul) X(normalize) X(pad) X(prelu) X(quantize) X(real_softmax) X(reduce) \
    X(requantize) X(resize_codes) X(resize_linear) X(resize_nearest) X(rotary) X(select) X(slice) \
    X(softmax) X(softmax16) X(squared_difference) X(sub) X(sum) X(transpose) X(unary) \
    X(unit_length) X(unpack_int4)
/* clang-format on */

#define DECLARE(name) extern const npuc_kernel npuc_kernel_##name;
#define LIST(name) &npuc_kernel_##name,
KERNELS(DECLARE)
const npuc_kernel *const npuc_all_kernels[] = {KERNELS(LIST) NULL};

npuc_status npuc_execute(const npuc_machine *machine, npuc_bytes code, npuc_bytes *kernel)
{
    return npuc_interpret(machine, npuc_all_kernels, code, 0, kernel);
}

npuc_status npuc_check(const npuc_machine *machine, npuc_bytes code, npuc_bytes *kernel)
{
    return npuc_interpret(machine, npuc_all_kernels, code, 1, kernel);
}
