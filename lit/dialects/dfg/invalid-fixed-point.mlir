// RUN: npuc-opt %s --split-input-file --verify-diagnostics

// The kernels that compute on codes, and those with weights.

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x4xi8>
    %a = dfg.constant 1 : tensor<2x4xi8>
    %b = dfg.constant 1 : tensor<2xi32>
    %c = dfg.constant 1 : tensor<1x2xi32>
    // expected-error {{dense: the output must be int8[1x2], not int8[1x3]}}
    %y = dfg.kernel dense %x, %a, %b, %c : tensor<1x3xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x4xi8>
    %a = dfg.constant 1 : tensor<2x4xi8>
    %b = dfg.constant 1 : tensor<2xi32>
    %c = dfg.constant 1 : tensor<1x2xi32>
    // expected-error {{dense: the clamp [6, 0] is empty}}
    %y = dfg.kernel dense<clamp = [6, 0]> %x, %a, %b, %c : tensor<1x2xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x4xi8>
    %a = dfg.constant 1 : tensor<2x4xi32>
    %b = dfg.constant 1 : tensor<2xi32>
    %c = dfg.constant 1 : tensor<1x2xi32>
    // expected-error {{dense: the filter must hold quantised codes, not int32}}
    %y = dfg.kernel dense %x, %a, %b, %c : tensor<1x2xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x4xi8>
    %a = dfg.constant 1 : tensor<2x4xi8>
    %b = dfg.constant 1 : tensor<2xi32>
    %c = dfg.constant 1 : tensor<1x2xi32>
    // expected-error {{dense: the output's zero point 128 is outside int8}}
    %y = dfg.kernel dense<output_zero = 128> %x, %a, %b, %c : tensor<1x2xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x4xi8>
    %a = dfg.constant 1 : tensor<2x4xi8>
    %b = dfg.constant 1 : tensor<2xi64>
    %c = dfg.constant 1 : tensor<1x2xi32>
    // expected-error {{dense: the bias must be int32[2], not int64[2]}}
    %y = dfg.kernel dense %x, %a, %b, %c : tensor<1x2xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x4xf32>
    %a = dfg.constant 1 : tensor<8xf32>
    %b = dfg.constant 1 : tensor<2xf32>
    // expected-error {{dense: the filter must have rank 2, not 1}}
    %y = dfg.kernel dense %x, %a, %b : tensor<1x2xf32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x4xf32>
    %a = dfg.constant 1 : tensor<2x4xf32>
    %b = dfg.constant 1 : tensor<2xi32>
    // expected-error {{dense: the bias must be float32[2], not int32[2]}}
    %y = dfg.kernel dense %x, %a, %b : tensor<1x2xf32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x4xf32>
    %a = dfg.constant 1 : tensor<2x4xui8>
    %b = dfg.constant 1 : tensor<2xf32>
    // expected-error {{hybrid: the filter must be int8[2x4], not uint8[2x4]}}
    %y = dfg.kernel hybrid<operator = "dense", ranging = "symmetric"> %x, %a, %b, %b : tensor<1x2xf32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x4xf32>
    %a = dfg.constant 1 : tensor<2x4xi8>
    %b = dfg.constant 1 : tensor<2xf32>
    %c = dfg.constant 1 : tensor<3xf32>
    // expected-error {{hybrid: the scale table must be float32[2], not float32[3]}}
    %y = dfg.kernel hybrid<operator = "dense", ranging = "symmetric"> %x, %a, %b, %c : tensor<1x2xf32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<2x2xf32>
    // expected-error {{matmul: it takes 2 or 3 inputs, not 1}}
    %y = dfg.kernel matmul %x : tensor<2x2xf32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<2x3xf32>
    %a = dfg.constant 1 : tensor<3x4xf32>
    // expected-error {{matmul: the output must be float32[2x4], not float32[2x3]}}
    %y = dfg.kernel matmul %x, %a : tensor<2x3xf32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<2x2xi32>
    // expected-error {{matmul: the clamp [0.5, 6] lies between values of int32}}
    %y = dfg.kernel matmul<clamp = [0.5, 6]> %x, %x : tensor<2x2xi32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<2x2xi8>
    %a = dfg.constant 1 : tensor<2x2xui8>
    %b = dfg.constant 1 : tensor<1x2xi32>
    // expected-error {{matmul: the operand's zero point -1 is outside uint8}}
    %y = dfg.kernel matmul<input_zeros = [0, -1]> %x, %a, %b : tensor<2x2xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<2x2xi8>
    %a = dfg.constant 1 : tensor<1x2xi32>
    // expected-error {{matmul: the scale table must be float32[1], not int32[1x2]}}
    %y = dfg.kernel matmul<rounding = "even"> %x, %x, %a : tensor<2x2xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<2x1xi8>
    %a = dfg.constant 1 : tensor<3xi8>
    // expected-error {{mul: the output must be int8[2x3], not int8[2x1]}}
    %y = dfg.kernel mul<input_zeros = [0, 0], multiplier = [1073741824, 0]> %x, %a : tensor<2x1xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xf32>
    // expected-error {{requantize: the input must hold quantised codes, not float32}}
    %y = dfg.kernel requantize<input_zeros = [0], multiplier = [1073741824, 0]> %x : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{requantize: the output must hold quantised codes, not int32}}
    %y = dfg.kernel requantize<input_zeros = [0], multiplier = [1073741824, 0]> %x : tensor<4xi32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{requantize: the clamp [1, -1] is empty}}
    %y = dfg.kernel requantize<input_zeros = [0], multiplier = [1073741824, 0], clamp = [1, -1]> %x : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{add: the multiplier [1073741824, 40] is out of range}}
    %y = dfg.kernel add<input_zeros = [0, 0], multiplier = [1073741824, 0], input_multipliers = [[1073741824, 0], [1073741824, 40]]> %x, %x : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{prelu: the multiplier [1073741824, 40] is out of range}}
    %y = dfg.kernel prelu<input_zeros = [0, 0], multiplier = [1073741824, 0], positive_multiplier = [1073741824, 40]> %x, %x : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    %a = dfg.constant 1 : tensor<255xi8>
    // expected-error {{lookup: the table must be int8[256], not int8[255]}}
    %y = dfg.kernel lookup %x, %a : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    %a = dfg.constant 1 : tensor<256xi8>
    // expected-error {{lookup: the output must be int8[4], not int8[2x2]}}
    %y = dfg.kernel lookup %x, %a : tensor<2x2xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xf32>
    // expected-error {{quantize: the quantised tensor's zero point 256 is outside uint8}}
    %y = dfg.kernel quantize<scale = 0.5, zero_point = 256> %x : tensor<4xui8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<2x3xi8>
    // expected-error {{sum: the output must be int8[2x1], not int8[2]}}
    %y = dfg.kernel sum<axes = [1], multiplier = [1073741824, 0]> %x : tensor<2xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xf32>
    // expected-error {{sum: the input must hold quantised codes, not float32}}
    %y = dfg.kernel sum<axes = [0], multiplier = [1073741824, 0]> %x : tensor<1xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{sum: the output must hold quantised codes, not int32}}
    %y = dfg.kernel sum<axes = [0], multiplier = [1073741824, 0]> %x : tensor<1xi32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{sum: the multiplier [1073741824, 40] is out of range}}
    %y = dfg.kernel sum<axes = [0], multiplier = [1073741824, 40]> %x : tensor<1xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{sum: the clamp [6, 0] is empty}}
    %y = dfg.kernel sum<axes = [0], multiplier = [1073741824, 0], clamp = [6, 0]> %x : tensor<1xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x2x2x1xf32>
    // expected-error {{resize_codes: the input must hold quantised codes, not float32}}
    %y = dfg.kernel resize_codes<rows = [0], columns = [0], row_shares = [0], column_shares = [0]> %x : tensor<1x1x1x1xf32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x2x2x1xi8>
    // expected-error {{resize_codes: it needs a share for each row and column}}
    %y = dfg.kernel resize_codes<rows = [0, 1], columns = [0], row_shares = [0], column_shares = [0]> %x : tensor<1x2x1x1xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<i8>
    // expected-error {{softmax: it needs an axis}}
    %y = dfg.kernel softmax<multiplier = [1073741824, 0]> %x : tensor<i8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{softmax: the output must be int8[4], not int8[3]}}
    %y = dfg.kernel softmax<multiplier = [1073741824, 0]> %x : tensor<3xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{softmax: the multiplier [1073741824, 40] is out of range}}
    %y = dfg.kernel softmax<multiplier = [1073741824, 40]> %x : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{softmax16: the input must be int16[4], not int8[4]}}
    %y = dfg.kernel softmax16<multiplier = [1073741824, 0]> %x : tensor<4xi16>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi16>
    // expected-error {{softmax16: the output must be int16[4], not int8[4]}}
    %y = dfg.kernel softmax16<multiplier = [1073741824, 0]> %x : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi16>
    // expected-error {{softmax16: the multiplier [1073741824, 40] is out of range}}
    %y = dfg.kernel softmax16<multiplier = [1073741824, 40]> %x : tensor<4xi16>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{unit_length: the output must be int8[4], not uint8[4]}}
    %y = dfg.kernel unit_length %x : tensor<4xui8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi16>
    // expected-error {{unit_length: it takes 8 bits, not int16}}
    %y = dfg.kernel unit_length %x : tensor<4xi16>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{unit_length: the input's zero point 128 is outside int8}}
    %y = dfg.kernel unit_length<input_zero = 128> %x : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x5x1xf32>
    // expected-error {{lstm: it takes 6 inputs and has 3 outputs}}
    %y = dfg.kernel lstm %x : tensor<1x5x1xf32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x5x1xf32>
    %a = dfg.constant 1 : tensor<4x1xf32>
    %b = dfg.constant 1 : tensor<4xf32>
    %c = dfg.constant 1 : tensor<1x1xf32>
    // expected-error {{lstm: the cell's clip, -1.5, is negative}}
    %y:3 = dfg.kernel lstm<cell_clip = -1.5> %x, %a, %a, %b, %c, %c : tensor<1x5x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<5x1xf32>
    %a = dfg.constant 1 : tensor<4x1xf32>
    %b = dfg.constant 1 : tensor<4xf32>
    %c = dfg.constant 1 : tensor<1x1xf32>
    // expected-error {{lstm: the input must have rank 3, not 2}}
    %y:3 = dfg.kernel lstm %x, %a, %a, %b, %c, %c : tensor<1x5x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x5x1xf32>
    %a = dfg.constant 1 : tensor<4x1xf32>
    %b = dfg.constant 1 : tensor<4xf32>
    %c = dfg.constant 1 : tensor<1x1xf32>
    // expected-error {{lstm: the recurrent filter must have rank 2, not 1}}
    %y:3 = dfg.kernel lstm %x, %a, %b, %b, %c, %c : tensor<1x5x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x5x1xf32>
    %a = dfg.constant 1 : tensor<4x1xf32>
    %b = dfg.constant 1 : tensor<3xf32>
    %c = dfg.constant 1 : tensor<1x1xf32>
    // expected-error {{lstm: the bias must be float32[4], not float32[3]}}
    %y:3 = dfg.kernel lstm %x, %a, %a, %b, %c, %c : tensor<1x5x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x5x1xi8>
    %a = dfg.constant 1 : tensor<4x1xi8>
    %b = dfg.constant 1 : tensor<4xi32>
    %c = dfg.constant 1 : tensor<1x1xi8>
    %d = dfg.constant 1 : tensor<1x1xi16>
    // expected-error {{fixed_lstm: the input's zero point 128 is outside int8}}
    %y:3 = dfg.kernel fixed_lstm<input_multipliers = [[1073741824, 0], [1073741824, 0], [1073741824, 0], [1073741824, 0]], recurrent_multipliers = [[1073741824, 0], [1073741824, 0], [1073741824, 0], [1073741824, 0]], hidden_multiplier = [1073741824, 0], cell_integer_bits = 3, input_zero = 128> %x, %a, %a, %b, %c, %d : tensor<1x5x1xi8>, tensor<1x1xi8>, tensor<1x1xi16>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x5x1xi8>
    %a = dfg.constant 1 : tensor<4x1xi8>
    %b = dfg.constant 1 : tensor<4xi32>
    %c = dfg.constant 1 : tensor<1x1xi8>
    %d = dfg.constant 1 : tensor<1x1xi16>
    // expected-error {{fixed_lstm: it needs two multipliers for each gate}}
    %y:3 = dfg.kernel fixed_lstm<input_multipliers = [[1073741824, 0]], recurrent_multipliers = [[1073741824, 0], [1073741824, 0], [1073741824, 0], [1073741824, 0]], hidden_multiplier = [1073741824, 0], cell_integer_bits = 3> %x, %a, %a, %b, %c, %d : tensor<1x5x1xi8>, tensor<1x1xi8>, tensor<1x1xi16>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x5x1xi8>
    %a = dfg.constant 1 : tensor<4x1xi8>
    %b = dfg.constant 1 : tensor<4xi32>
    %c = dfg.constant 1 : tensor<1x1xi8>
    %d = dfg.constant 1 : tensor<1x1xi16>
    // expected-error {{fixed_lstm: the multiplier [1073741824, 40] is out of range}}
    %y:3 = dfg.kernel fixed_lstm<input_multipliers = [[1073741824, 0], [1073741824, 0], [1073741824, 0], [1073741824, 0]], recurrent_multipliers = [[1073741824, 0], [1073741824, 0], [1073741824, 0], [1073741824, 0]], hidden_multiplier = [1073741824, 40], cell_integer_bits = 3> %x, %a, %a, %b, %c, %d : tensor<1x5x1xi8>, tensor<1x1xi8>, tensor<1x1xi16>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x5x1xi8>
    %a = dfg.constant 1 : tensor<4x1xi8>
    %b = dfg.constant 1 : tensor<4xi32>
    %c = dfg.constant 1 : tensor<1x1xi8>
    %d = dfg.constant 1 : tensor<1x1xi16>
    // expected-error {{fixed_lstm: the cell's scale must be from 2^-15 to 2^-9}}
    %y:3 = dfg.kernel fixed_lstm<input_multipliers = [[1073741824, 0], [1073741824, 0], [1073741824, 0], [1073741824, 0]], recurrent_multipliers = [[1073741824, 0], [1073741824, 0], [1073741824, 0], [1073741824, 0]], hidden_multiplier = [1073741824, 0], cell_integer_bits = 7> %x, %a, %a, %b, %c, %d : tensor<1x5x1xi8>, tensor<1x1xi8>, tensor<1x1xi16>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x5x1xi8>
    %a = dfg.constant 1 : tensor<4x1xi8>
    %b = dfg.constant 1 : tensor<4xi32>
    %c = dfg.constant 1 : tensor<1x1xi8>
    %d = dfg.constant 1 : tensor<1x1xi16>
    // expected-error {{fixed_lstm: the cell's clip, 32768, is outside int16}}
    %y:3 = dfg.kernel fixed_lstm<input_multipliers = [[1073741824, 0], [1073741824, 0], [1073741824, 0], [1073741824, 0]], recurrent_multipliers = [[1073741824, 0], [1073741824, 0], [1073741824, 0], [1073741824, 0]], hidden_multiplier = [1073741824, 0], cell_integer_bits = 3, cell_clip = 32768> %x, %a, %a, %b, %c, %d : tensor<1x5x1xi8>, tensor<1x1xi8>, tensor<1x1xi16>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x4xi8>
    %a = dfg.constant 1 : tensor<2x4xi8>
    %b = dfg.constant 1 : tensor<2xi32>
    %c = dfg.constant 1 : tensor<1x2xi32>
    // expected-error {{dense: an int32 output needs the rounding "up" and no zero point}}
    %y = dfg.kernel dense %x, %a, %b, %c : tensor<1x2xi32>
    dfg.yield
  }
}
