// RUN: npuc-opt %s --split-input-file --verify-diagnostics

graph.model do {
  // expected-error {{bf16 is not an element type of npuc}}
  %x = graph.input "x" : tensor<4xbf16>
}

// -----

graph.model do {
  // expected-error {{i8 is not a tensor}}
  %c = graph.constant 1 : i8
}

// -----

graph.model do {
  // expected-error {{rank 9 is above the limit of 8}}
  %x = graph.input "x" : tensor<1x1x1x1x1x1x1x1x1xi8>
}

// -----

graph.model do {
  // expected-error {{must be fixed and positive}}
  %x = graph.input "x" : tensor<?x4xi8>
}

// -----

graph.model do {
  // expected-error {{every size in the shape [0, 4] must be fixed and positive}}
  %x = graph.input "x" : tensor<0x4xi8>
}

// -----

graph.model do {
  // expected-error {{takes 4,294,967,296 bytes; the limit for a tensor is 1,073,741,824}}
  %c = graph.constant 0 : tensor<65536x65536xi8>
}

// -----

graph.model do {
  // expected-error {{"nchw" is not a layout}}
  %x = graph.input "x" : tensor<4xi8, "nchw">
}

// -----

graph.model do {
  %x = graph.input "x" : tensor<4xi8>
  // expected-error {{graph tensors have no layout}}
  %y = graph.reshape %x : tensor<4xi8, #dfg.strides<[1]>>
}

// -----

graph.model do {
  // expected-error {{float32 cannot be quantised}}
  %x = graph.input "x" : tensor<4x!graph.quant<f32, 0.5, 0>>
}

// -----

graph.model do {
  // expected-error {{the zero point 128 is outside int8}}
  %x = graph.input "x" : tensor<4x!graph.quant<i8, 0.5, 128>>
}

// -----

graph.model do {
  // expected-error {{the scale 0.0 is not positive and finite}}
  %x = graph.input "x" : tensor<4x!graph.quant<i8, 0, 0>>
}

// -----

graph.model do {
  // expected-error {{the scale inf is not positive and finite}}
  %c = graph.constant 0 : tensor<2x!graph.quant<i8, [0.5, inf], 0, axis 0>>
}

// -----

graph.model do {
  // expected-error {{the scales lie on a missing axis, 1}}
  %c = graph.constant 0 : tensor<2x!graph.quant<i8, [0.5, 0.25], 0, axis 1>>
}

// -----

graph.model do {
  // expected-error {{there are 2 scales, not 3}}
  %c = graph.constant 0 : tensor<3x!graph.quant<i8, [0.5, 0.25], 0, axis 0>>
}

// -----

graph.model do {
  // expected-error {{there are 3 zero points, not 2}}
  %c = graph.constant 0 : tensor<2x!graph.quant<i8, [0.5, 0.25], [1, 2, 3], axis 0>>
}

// -----

graph.model do {
  // expected-error {{the input must have a single scale}}
  %x = graph.input "x" : tensor<2x!graph.quant<i8, [0.5, 0.25], 0, axis 0>>
}
