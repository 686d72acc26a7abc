// RUN: %roundtrip

// As partitioning leaves it: no layouts and no memories.
dfg.model "warboy" {machine = [["memories.sram.size", 4096], ["name", "Small"]]} do {
  %x = dfg.input "x" {shape = [1, 4], scale = 0.5, zero_point = -3} : tensor<4xi8>
  %s = dfg.state "memory" [1, 2, 3, 4] : tensor<4xi8>
  %a, %b = dfg.region "npu" : tensor<4xi8>, tensor<8xi8> do {
    %table = dfg.constant 0 : tensor<256xi8>
    %k = dfg.kernel lookup %x, %table {operator = "clamp"} : tensor<4xi8> from "层 \"1\"\\relu"
    %j = dfg.kernel concat<axis = 0> %k, %s : tensor<8xi8>
    dfg.yield %k, %j
  }
  %c = dfg.region "host" : tensor<8xf32> do {
    %real = dfg.kernel dequantize<scale = 0.25, zero_point = 1> %b {reason = "no \"unit\""} : tensor<8xf32>
    dfg.yield %real
  }
  dfg.update %s, %a
  dfg.output "y" %c {shape = [2, 4]}
}
// CHECK: dfg.model "warboy" {version = 2, machine = {{\[}}["memories.sram.size", 4096], ["name", "Small"]]} do {
// CHECK-NEXT: %x = dfg.input "x" {shape = [1, 4], scale = 0.5, zero_point = -3} : tensor<4xi8>
// CHECK-NEXT: %s = dfg.state "memory" [1, 2, 3, 4] : tensor<4xi8>
// CHECK-NEXT: %a, %b = dfg.region "npu" : tensor<4xi8>, tensor<8xi8> do {
// CHECK-NEXT: %table = dfg.constant 0 : tensor<256xi8>
// CHECK-NEXT: dfg.kernel lookup %x, %table {operator = "clamp"} : tensor<4xi8> from "层 \221\22\5Crelu"
// CHECK-NEXT: dfg.kernel concat<axis = 0> %k, %s : tensor<8xi8>
// CHECK-NEXT: dfg.yield %k, %j
// CHECK: %c = dfg.region "host" : tensor<8xf32> do {
// CHECK-NEXT: dfg.kernel dequantize<scale = 0.25, zero_point = 1> %b {reason = "no \22unit\22"}
// CHECK: dfg.update %s, %a
// CHECK-NEXT: dfg.output "y" %c {shape = [2, 4]}

// -----

// The cdfg stage.
dfg.model "warboy-2pe" {tiled = true} do {
  %x = dfg.input "x" {memory = "host"} : tensor<4x8xi8, #dfg.strides<[8, 1]>>
  %near = dfg.move %x {memory = "sram"} : tensor<4x8xi8, #dfg.strides<[1, 4]>> from "x"
  dfg.region "npu" do {
    %half = dfg.view %near {offset = 16} : tensor<4x4xi8, #dfg.strides<[1, 4]>>
    %y = dfg.kernel clip<clamp = [0, inf]> %half {memory = "dram", mapping = [{tile = [2, 4]}, {tile = [2, 2], order = [1], memories = [none, "sram"], buffers = 2}], engines = ["pe0", "pe1"]} : tensor<4x4xi8, #dfg.strides<[4, 1]>>
    dfg.yield
  }
}
// CHECK-LABEL: dfg.model "warboy-2pe" {version = 2, tiled = true} do {
// CHECK-NEXT: dfg.input "x" {memory = "host"} : tensor<4x8xi8, #dfg.strides<[8, 1]>>
// CHECK-NEXT: dfg.move %x {memory = "sram"} : tensor<4x8xi8, #dfg.strides<[1, 4]>> from "x"
// CHECK-NEXT: dfg.region "npu" do {
// CHECK-NEXT: dfg.view %near {offset = 16} : tensor<4x4xi8, #dfg.strides<[1, 4]>>
// CHECK-NEXT: dfg.kernel clip<clamp = [0, inf]> %half {memory = "dram", mapping = [{tile = [2, 4]}, {tile = [2, 2], order = [1], memories = [none, "sram"], buffers = 2}], engines = ["pe0", "pe1"]}
// CHECK-NEXT: dfg.yield{{$}}
