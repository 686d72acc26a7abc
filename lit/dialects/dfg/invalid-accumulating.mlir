// RUN: npuc-opt %s --split-input-file --verify-diagnostics

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4x4xi8>
    // expected-error {{dense_accumulate: it cannot take 2 inputs}}
    %y = dfg.kernel dense_accumulate %x, %x : tensor<4x4xi32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4x4xi8>
    // expected-error {{the partial sums must be int32[4x4], not int8[4x4]}}
    %y = dfg.kernel dense_accumulate %x, %x, %x : tensor<4x4xi32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "npu" do {
    %x = dfg.constant 1 : tensor<4x4xi8>
    // expected-error {{the operand's zero point 300 is outside int8}}
    %y = dfg.kernel matmul_accumulate<input_zeros = [300, 0], first = true> %x, %x : tensor<4x4xi32>
    dfg.yield
  }
}
