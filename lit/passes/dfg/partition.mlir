// RUN: npuc-opt %s --split-input-file --verify-diagnostics -p 'dfg-partition{keep-islands}' | filecheck %s --check-prefixes=CHECK,DEFAULT
// RUN: npuc-opt %s --split-input-file --verify-diagnostics -p 'dfg-partition{target=warboy keep-islands machine="memories.sram.size=4096","clock_mhz=100"}' | filecheck %s --check-prefixes=CHECK,SMALL
// RUN: not npuc-opt %s --split-input-file -p 'dfg-partition{machine="memories.sram.size"}' 2>&1 | filecheck %s --check-prefix=MALFORMED

// DEFAULT: dfg.model "warboy-2pe" {version = 2} do
// SMALL: dfg.model "warboy" {version = 2, machine = {{\[}}["clock_mhz", 100], ["memories.sram.size", 4096]]} do
// MALFORMED: the machine override 'memories.sram.size' is not of the form PATH=VALUE

// Quantisation moves from the types to the ports, the kernel and a table of multipliers.
graph.model do {
  // Here 0.5 * 0.5 / 0.25 is 1, which is 2^30 / 2^31 * 2^1.
  %x = graph.input "codes" : tensor<1x4x!graph.quant<i8, 0.5, 3>>
  %w = graph.constant 1 : tensor<2x4x!graph.quant<i8, 0.5, 0>>
  %b = graph.constant 7 : tensor<2xi32>
  %y = graph.dense %x, %w, %b : tensor<1x2x!graph.quant<i8, 0.25, -128>> from "fc"
  graph.output "y" %y
}
// CHECK-LABEL: dfg.input "codes" {scale = 0.5, zero_point = 3} : tensor<1x4xi8>
// CHECK-NEXT: [[REGION:%\d+]] = dfg.region "npu" : tensor<1x2xi8>
// CHECK-NEXT: [[W:%\d+]] = dfg.constant 1 : tensor<2x4xi8>
// CHECK-NEXT: [[B:%\d+]] = dfg.constant 7 : tensor<2xi32>
// CHECK-NEXT: [[SCALES:%\d+]] = dfg.constant [1073741824, 1] : tensor<1x2xi32>
// CHECK-NEXT: [[Y:%\d+]] = dfg.kernel dense<input_zero = 3, output_zero = -128> %0, [[W]], [[B]], [[SCALES]] : tensor<1x2xi8> from "fc"
// CHECK-NEXT: dfg.yield [[Y]]
// CHECK: dfg.output "y" [[REGION]] {scale = 0.25, zero_point = -128}

// -----

// Independent operators share a region, although the source alternates between the devices.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  // A region yields only what is used outside it.
  %x = graph.input "interleaved" : tensor<4x!q>
  %a = graph.add %x, %x : tensor<4x!q>
  %b = graph.dequantize %a : tensor<4xf32> from "first"
  %c = graph.mul %x, %x : tensor<4x!q>
  %d = graph.clamp %c {clamp = [0, 6]} : tensor<4x!q>
  %e = graph.dequantize %d : tensor<4xf32> from "second"
  graph.output "b" %b
  graph.output "e" %e
}
// CHECK-LABEL: "interleaved"
// CHECK-NEXT: dfg.region "npu"
// CHECK-NEXT: [[A:%\d+]] = dfg.kernel add
// CHECK-NEXT: dfg.kernel mul
// CHECK-NEXT: dfg.constant {{.*}} : tensor<256xi8>
// CHECK-NEXT: [[D:%\d+]] = dfg.kernel lookup {{.*}} {operator = "clamp"}
// CHECK-NEXT: dfg.yield [[A]], [[D]]{{$}}
// CHECK: dfg.region "host"
// CHECK-NEXT: from "first"
// CHECK-NEXT: from "second"

// -----

