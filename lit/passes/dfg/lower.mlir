// RUN: npuc-opt %s --split-input-file --verify-diagnostics -p dfg-lower | filecheck %s

// A move takes a hop for each link. A resident constant is loaded once. A host kernel keeps its reason.
dfg.model "warboy" {tiled = true} do {
  %x = dfg.input "moves" {memory = "host", scale = 0.5} : tensor<4xi8, #dfg.strides<[1]>>
  %near = dfg.move %x {memory = "sram"} : tensor<4xi8, #dfg.strides<[1]>>
  dfg.region "npu" do {
    %table = dfg.constant 0 {memory = "sram"} : tensor<256xi8, #dfg.strides<[1]>>
    %a = dfg.kernel lookup %near, %table {memory = "sram", operator = "clamp", engines = ["pe0"]} : tensor<4xi8, #dfg.strides<[1]>> from "relu"
    dfg.yield
  }
  dfg.region "host" do {
    %b = dfg.kernel clip<clamp = [0, 6]> %x {memory = "host", reason = "why", engines = ["host"]} : tensor<4xi8, #dfg.strides<[1]>> from "slow"
    dfg.yield
  }
}
// CHECK: lir.program "warboy"
// CHECK-NEXT: [[X:%\d+]] = lir.buffer "host"
// CHECK-NEXT: [[NEAR:%\d+]] = lir.buffer "sram"
// CHECK-NEXT: [[HOP:%\d+]] = lir.buffer "dram"
// CHECK-NEXT: [[TABLE:%\d+]] = lir.buffer "sram" 256 {role = "resident"}
// CHECK-NEXT: [[IMAGE:%\d+]] = lir.buffer "dram" 256 {role = "resident", data = blob<
// CHECK: lir.input "moves" [[X]] 4xi8 {scale = 0.5}
// CHECK: [[RELU:%\d+]] = lir.layer "clamp" "npu" from "relu"
// CHECK-NEXT: [[SLOW:%\d+]] = lir.layer "clip" "host" {reason = "why"} from "slow"
// CHECK-NEXT: lir.part "load"
// CHECK-NEXT: lir.transfer "load" copy ([[IMAGE]] 256xi8) -> ([[TABLE]] 256xi8) for [[RELU]]
// CHECK: lir.part "run"
// CHECK-NEXT: lir.transfer "upload" copy ([[X]] 4xi8) -> ([[HOP]] 4xi8)
// CHECK-NEXT: lir.transfer "load" copy ([[HOP]] 4xi8) -> ([[NEAR]] 4xi8)
// CHECK-NEXT: lir.table "pe0" lookup ([[NEAR]] 4xi8, [[TABLE]] 256xi8) -> {{.*}} for [[RELU]]
// CHECK-NEXT: lir.host "host" clip<clamp = [0, 6]> ([[X]] 4xi8) -> {{.*}} for [[SLOW]]

// -----

// A view is an offset and strides, and no instruction.
dfg.model "warboy" {tiled = true} do {
  %x = dfg.input "view" {memory = "host"} : tensor<8xi8, #dfg.strides<[1]>>
  %odd = dfg.view %x {offset = 1} : tensor<4xi8, #dfg.strides<[2]>>
  dfg.output "y" %odd
}
// CHECK-LABEL: lir.input "view" %0 8xi8
// CHECK-NEXT: lir.output "y" %0[1] 4xi8 strides [2]
// CHECK-NEXT: {{^[}]}}

// -----

// Engines take tiles in turn. Each tile reads its halo, and pads only at the tensor's edge.
dfg.model "warboy-2pe" {tiled = true} do {
  // Two tiles make no repeat.
  %x = dfg.input "halo" {memory = "sram"} : tensor<1x8x1x1xi8, #dfg.strides<[8, 1, 1, 1]>>
  dfg.region "npu" do {
    %y = dfg.kernel max_pool<size = [3, 1], padding = [1, 1, 0, 0]> %x {memory = "sram", mapping = [{tile = [1, 4, 1, 1]}], engines = ["pe0", "pe1"]} : tensor<1x8x1x1xi8, #dfg.strides<[8, 1, 1, 1]>>
    dfg.yield
  }
}
// CHECK-LABEL: "halo"
// CHECK: lir.part "run"
// CHECK-NEXT: "pe0" max_pool<size = [3, 1], padding = [1, 0, 0, 0]> (%0 1x5x1x1xi8 {{.*}}) -> (%1 1x4x1x1xi8
// CHECK-NEXT: "pe1" max_pool<size = [3, 1], padding = [0, 1, 0, 0]> (%0[3] 1x5x1x1xi8 {{.*}}) -> (%1[4] 1x4x1x1xi8

// -----

