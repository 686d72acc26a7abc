// Text that npuc wrote is printed in the readable style, and that is a fixed point.
// RUN: npuc-opt %s --split-input-file --verify-diagnostics --print-style readable > %t
// RUN: filecheck %s < %t
// RUN: npuc-opt %t --split-input-file | diff - %t
// RUN: npuc-opt %s --split-input-file --verify-diagnostics | filecheck %s --check-prefix=FLAT

graph.model {version = 2} do {
  %0 = graph.input "image" : tensor<1x8x8x3x!graph.quant<i8, 0.5, -128>>
  %1 = graph.constant 1 : tensor<2x3x3x3x!graph.quant<i8, [0.1, 0.2], 0, axis 0>>
  %2 = graph.constant [10, -10] : tensor<2xi32>
  %3 = graph.conv %0, %1, %2 {stride = [2, 2], clamp = [0, 127], padding = [1, 1, 1, 1]} : tensor<1x4x4x2x!graph.quant<i8, 0.5, -128>> from "model/activation_1/Relu;model/conv2d_1/BiasAdd;model/conv2d_1/Conv2D"
  %4 = graph.reshape %3 : tensor<1x32x!graph.quant<i8, 0.5, -128>> from "flatten"
  %5 = graph.reshape %4 : tensor<32x!graph.quant<i8, 0.5, -128>> from "flatten"
  %mine = graph.reshape %5 : tensor<2x16x!graph.quant<i8, 0.5, -128>> from "pairs"
  graph.output "y" %mine
}
// CHECK:      !q0 = !graph.quant<i8, 0.5, -128>
// CHECK-NEXT: !q1 = !graph.quant<i8, [0.1, 0.2], 0, axis 0>
// CHECK:      %image = graph.input "image" : tensor<1x8x8x3x!q0>
// CHECK-NEXT: %conv2d_1.w = graph.constant 1 : tensor<2x3x3x3x!q1>
// CHECK-NEXT: %conv2d_1.bias = graph.constant
// CHECK-NEXT: %conv2d_1 = graph.conv %image, %conv2d_1.w, %conv2d_1.bias {{[{].*[}]$}}
// CHECK-NEXT:     : tensor<1x4x4x2x!q0> from @conv2d_1
// CHECK-NEXT: %flatten = graph.reshape %conv2d_1
// CHECK-NEXT: %flatten.1 = graph.reshape %flatten
// CHECK-NEXT: %mine = graph.reshape %flatten.1
// CHECK:      @conv2d_1 = "model/activation_1/Relu;model/conv2d_1/BiasAdd;model/conv2d_1/Conv2D"
// FLAT:       %3 = graph.conv %0, %1, %2 {{.*}} : tensor<1x4x4x2x!graph.quant<i8, 0.5, -128>> from "model/

// -----

lir.program "warboy" {version = 2} do {
  %0 = lir.buffer "sram" 64
  %1 = lir.buffer "sram" 64
  %2 = lir.buffer "dram" 64
  %3 = lir.layer "max_pool" "npu" from "pool"
  lir.part "run" do {
    lir.transfer "load" copy (%2 1x2x2x4xi8 strides [32, 16, 4, 1]) -> (%0 1x2x2x4xi8) for %3
    lir.vector "pe0" max_pool<size = [2, 2]> (%0 1x2x2x4xi8) -> (%1 1x1x1x4xi8) for %3
  }
}
// CHECK: #strided0 = #dfg.strides<[32, 16, 4, 1]>
// CHECK: copy (%pool.in.dram 1x2x2x4xi8 #strided0) -> (%pool.in 1x2x2x4xi8) for %pool
// CHECK-NEXT: (%pool.in 1x2x2x4xi8) -> (%pool.out 1x1x1x4xi8) for %pool

// -----

// expected-error {{expected an alias of #dfg.strides}}
#seven = 7
lir.program "warboy" do {
  %0 = lir.buffer "host" 64
  lir.input "x" %0 4xi8 #seven
}
