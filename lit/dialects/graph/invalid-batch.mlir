// RUN: npuc-opt %s --split-input-file --verify-diagnostics

// expected-error {{the batch size is 0}}
graph.model {batch = 0} do {
  %x = graph.input "x" : tensor<4xf32>
  graph.output "y" %x
}