// Tiles out of reach are staged. Like tiles roll into a repeat; an operand that they share is
dfg.model "warboy" {tiled = true} do {
  // fetched once, with the first, and the short last tile stands alone.
  %x = dfg.input "staged" {memory = "dram"} : tensor<36xi8, #dfg.strides<[1]>>
  dfg.region "npu" do {
    %table = dfg.constant 0 {memory = "dram"} : tensor<256xi8, #dfg.strides<[1]>>
    %y = dfg.kernel lookup %x, %table {memory = "dram", mapping = [{tile = [8]}], engines = ["pe0"]} : tensor<36xi8, #dfg.strides<[1]>>
    dfg.yield
  }
}
// CHECK-LABEL: "staged"
// CHECK: lir.part "run"
// CHECK-NEXT: "load" copy (%0 8xi8) -> ([[IN:%\d+]] 8xi8)
// CHECK-NEXT: "load" copy (%1 256xi8) -> ([[TABLE:%\d+]] 256xi8)
// CHECK-NEXT: lir.repeat 3 do
// CHECK-NEXT: lookup ([[IN]] 8xi8, [[TABLE]] 256xi8) -> ([[OUT:%\d+]] 8xi8)
// CHECK-NEXT: "store" copy ([[OUT]] 8xi8) -> (%2 8xi8 step 8)
// CHECK-NEXT: "load" copy (%0[8] 8xi8 step 8) -> ([[IN]] 8xi8)
// CHECK-NEXT: }
// CHECK-NEXT: lookup ([[IN]] 8xi8, [[TABLE]] 256xi8)
// CHECK-NEXT: -> (%2[24] 8xi8)
// CHECK-NEXT: "load" copy (%0[32] 4xi8)
// CHECK-NEXT: lookup ([[IN]] 4xi8, [[TABLE]] 256xi8)
// CHECK-NEXT: -> (%2[32] 4xi8)

// -----

// With two buffers, tiles alternate between them. With channels outermost, rows change first.
dfg.model "warboy" {tiled = true} do {
  %x = dfg.input "double" {memory = "dram"} : tensor<2x8xi8, #dfg.strides<[8, 1]>>
  dfg.region "npu" do {
    %y = dfg.kernel copy %x {memory = "sram", mapping = [{tile = [1, 4], order = [1], buffers = 2}], engines = ["pe0"]} : tensor<2x8xi8, #dfg.strides<[8, 1]>>
    dfg.yield
  }
}
// CHECK-LABEL: "double"
// CHECK: "load" copy (%0 1x4xi8 {{.*}}) -> (%2 1x4xi8)
// CHECK: "load" copy (%0[8] 1x4xi8 {{.*}}) -> (%3 1x4xi8)
// CHECK: "load" copy (%0[4] 1x4xi8 {{.*}}) -> (%2 1x4xi8)
// CHECK: "load" copy (%0[12] 1x4xi8 {{.*}}) -> (%3 1x4xi8)

// -----

// A state is set at load time, and its old value is saved for an output before the update.
dfg.model "axon" {tiled = true} do {
  %x = dfg.input "delay" {memory = "interlayer"} : tensor<4xi8, #dfg.strides<[1]>>
  %s = dfg.state "last" [1, 2, 3, 4] {memory = "persistent"} : tensor<4xi8, #dfg.strides<[1]>>
  dfg.update %s, %x
  dfg.output "y" %s
}
// CHECK-LABEL: lir.program "axon"
// CHECK: [[STATE:%\d+]] = lir.buffer "persistent" 4 {role = "state"}
// CHECK-NEXT: [[FIRST:%\d+]] = lir.buffer "nvm" 4 {role = "resident", data = blob<"9f64a747e1b97f13", "AQIDBA==">}
// CHECK: lir.input "delay" [[X:%\d+]] 4xi8
// CHECK-NEXT: lir.output "y" [[OLD:%\d+]] 4xi8
// CHECK: lir.part "load"
// CHECK-NEXT: copy ([[FIRST]] 4xi8) -> ([[STATE]] 4xi8)
// CHECK: lir.part "run"
// CHECK-NEXT: copy ([[STATE]] 4xi8) -> ([[OLD]] 4xi8)
// CHECK-NEXT: copy ([[X]] 4xi8) -> ([[STATE]] 4xi8)

// -----

// MUST NOT FIRE: it does not guess at tiles and engines.
// expected-error {{dfg-lower: it needs dfg-tile to run first}}
dfg.model "warboy" do {}

// -----

dfg.model "warboy" {tiled = true} do {
  // expected-error {{unknown memory 'flash'}}
  %x = dfg.input "x" {memory = "flash"} : tensor<4xi8, #dfg.strides<[1]>>
}

// -----

dfg.model "warboy" {tiled = true} do {
  %x = dfg.input "x" {memory = "sram"} : tensor<4xi8, #dfg.strides<[1]>>
  dfg.region "npu" do {
    // expected-error {{second: unknown engine 'pe1'}}
    %y = dfg.kernel copy %x {memory = "sram", engines = ["pe1"]} : tensor<4xi8, #dfg.strides<[1]>> from "second"
    dfg.yield
  }
}
