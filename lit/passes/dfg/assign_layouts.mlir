// RUN: npuc-opt %s --split-input-file --verify-diagnostics -p dfg-assign-layouts | filecheck %s

// Warboy's NPU and host have separate memories. A value moves once, however many read it.
dfg.model "warboy" do {
  %x = dfg.input "separate" : tensor<2x3xi8>
  %s = dfg.state "s" 0 : tensor<2x3xi8>
  %y = dfg.region "npu" : tensor<10x3xi8> do {
    %c = dfg.constant 1 : tensor<2x3xi8>
    %a = dfg.kernel clip<clamp = [0, 6]> %x : tensor<2x3xi8>
    %b = dfg.kernel concat<axis = 0> %x, %x, %a, %c, %s : tensor<10x3xi8> from "join"
    dfg.yield %b
  }
  dfg.output "y" %y
}
// CHECK-LABEL: dfg.input "separate" {memory = "host"} : tensor<2x3xi8, #dfg.strides<[3, 1]>>
// CHECK-NEXT: dfg.state "s" 0 {memory = "dram"}
// CHECK-NEXT: [[X:%\d+]] = dfg.move %x {memory = "sram"} : {{.*}} from "separate"
// CHECK-NEXT: dfg.region "npu" : tensor<10x3xi8, #dfg.strides<[3, 1]>>
// CHECK-NEXT: dfg.constant 1 {memory = "dram"}
// CHECK-NEXT: clip<clamp = [0, 6]> [[X]] {memory = "sram"}
// CHECK-NEXT: concat<axis = 0> [[X]], [[X]], %a, %c, %s {memory = "sram"}
// CHECK: [[Y:%\d+]] = dfg.move %y {memory = "host"} : {{.*}} from "join"
// CHECK-NEXT: dfg.output "y" [[Y]]

// -----

// Axon's share one memory, so nothing moves. What the NPU touches is planar with rows of 4 bytes;
dfg.model "axon" do {
  // constants and what only the host touches are packed.
  %x = dfg.input "shared" : tensor<1x2x3x2xi8>
  %y = dfg.region "npu" : tensor<1x4x3x2xi8> do {
    %c = dfg.constant 1 : tensor<1x2x3x2xi8>
    %a = dfg.kernel concat<axis = 1> %x, %c : tensor<1x4x3x2xi8>
    dfg.yield %a
  }
  %z = dfg.region "host" : tensor<1x4x3x2xi8> do {
    %b = dfg.kernel clip<clamp = [0, 6]> %y : tensor<1x4x3x2xi8>
    dfg.yield %b
  }
  dfg.output "z" %z
}
// CHECK-LABEL: dfg.input "shared" {memory = "interlayer"} : tensor<1x2x3x2xi8, #dfg.strides<[16, 4, 1, 8]>>
// CHECK: dfg.constant 1 {memory = "nvm"} : tensor<1x2x3x2xi8, #dfg.strides<[12, 6, 2, 1]>>
// CHECK-NEXT: %x, %c {memory = "interlayer"} : tensor<1x4x3x2xi8, #dfg.strides<[32, 4, 1, 16]>>
// CHECK: %y {memory = "interlayer"} : tensor<1x4x3x2xi8, #dfg.strides<[24, 6, 2, 1]>>
// CHECK: dfg.output "z" %z

// -----

// A reshape is a view if the bytes are where its reader wants them, and else a copy.
dfg.model "axon" do {
  %x = dfg.input "reshapes" : tensor<2x8xi8>
  dfg.region "npu" do {
    %aligned = dfg.kernel copy %x : tensor<4x4xi8> from "free"
    %ragged = dfg.kernel copy %x : tensor<8x2xi8>
    %a = dfg.kernel clip<clamp = [0, 6]> %aligned : tensor<4x4xi8>
    %b = dfg.kernel clip<clamp = [0, 6]> %ragged : tensor<8x2xi8>
    dfg.yield
  }
}
// CHECK-LABEL: "reshapes"
// CHECK: dfg.view %x : tensor<4x4xi8, #dfg.strides<[4, 1]>> from "free"
// CHECK-NEXT: dfg.kernel copy %x {memory = "interlayer"} : tensor<8x2xi8, #dfg.strides<[4, 1]>>

// -----

// Choices that are already made stand.
dfg.model "axon" do {
  %x = dfg.input "chosen" : tensor<2x3xi8, #dfg.strides<[1, 2]>>
  dfg.region "npu" do {
    %a = dfg.kernel clip<clamp = [0, 6]> %x {memory = "persistent"} : tensor<2x3xi8>
    dfg.yield
  }
}
// CHECK-LABEL: dfg.input "chosen" {memory = "interlayer"} : tensor<2x3xi8, #dfg.strides<[1, 2]>>
// CHECK: {memory = "persistent"} : tensor<2x3xi8, #dfg.strides<[4, 1]>>

// -----

dfg.model "axom" do {
  // expected-error {{unknown target 'axom'; did you mean 'axon'?}}
  %x = dfg.input "x" : tensor<4xi8>
}

// -----

// MUST NOT FIRE: every tensor has a memory and a layout, though not those that Axon would choose.
dfg.model "axon" do {
  %x = dfg.input "complete" {memory = "interlayer"} : tensor<2x3xi8, #dfg.strides<[1, 2]>>
  dfg.region "npu" do {
    %a = dfg.kernel copy %x {memory = "persistent"} : tensor<2x3xi8, #dfg.strides<[1, 2]>>
    dfg.yield
  }
}
