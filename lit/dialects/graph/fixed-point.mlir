// RUN: %roundtrip

// An LSTM has three results: every step's hidden state, and the last hidden and cell states.
!x = !graph.quant<i8, 0.5, 3>
!h = !graph.quant<i8, 0.0078125, 0>
!c = !graph.quant<i16, 0.000244140625, 0>
graph.model do {
  %x = graph.input "x" : tensor<1x5x2x!x>
  %w = graph.constant 1 : tensor<4x2x!graph.quant<i8, [0.5, 0.25, 0.5, 0.125], 0, axis 0>>
  %r = graph.constant 2 : tensor<4x1x!graph.quant<i8, 0.5, 0>>
  %b = graph.constant 0 : tensor<4xi32>
  %h = graph.state "hidden" 0 : tensor<1x1x!h>
  %c = graph.state "cell" 0 : tensor<1x1x!c>
  %y, %hn, %cn = graph.lstm %x, %w, %r, %b, %h, %c {cell_clip = 2.5} : tensor<1x5x1x!h>, tensor<1x1x!h>, tensor<1x1x!c>
  graph.update %h, %hn
  graph.update %c, %cn
  graph.output "y" %y
}
// CHECK: %y, %hn, %cn = graph.lstm %x, %w, %r, %b, %h, %c {cell_clip = 2.5} : tensor<1x5x1x!graph.quant<i8, 0.0078125, 0>>,
// CHECK-NEXT: graph.update %h, %hn

// -----

// A dynamic-range layer, and one of 16 bits with a 64-bit bias.
!wide = !graph.quant<i16, 0.5, 0>
graph.model do {
  %x = graph.input "x" : tensor<1x2x2x3xf32>
  %w = graph.constant 1 : tensor<2x1x1x3x!graph.quant<i8, 0.5, 0>>
  %b = graph.constant 0 : tensor<2xf32>
  %y = graph.conv %x, %w, %b {ranging = "symmetric"} : tensor<1x2x2x2xf32>
  %q = graph.quantize %x : tensor<1x2x2x3x!wide>
  %long = graph.constant 0 : tensor<2xi64>
  %z = graph.conv %q, %w, %long {rounding = "short"} : tensor<1x2x2x2x!wide>
  %big = graph.resize_linear %z {stepped = true} : tensor<1x3x5x2x!wide>
  graph.output "y" %y
  graph.output "big" %big
}
// CHECK: %y = graph.conv %x, %w, %b {ranging = "symmetric"} : tensor<1x2x2x2xf32>
// CHECK: %z = graph.conv %q, %w, %long {rounding = "short"} : tensor<1x2x2x2x!graph.quant<i16, 0.5, 0>>
// CHECK-NEXT: %big = graph.resize_linear %z {stepped = true} : tensor<1x3x5x2x!graph.quant<i16, 0.5, 0>>
