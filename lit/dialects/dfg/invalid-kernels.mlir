// RUN: npuc-opt %s --split-input-file --verify-diagnostics

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{unknown kernel 'cpy'; did you mean 'copy'?}}
    %y = dfg.kernel cpy %x : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{copy: unknown parameter 'fast'}}
    %y = dfg.kernel copy<fast = true> %x : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{clip: clamp is missing}}
    %y = dfg.kernel clip %x : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    %c = dfg.constant 1 : tensor<4xi8>
    // expected-error {{copy: it takes 1 input, not 2}}
    %y = dfg.kernel copy %x, %c : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{copy: it has 1 output, not 0}}
    dfg.kernel copy %x
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{it needs at least one staging buffer}}
    %y = dfg.kernel copy %x {buffers = 0} : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{within [4]}}
    %y = dfg.kernel copy %x {tile = [8]} : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<2x4xi8>
    // expected-error {{the tile [1, 2] is not a multiple of [1, 4] within [2, 4]}}
    %y = dfg.kernel softmax<multiplier = [1073741824, 0]> %x {tile = [1, 2]} : tensor<2x4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{the output must be int8[4], not int16[4]}}
    %y = dfg.kernel clip<clamp = [0, 6]> %x : tensor<4xi16>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x4xi8>
    %w = dfg.constant 1 : tensor<2x4xi8>
    %b = dfg.constant 1 : tensor<2xi32>
    // expected-error {{dense: it takes 4 inputs, not 3}}
    %y = dfg.kernel dense %x, %w, %b : tensor<1x2xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x4xi8>
    %w = dfg.constant 1 : tensor<2x4xi8>
    %b = dfg.constant 1 : tensor<2xf32>
    // expected-error {{a float output needs float operands}}
    %y = dfg.kernel dense %x, %w, %b : tensor<1x2xf32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x4xi8>
    %w = dfg.constant 1 : tensor<2x4xi8>
    %b = dfg.constant 1 : tensor<2xi32>
    %scales = dfg.constant 1 : tensor<1x2xi32>
    // expected-error {{the input's zero point 200 is outside int8}}
    %y = dfg.kernel dense<input_zero = 200> %x, %w, %b, %scales : tensor<1x2xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x4xi8>
    %w = dfg.constant 1 : tensor<2x4xi8>
    %b = dfg.constant 1 : tensor<2xi32>
    %scales = dfg.constant 1 : tensor<1x2xi32>
    // expected-error {{it needs 1 weight zero point a channel}}
    %y = dfg.kernel dense<weight_zero = [1, 2, 3]> %x, %w, %b, %scales : tensor<1x2xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x4xi8>
    %w = dfg.constant 1 : tensor<2x4xi8>
    %b = dfg.constant 1 : tensor<2xi32>
    %scales = dfg.constant 1 : tensor<1x2xi32>
    // expected-error {{the scale table must be float64[1], not int32[1x2]}}
    %y = dfg.kernel dense<rounding = "away"> %x, %w, %b, %scales : tensor<1x2xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    %c = dfg.constant 1 : tensor<4xi8>
    // expected-error {{it needs one zero point for each input}}
    %y = dfg.kernel mul<input_zeros = [0], multiplier = [1073741824, 0]> %x, %c : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{the multiplier [1, 40] is out of range}}
    %y = dfg.kernel requantize<input_zeros = [0], multiplier = [1, 40]> %x : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xf32>
    %c = dfg.constant 1 : tensor<256xi8>
    // expected-error {{the input must hold quantised codes, not float32}}
    %y = dfg.kernel lookup %x, %c : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{the scale 0.0 is not positive and finite}}
    %y = dfg.kernel dequantize<scale = 0> %x : tensor<4xf32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{the real tensor must be float32[4], not int8[4]}}
    %y = dfg.kernel quantize<scale = 1> %x : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant true : tensor<1x2x2x1xi1>
    // expected-error {{it takes numbers, not bool}}
    %y = dfg.kernel max_pool<size = [2, 2]> %x : tensor<1x1x1x1xi1>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi16>
    // expected-error {{it takes 8 bits, not int16}}
    %y = dfg.kernel softmax<multiplier = [1073741824, 0]> %x : tensor<4xi16>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{it cannot give int32}}
    %y = dfg.kernel softmax<multiplier = [1073741824, 0]> %x : tensor<4xi32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{the input's scale is too small for a fixed-point softmax}}
    %y = dfg.kernel softmax<multiplier = [1073741824, -1]> %x : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "generic" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{it takes rows of uint8}}
    %y = dfg.kernel unpack_int4 %x : tensor<8xi8>
    dfg.yield
  }
}

// -----

dfg.model "generic" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xui8>
    // expected-error {{the output must}}
    %y = dfg.kernel unpack_int4 %x : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "generic" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xf32>
    %mask = dfg.constant 1 : tensor<4xi8>
    // expected-error {{the side input must}}
    %y = dfg.kernel masked_softmax %x, %mask : tensor<4xf32>
    dfg.yield
  }
}

// -----

dfg.model "generic" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xf32>
    %mask = dfg.constant 1 : tensor<2x4xf32>
    // expected-error {{the output must}}
    %y = dfg.kernel masked_softmax %x, %mask : tensor<4xf32>
    dfg.yield
  }
}