// A path through the host splits the NPU's work. Each region has its own copy of a constant.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "detour" : tensor<4x!q>
  %k = graph.constant 5 : tensor<4x!q>
  %a = graph.add %x, %k : tensor<4x!q>
  %b = graph.dequantize %a : tensor<4xf32>
  %c = graph.quantize %b : tensor<4x!q>
  %d = graph.mul %c, %k : tensor<4x!q>
  %e = graph.sub %d, %k : tensor<4x!q>
  graph.output "y" %e
}
// CHECK-LABEL: "detour"
// CHECK-NEXT: dfg.region "npu"
// CHECK-NEXT: dfg.constant 5
// CHECK: dfg.region "host"
// CHECK: dfg.region "npu"
// CHECK-NEXT: [[K:%\d+]] = dfg.constant 5
// CHECK-NEXT: dfg.kernel mul{{.*}}, [[K]] :
// CHECK-NEXT: dfg.kernel sub{{.*}}, [[K]] :

// -----

// A reshape at a port becomes the port's outer shape.
graph.model do {
  %x = graph.input "ports" : tensor<6xi8>
  %a = graph.reshape %x : tensor<2x3xi8>
  %b = graph.transpose %a {permutation = [1, 0]} : tensor<3x2xi8>
  %c = graph.reshape %b : tensor<1x6xi8>
  graph.output "y" %c
}
// CHECK-LABEL: dfg.input "ports" {shape = [6]} : tensor<2x3xi8>
// CHECK-NEXT: dfg.region "npu"
// CHECK-NEXT: dfg.kernel transpose
// CHECK-NEXT: dfg.yield
// CHECK: dfg.output "y" %1 {shape = [1, 6]}

// -----

// Not if the input has another user. The reshape then goes where its own user is.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "shared input" : tensor<6x!q>
  %a = graph.reshape %x : tensor<2x3x!q>
  %b = graph.add %a, %a : tensor<2x3x!q>
  graph.output "x" %x
  graph.output "b" %b
}
// CHECK-LABEL: dfg.input "shared input" {scale = 0.5} : tensor<6xi8>
// CHECK-NEXT: dfg.region "npu"
// CHECK-NEXT: dfg.kernel copy %0 {operator = "reshape"}
// CHECK-NEXT: dfg.kernel add

// -----

// Any other reshape stays with its producer.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "reshape" : tensor<6xf32>
  %a = graph.quantize %x : tensor<6x!q>
  %b = graph.reshape %a : tensor<2x3x!q>
  %c = graph.add %b, %b : tensor<2x3x!q>
  graph.output "y" %c
}
// CHECK-LABEL: dfg.input "reshape"
// CHECK-NEXT: dfg.region "host"
// CHECK-NEXT: dfg.kernel quantize
// CHECK-NEXT: dfg.kernel copy
// CHECK: dfg.region "npu"

// -----

// State, and a model with no kernels.
graph.model do {
  %x = graph.input "delay" : tensor<2xi8>
  %s = graph.state "last" [1, 2] : tensor<2xi8>
  graph.update %s, %x
  graph.output "y" %s
}
// CHECK-LABEL: "delay"
// CHECK-NEXT: %1 = dfg.state "last" [1, 2] : tensor<2xi8>
// CHECK-NEXT: dfg.update %1, %0
// CHECK-NEXT: dfg.output "y" %1

// -----

// A layer whose smallest tile overflows the working memory falls back to the host.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "deep" : tensor<1x4096x!q>
  %w = graph.constant 1 : tensor<2x4096x!q>
  %b = graph.constant 0 : tensor<2xi32>
  %y = graph.dense %x, %w, %b : tensor<1x2x!q>
  graph.output "y" %y
}
// CHECK-LABEL: "deep"
// DEFAULT-NEXT: dfg.region "npu"
// SMALL-NEXT: dfg.region "host"
// SMALL: reason = "its smallest tile needs 8,{{\d+}} bytes of sram, and Warboy has 4,096"

// -----

// MUST NOT FIRE: the model is partitioned already.
// expected-error {{dfg-partition: it runs only once, and this IR is past that pass}}
dfg.model "warboy" do {}
