// RUN: npuc-opt %custom %s --split-input-file --verify-diagnostics

graph.model do {
  %x = graph.input "x" : tensor<1xi8>
  // expected-error {{the result must have a single scale}}
  %y = graph.custom lit.Repeat %x : tensor<2x!graph.quant<i8, [0.5, 0.25], 0, axis 0>>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<2xi8>
  // expected-error {{the output must be int8[4], not int16[4]}}
  %y = graph.custom lit.Repeat %x : tensor<4xi16>
}

// -----

// The plugin's shape rule does not expect a scalar.
graph.model do {
  %x = graph.input "x" : tensor<i8>
  // expected-error {{the custom operator lit.Repeat failed in infer: ValueError}}
  %y = graph.custom lit.Repeat %x : tensor<2xi8>
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<2xi8>
  // expected-error {{if it is a custom operator, install its plugin or give it with --load}}
  %y = graph.custom lit.Absent %x : tensor<2xi8>
}
