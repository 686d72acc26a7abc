// RUN: npuc-opt %s -p 'dfg-partition,dfg-assign-layouts,dfg-batch{size=2}' | filecheck %s --check-prefixes=CHECK,TWO
// RUN: npuc-opt %s -p 'dfg-partition,dfg-assign-layouts,dfg-batch{size=3}' | filecheck %s --check-prefixes=CHECK,THREE
// RUN: not npuc-opt %s -p 'dfg-partition,dfg-assign-layouts,dfg-tile,dfg-batch{size=2}' 2>&1 | filecheck %s --check-prefix=TILED

// TILED: dfg-batch: it must run before dfg-tile

// MUST NOT FIRE {size=1}: for one sample, even the moves and layouts stay.
// Otherwise they go, and views are copies again. Warboy's softmax takes 2 samples at most.
!q = !graph.quant<i8, 0.5, 0>
!p = !graph.quant<i8, 0.00390625, -128>
graph.model do {
  %x = graph.input "x" : tensor<1x2x2x!q>
  %a = graph.add %x, %x : tensor<1x2x2x!q>
  %b = graph.reshape %a : tensor<1x4x!q>
  %c = graph.softmax %b : tensor<1x4x!p>
  %d = graph.reshape %c : tensor<4x!p>
  graph.output "y" %d
}
// TWO: dfg.input "x" {scale = 0.5} : tensor<2x2x2xi8>
// THREE: dfg.input "x" {scale = 0.5} : tensor<3x2x2xi8>
// CHECK-NEXT: dfg.region "npu"
// CHECK-NEXT: dfg.kernel add
// CHECK-NEXT: dfg.kernel copy
// TWO-NEXT: dfg.kernel softmax{{.*}} : tensor<2x4xi8>
// THREE-COUNT-3: dfg.kernel slice
// THREE-COUNT-3: dfg.kernel softmax{{.*}} : tensor<1x4xi8>
// THREE-NEXT: dfg.kernel concat<axis = 0>{{.*}} : tensor<3x4xi8>
// CHECK-NEXT: dfg.yield
// TWO: dfg.output "y" %1 {shape = [8],
// THREE: dfg.output "y" %1 {shape = [12],
