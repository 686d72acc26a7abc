// RUN: npuc-opt %s --split-input-file -p 'dfg-partition{target=axon}' | filecheck %s

// Where a case has layers on both sides of a rule, they are independent, so the NPU's come first.

// Weights are symmetric.
graph.model do {
  %x = graph.input "weights" : tensor<1x4x!graph.quant<i8, 0.5, 3>>
  %even = graph.constant 1 : tensor<2x4x!graph.quant<i8, 0.5, 0>>
  %skewed = graph.constant 1 : tensor<2x4x!graph.quant<i8, [0.5, 0.5], [1, -7], axis 0>>
  %b = graph.constant 0 : tensor<2xi32>
  %c = graph.dense %x, %even, %b : tensor<1x2x!graph.quant<i8, 0.5, 0>> from "allowed"
  %d = graph.dense %x, %skewed, %b : tensor<1x2x!graph.quant<i8, 0.5, 0>>
}
// CHECK-LABEL: dfg.input "weights"
// CHECK: dfg.region "npu"
// CHECK: from "allowed"
// CHECK: dfg.region "host"
// CHECK: reason = "Axon needs weights with zero point 0, not -7"

// -----

// Dilation is along the width, to one column, and never depthwise.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "dilation" : tensor<1x4x4x1x!q>
  %w = graph.constant 1 : tensor<1x2x2x1x!q>
  %b = graph.constant 0 : tensor<1xi32>
  %c = graph.conv %x, %w, %b {dilation = [1, 3]} : tensor<1x3x1x1x!q> from "allowed"
  %d = graph.conv %x, %w, %b {dilation = [1, 2]} : tensor<1x3x2x1x!q>
  %e = graph.conv %x, %w, %b {dilation = [2, 3]} : tensor<1x2x1x1x!q>
  %f = graph.depthwise_conv %x, %w, %b {dilation = [1, 3]} : tensor<1x3x1x1x!q>
}
// CHECK-LABEL: dfg.input "dilation"
// CHECK: dfg.region "npu"
// CHECK: from "allowed"
// CHECK: dfg.region "host"
// CHECK: "Axon dilates only along the width and to an output of width 1; here the dilation is 1x2 and the width 2"
// CHECK: here the dilation is 2x3 and the width 1"
// CHECK: reason = "dilation 3 is above Axon's limit of 1"

// -----

// A mean is over height and width. An axis of size 1 does not count.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "mean" : tensor<1x2x2x2x!q>
  %a = graph.mean %x {axes = [0, 1, 2]} : tensor<1x1x1x2x!q> from "allowed"
  %b = graph.mean %x {axes = [3]} : tensor<1x2x2x1x!q>
}
// CHECK-LABEL: dfg.input "mean"
// CHECK: dfg.region "npu"
// CHECK: from "allowed"
// CHECK: dfg.region "host"
// CHECK: reason = "Axon averages over height and width only, not over axis 3"

// -----

// Only a constant broadcasts over channels.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "broadcast" : tensor<1x2x2x3x!q>
  %pixel = graph.input "pixel" : tensor<1x1x1x3x!q>
  %plane = graph.input "plane" : tensor<1x2x2x1x!q>
  %k = graph.constant 2 : tensor<1x!q>
  %a = graph.mul %x, %pixel : tensor<1x2x2x3x!q> from "spatial"
  %b = graph.mul %x, %k : tensor<1x2x2x3x!q> from "constant"
  %c = graph.add %plane, %x : tensor<1x2x2x3x!q>
}
// CHECK-LABEL: dfg.input "broadcast"
// CHECK: dfg.region "npu"
// CHECK: from "spatial"
// CHECK: from "constant"
// CHECK: dfg.region "host"
// CHECK: reason = "Axon broadcasts over height and width only, not 1x2x2x1 to 1x2x2x3"

// -----

// A pad by itself adds channels only.
graph.model do {
  %x = graph.input "pad" : tensor<1x2x2x2xi8>
  %a = graph.pad %x {before = [0, 0, 0, 1], after = [0, 0, 0, 1]} : tensor<1x2x2x4xi8> from "allowed"
  %b = graph.pad %x {before = [0, 0, 0, 0], after = [0, 0, 1, 0]} : tensor<1x2x3x2xi8>
  %c = graph.pad %x {before = [2, 0, 0, 0], after = [0, 0, 0, 0]} : tensor<3x2x2x2xi8>
  %d = graph.pad %x {before = [0, 1, 0, 1], after = [0, 0, 0, 0]} : tensor<1x3x2x3xi8>
}
// CHECK-LABEL: dfg.input "pad"
// CHECK: dfg.region "npu"
// CHECK: from "allowed"
// CHECK: dfg.region "host"
// CHECK: reason = "Axon pads axis 2 only as part of a convolution that follows"
// CHECK: reason = "Axon does not pad the batch axis, here by 2"
// CHECK: reason = "Axon cannot pad the height, here by 1, with the channels"

