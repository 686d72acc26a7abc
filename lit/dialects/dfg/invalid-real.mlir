// RUN: npuc-opt %s --split-input-file --verify-diagnostics

// The kernels on reals and plain numbers, and those that only move elements.

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant true : tensor<4xi1>
    // expected-error {{clip: it takes numbers, not bool}}
    %y = dfg.kernel clip<clamp = [0, 1]> %x : tensor<4xi1>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xf32>
    // expected-error {{unary: the output must be float32[4], not int32[4]}}
    %y = dfg.kernel unary<function = "abs"> %x : tensor<4xi32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{unary: it needs a scale and a zero point for each operand, or none}}
    %y = dfg.kernel unary<function = "exp", scales = [0.5], zeros = [0]> %x : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{unary: the scale -0.5 is negative or not finite}}
    %y = dfg.kernel unary<function = "exp", scales = [0.5, -0.5], zeros = [0, 0]> %x : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{unary: the operand must hold quantised codes, not float32}}
    %y = dfg.kernel unary<function = "exp", scales = [0.5, 0.5], zeros = [0, 0]> %x : tensor<4xf32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xf32>
    // expected-error {{unary: the clamp [6, 0] is empty}}
    %y = dfg.kernel unary<function = "exp", clamp = [6, 0]> %x : tensor<4xf32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    %a = dfg.constant 1 : tensor<4xui8>
    %b = dfg.constant true : tensor<4xi1>
    // expected-error {{select: the second choice must be int8[4], not uint8[4]}}
    %y = dfg.kernel select %x, %a, %b : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{select: the condition must be bool[4], not int8[4]}}
    %y = dfg.kernel select %x, %x, %x : tensor<4xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<2x3xi8>
    // expected-error {{transpose: the output must be int8[3x2], not int8[2x3]}}
    %y = dfg.kernel transpose<permutation = [1, 0]> %x : tensor<2x3xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xi8>
    // expected-error {{slice: the output must be int8[2], not uint8[2]}}
    %y = dfg.kernel slice<start = [0], step = [1]> %x : tensor<2xui8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xf32>
    // expected-error {{normalize: the output must be float32[4], not float32[1]}}
    %y = dfg.kernel normalize<norm = "rms", axes = [0]> %x : tensor<1xf32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xf32>
    // expected-error {{real_softmax: the output must be float32[4], not float64[4]}}
    %y = dfg.kernel real_softmax %x : tensor<4xf64>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x4x4x1xi8>
    // expected-error {{max_pool: the output must be int8[1x3x3x1], not int8[1x2x2x1]}}
    %y = dfg.kernel max_pool<size = [2, 2]> %x : tensor<1x2x2x1xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<2x2xi8>
    // expected-error {{resize_nearest: the input must have rank 4, not 2}}
    %y = dfg.kernel resize_nearest<rows = [0], columns = [0]> %x : tensor<1x1xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x2x2x1xi8>
    // expected-error {{resize_nearest: the output must be int8[1x2x1x1], not int8[1x1x1x1]}}
    %y = dfg.kernel resize_nearest<rows = [0, 1], columns = [0]> %x : tensor<1x1x1x1xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<1x2x2x1xi8>
    // expected-error {{resize_nearest: a source lies outside the input}}
    %y = dfg.kernel resize_nearest<rows = [0], columns = [2]> %x : tensor<1x1x1x1xi8>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4xf32>
    // expected-error {{foreign: its last input must be a model's bytes}}
    %y = dfg.kernel foreign<runtime = "litert"> %x : tensor<4xf32>
    dfg.yield
  }
}
