// RUN: npuc-opt %s --split-input-file --verify-diagnostics -p graph-cache-as-state | filecheck %s

// The model takes the cache in the codes in which it gives it, so the state holds codes.
// CHECK-LABEL: "codes"
// CHECK: [[OLD:%.*]] = graph.state "past_key_values.0.key" -3 : tensor<3x2x!graph.quant<i8, 0.5, -3>>
// CHECK-NEXT: [[ALL:%.*]] = graph.concat [[OLD]], %new
// CHECK: [[KEPT:%.*]] = graph.slice [[ALL]] {start = [1, 0]
// CHECK-NEXT: graph.update [[OLD]], [[KEPT]]
// CHECK-NOT: present
graph.model do {
  %new = graph.input "codes" : tensor<1x2x!graph.quant<i8, 0.5, -3>>
  %past = graph.input "past_key_values.0.key" : tensor<3x2xf32>
  %old = graph.quantize %past {ties = "even"} : tensor<3x2x!graph.quant<i8, 0.5, -3>>
  %all = graph.concat %old, %new {axis = 0} : tensor<4x2x!graph.quant<i8, 0.5, -3>>
  %present = graph.dequantize %all : tensor<4x2xf32>
  graph.output "y" %all
  graph.output "present.0.key" %present
}

// -----

// MUST NOT FIRE: no input is a cache.
// CHECK-LABEL: "plain"
// CHECK-NEXT: graph.output "present"
graph.model do {
  %x = graph.input "plain" : tensor<3x2xf32>
  graph.output "present" %x
}

// -----

// expected-error {{the input 'past.0' has no output of its name with `present`}}
graph.model do {
  %x = graph.input "past.0" : tensor<3x2xf32>
  graph.output "y" %x
}