// -----

// A reshape must leave each byte where the planar layout has it.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "reshape" : tensor<1x2x4x2x!q>
  %sum = graph.add %x, %x : tensor<1x2x4x2x!q>
  %a = graph.reshape %sum : tensor<1x1x8x2x!q> from "allowed"
  %b = graph.reshape %sum : tensor<1x16x!q>
}
// CHECK-LABEL: dfg.input "reshape"
// CHECK: dfg.region "npu"
// CHECK: from "allowed"
// CHECK: dfg.region "host"
// CHECK: reason = "Axon's CPU does a reshape that moves data, as 1x2x4x2 to 1x16 does"

// -----

// A change of scale is a table on the NPU. Few other functions are.
!q = !graph.quant<i8, 0.5, 0>
!u = !graph.quant<ui8, 0.5, 128>
!p = !graph.quant<i8, 0.00390625, -128>
graph.model do {
  %x = graph.input "operators" : tensor<4x!q>
  %unsigned = graph.input "unsigned" : tensor<4x!u>
  %table = graph.constant 0 : tensor<256xi8>
  %a = graph.requantize %x : tensor<4x!p> from "allowed"
  %r = graph.clamp %x {clamp = [0, 12]} : tensor<4x!q>
  %s = graph.unary %x {function = "sigmoid"} : tensor<4x!p>
  %h = graph.unary %x {function = "hard_swish"} : tensor<4x!q>
  %b = graph.lookup %x, %table : tensor<4x!q>
  %c = graph.softmax %x : tensor<4x!p>
  %d = graph.sub %x, %x : tensor<4x!q>
  %e = graph.add %unsigned, %unsigned : tensor<4x!u>
}
// CHECK-LABEL: dfg.input "operators"
// CHECK: dfg.region "npu"
// CHECK: from "allowed"
// CHECK: dfg.region "host"
// CHECK: reason = "Axon has ReLU and ReLU6 only fused into the layer before, and this one stands alone"
// CHECK: reason = "Axon leaves sigmoid to its CPU"
// CHECK: reason = "hard_swish is not among Axon's operators"
// CHECK: reason = "lookup is not among Axon's operators"
// CHECK: reason = "Axon leaves softmax to its CPU"
// CHECK: reason = "sub is not among Axon's operators"
// CHECK: reason = "Axon computes in int8, not uint8"

// -----

// Limits on convolutions. A filter of one row may be twice as wide.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "filters" : tensor<1x2x32x1x!q>
  %row = graph.constant 1 : tensor<1x1x32x1x!q>
  %rows = graph.constant 1 : tensor<1x2x17x1x!q>
  %pair = graph.constant 1 : tensor<1x1x1x2x!q>
  %b = graph.constant 0 : tensor<1xi32>
  %b2 = graph.constant 0 : tensor<2xi32>
  %c = graph.conv %x, %row, %b {stride = [1, 31]} : tensor<1x2x1x1x!q> from "at the limits"
  %d = graph.conv %x, %row, %b {stride = [1, 32]} : tensor<1x2x1x1x!q>
  %e = graph.conv %x, %rows, %b : tensor<1x1x16x1x!q>
  %f = graph.depthwise_conv %x, %pair, %b2 : tensor<1x2x32x2x!q>
}
// CHECK-LABEL: dfg.input "filters"
// CHECK: dfg.region "npu"
// CHECK: from "at the limits"
// CHECK: dfg.region "host"
// CHECK: reason = "stride 32 is above Axon's limit of 31"
// CHECK: reason = "filter width 17 is above Axon's limit of 16"
// CHECK: reason = "depth multiplier 2 is above Axon's limit of 1"

// -----

// A dense layer has its own limits, and not that on channels.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "sizes" : tensor<1x1x1x2048x!q>
  %w = graph.constant 1 : tensor<1x2048x!q>
  %long = graph.input "long" : tensor<1x2049x!q>
  %longer = graph.constant 1 : tensor<1x2049x!q>
  %b = graph.constant 0 : tensor<1xi32>
  %c = graph.dense %x, %w, %b : tensor<1x1x!q> from "at the limit"
  %d = graph.dense %long, %longer, %b : tensor<1x1x!q>
  %e = graph.add %x, %x : tensor<1x1x1x2048x!q>
}
// CHECK-LABEL: dfg.input "sizes"
// CHECK: dfg.region "npu"
// CHECK: from "at the limit"
// CHECK: dfg.region "host"
// CHECK: reason = "input count 2049 is above Axon's limit of 2048"
// CHECK: reason = "channels 2048 is above Axon's limit of 512 (its tools enforce 512, the stricter, where its documents say 1024)"

