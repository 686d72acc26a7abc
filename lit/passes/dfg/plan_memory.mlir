// RUN: npuc-opt %s --split-input-file -p dfg-plan-memory | filecheck %s
// RUN: npuc-opt %s --split-input-file -p 'dfg-plan-memory{goal=memory slowdown=9}' | filecheck %s --check-prefix LEAN

// The product may overwrite an operand for free. For less memory, the kernels go row by row.
dfg.model "axon" do {
  %x = dfg.input "residual" {memory = "interlayer"} : tensor<1x32x32x1xi8, #dfg.strides<[1024, 32, 1, 1024]>>
  %y = dfg.region "npu" : tensor<1x32x32x1xi8, #dfg.strides<[1024, 32, 1, 1024]>> do {
    %a = dfg.kernel max_pool<size = [3, 3], padding = [1, 1, 1, 1]> %x {memory = "interlayer"} : tensor<1x32x32x1xi8, #dfg.strides<[1024, 32, 1, 1024]>>
    %b = dfg.kernel max_pool<size = [3, 3], padding = [1, 1, 1, 1]> %a {memory = "interlayer"} : tensor<1x32x32x1xi8, #dfg.strides<[1024, 32, 1, 1024]>>
    %c = dfg.kernel mul<input_zeros = [0, 0], multiplier = [1073741824, 1]> %x, %b {memory = "interlayer"} : tensor<1x32x32x1xi8, #dfg.strides<[1024, 32, 1, 1024]>>
    dfg.yield %c
  }
  dfg.output "y" %y
}
// CHECK-LABEL: "residual"
// CHECK-NOT: cascade
// CHECK: %c = {{.*}} overwrites = 0
// LEAN-LABEL: "residual"
// LEAN: %a = {{.*}} overwrites = 0, cascade = [0, 1], slots = 3
// LEAN-NEXT: %b = {{.*}} cascade = [0, 1], slots = 1
// LEAN-NEXT: %c = {{.*}} mapping = [{tile = [1, 1, 32, 1]}], cascade = [0, 1]

// -----

// MUST NOT FIRE: the input is an output too.
dfg.model "axon" do {
  %x = dfg.input "kept" {memory = "interlayer"} : tensor<8xi8, #dfg.strides<[1]>>
  %y = dfg.region "npu" : tensor<8xi8, #dfg.strides<[1]>> do {
    %a = dfg.kernel mul<input_zeros = [0, 0], multiplier = [1073741824, 1]> %x, %x {memory = "interlayer"} : tensor<8xi8, #dfg.strides<[1]>>
    dfg.yield %a
  }
  dfg.output "x" %x
  dfg.output "y" %y
}
// CHECK-LABEL: "kept"
// CHECK-NOT: overwrites
// CHECK: dfg.output
