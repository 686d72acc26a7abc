// RUN: npuc-opt %s --split-input-file -p 'dfg-partition{target=warboy},dfg-assign-layouts,dfg-tile,dfg-lower' | filecheck %s

// The step is one repeat. It reads its input in place, and what needs no step runs once before it.
!q = !graph.quant<i8, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<1x50x32x!q>
  %h = graph.input "h" : tensor<1x32x!q>
  %old, %term = graph.loop %h, %x {steps = 50, states = 1} : tensor<1x32x!q>, tensor<1x32x!q> from "loop"
  %gain = graph.mul %h, %h : tensor<1x32x!q> from "once"
  %kept = graph.mul %old, %gain : tensor<1x32x!q> from "keep"
  %new = graph.add %kept, %term : tensor<1x32x!q> from "sum"
  %last, %all = graph.end_loop %new, %new {steps = 50, states = 1} : tensor<1x32x!q>, tensor<1x50x32x!q> from "loop"
  graph.output "y" %all
}
// CHECK: [[ONCE:%\d+]] = lir.layer "mul" "npu" from "once"
// CHECK: lir.vector "pe0" mul{{.*}} for [[ONCE]]
// CHECK-NEXT: copy ({{.*}}) -> ([[STATE:%\d+]] 1x32xi8)
// CHECK-NEXT: lir.repeat 50 do {
// CHECK-NEXT: lir.vector "pe0" mul<{{.*}}> ([[STATE]] 1x32xi8,
// CHECK-NEXT: lir.vector "pe0" add<{{.*}} 1x32xi8 step 32) -> ([[NEW:%\d+]] 1x32xi8)
// CHECK-NEXT: copy ([[NEW]] 1x32xi8) -> ({{.*}} step 32)
// CHECK-NEXT: copy ([[NEW]] 1x32xi8) -> ([[STATE]] 1x32xi8)
// CHECK-NEXT: }
