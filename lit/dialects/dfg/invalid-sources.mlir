// RUN: npuc-opt %s --split-input-file --verify-diagnostics

dfg.model "warboy" do {
  dfg.region "host" do {
    %x = dfg.constant 1 : tensor<4xi32>
    // expected-error {{graph.input is not a computing operator}}
    %y = dfg.kernel copy %x {source = #graph.operator<graph.input (i32) -> (i32)>} : tensor<4xi32>
    dfg.yield
  }
}
