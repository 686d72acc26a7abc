// RUN: npuc-opt %s --split-input-file --verify-diagnostics

graph.model do {
  %x = graph.constant 1 : tensor<4xf32>
  // expected-error {{its work is negative}}
  %y = graph.foreign %x {operator = "Det", runtime = "onnxruntime", model = blob<"0123456789abcdef">, macs = -1} : tensor<4xf32>
}
