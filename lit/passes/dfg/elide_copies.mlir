// RUN: npuc-opt %s --split-input-file -p dfg-elide-copies | filecheck %s

// A slice becomes a view. A kernel computes into the concatenation, and the input is still copied.
dfg.model "warboy" do {
  %x = dfg.input "both" {memory = "sram"} : tensor<4x256xi8, #dfg.strides<[256, 1]>>
  dfg.region "npu" do {
    %part = dfg.kernel slice<start = [0, 128], step = [1, 1]> %x {memory = "sram"} : tensor<4x128xi8, #dfg.strides<[128, 1]>>
    %a = dfg.kernel clip<clamp = [0, 9]> %part {memory = "sram"} : tensor<4x128xi8, #dfg.strides<[128, 1]>>
    %y = dfg.kernel concat<axis = 1> %x, %a {memory = "sram"} : tensor<4x384xi8, #dfg.strides<[384, 1]>>
    dfg.yield
  }
}
// CHECK-LABEL: "both"
// CHECK: %part = dfg.view %x {offset = 128} : tensor<4x128xi8, #dfg.strides<[256, 1]>>
// CHECK-NEXT: %a = {{.*}} : tensor<4x128xi8, #dfg.strides<[384, 1]>>
// CHECK-NEXT: %x, %a {memory = "sram", joined = [1]}

// -----

// MUST NOT FIRE: on Axon these rows would start off their 4-byte boundaries.
dfg.model "axon" do {
  %x = dfg.input "unaligned" {memory = "interlayer"} : tensor<4x6xi8, #dfg.strides<[8, 1]>>
  dfg.region "npu" do {
    %part = dfg.kernel slice<start = [0, 2], step = [1, 1]> %x {memory = "interlayer"} : tensor<4x4xi8, #dfg.strides<[4, 1]>>
    %a = dfg.kernel copy %part {memory = "interlayer"} : tensor<4x4xi8, #dfg.strides<[4, 1]>>
    %y = dfg.kernel concat<axis = 1> %x, %a {memory = "interlayer"} : tensor<4x10xi8, #dfg.strides<[12, 1]>>
    dfg.yield
  }
}
// CHECK-LABEL: "unaligned"
// CHECK: dfg.kernel slice
// CHECK: %x, %a {memory = "interlayer"}