// -----

// An average may have a window of any size if it is global, and no padding.
graph.model do {
  %x = graph.input "pools" : tensor<1x40x1x1xi8>
  %a = graph.average_pool %x {size = [40, 1]} : tensor<1x1x1x1xi8> from "global"
  %b = graph.average_pool %x {size = [33, 1]} : tensor<1x8x1x1xi8>
  %c = graph.average_pool %x {size = [2, 1], padding = [0, 1, 0, 0]} : tensor<1x40x1x1xi8>
  %d = graph.max_pool %x {size = [40, 1]} : tensor<1x1x1x1xi8>
}
// CHECK-LABEL: dfg.input "pools"
// CHECK: dfg.region "npu"
// CHECK: from "global"
// CHECK: dfg.region "host"
// CHECK: reason = "window size 33 is above Axon's limit of 32"
// CHECK: reason = "padding 1 is above Axon's limit of 0"
// CHECK: reason = "global window size 40 is above Axon's limit of 32"

// -----

// Fused activations are ReLU and ReLU6. Leaky ReLU needs a layer before it that has none.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "activations" : tensor<4x!q>
  %plain = graph.add %x, %x : tensor<4x!q>
  %six = graph.mul %x, %x {clamp = [0, 12]} : tensor<4x!q> from "relu6"
  %a = graph.unary %plain {function = "leaky_relu", alpha = 0.1} : tensor<4x!q> from "merged"
  %b = graph.unary %six {function = "leaky_relu", alpha = 0.1} : tensor<4x!q>
  %c = graph.unary %x {function = "leaky_relu", alpha = 0.1} : tensor<4x!q>
  %d = graph.add %x, %x {clamp = [-2, 2]} : tensor<4x!q>
}
// CHECK-LABEL: dfg.input "activations"
// CHECK: dfg.region "npu"
// CHECK: from "relu6"
// CHECK: dfg.kernel lookup{{.*}} from "merged"
// CHECK: dfg.region "host"
// CHECK: reason = "Axon merges leaky_relu into the layer before, and that mul has an activation already"
// CHECK: reason = "Axon merges leaky_relu into the layer before, and there is none"
// CHECK: reason = "Axon fuses ReLU and ReLU6 only, not a clamp to [-1, 1]"

// -----

// Concatenation takes two operands of one quantisation.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "concat" : tensor<4x!q>
  %other = graph.input "other" : tensor<4x!graph.quant<i8, 0.25, 0>>
  %a = graph.concat %x, %x {axis = 0} : tensor<8x!q> from "allowed"
  %b = graph.concat %x, %x, %x {axis = 0} : tensor<12x!q>
  %seen = graph.reinterpret %other : tensor<4x!q>
  %c = graph.concat %x, %seen {axis = 0} : tensor<8x!q>
}
// CHECK-LABEL: dfg.input "concat"
// CHECK: dfg.region "npu"
// CHECK: from "allowed"
// CHECK: dfg.region "host"
// CHECK: reason = "operand count 3 is above Axon's limit of 2 (its documents say 2, the stricter, where its tools take 4)"
// CHECK: reason = "Axon joins tensors of one quantisation, not int8 (scale 0.25, zero point 0) and int8 (scale 0.5, zero point 0)"

// -----

// The real-valued forms of listed operators run too. The size limits bind vectors and the CPU.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "real" : tensor<1x2x2x2x!q>
  %long = graph.input "long" : tensor<1x1025x!q>
  %deep = graph.input "deep" : tensor<1x1x1x513x!q>
  %a = graph.add %x, %x {arithmetic = "real"} : tensor<1x2x2x2x!q>
  %b = graph.mean %x {axes = [1, 2], arithmetic = "real"} : tensor<1x1x1x2x!q>
  %c = graph.reduce %x {function = "sum", axes = [1], arithmetic = "real"} : tensor<1x1x2x2x!q>
  %d = graph.add %long, %long : tensor<1x1025x!q>
  %e = graph.unary %deep {function = "tanh"} : tensor<1x1x1x513x!q>
}
// CHECK-LABEL: dfg.input "real"
// CHECK: dfg.region "npu"
// CHECK-NEXT: dfg.kernel binary
// CHECK-NEXT: dfg.kernel reduce
// CHECK: dfg.region "host"
// CHECK: reason = "reduce_sum is not among Axon's operators"
// CHECK: reason = "width 1025 is above Axon's limit of 1024"
// CHECK: reason = "channels 513 is above Axon's limit of 512 (its tools
