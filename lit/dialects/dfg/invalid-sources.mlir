// RUN: npuc-opt %s --split-input-file --verify-diagnostics

dfg.model "warboy" do {
  dfg.region "host" do {
    %x = dfg.constant 1 : tensor<4xi32>
    // expected-error {{its source has other element types than its kernel}}
    %y = dfg.kernel copy %x {source = #graph.operator<graph.reshape (f32) -> (f32)>} : tensor<4xi32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "host" do {
    %x = dfg.constant 1 : tensor<4xi32>
    // expected-error {{its source gives clip<clamp = [0, 6]>; a pass that changes a host kernel must change its source}}
    %y = dfg.kernel clip<clamp = [0, 5]> %x {source = #graph.operator<graph.clamp {clamp = [0, 6]} (i32) -> (i32)>} : tensor<4xi32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "host" do {
    %x = dfg.constant 1 : tensor<4xi32>
    // expected-error {{its source, graph.select: }}
    %y = dfg.kernel copy %x {source = #graph.operator<graph.select (i32) -> (i32)>} : tensor<4xi32>
    dfg.yield
  }
}

// -----

dfg.model "warboy" do {
  dfg.region "host" do {
    %x = dfg.constant 1 : tensor<4xi32>
    // expected-error {{graph.input is not a computing operator}}
    %y = dfg.kernel copy %x {source = #graph.operator<graph.input (i32) -> (i32)>} : tensor<4xi32>
    dfg.yield
  }
}
