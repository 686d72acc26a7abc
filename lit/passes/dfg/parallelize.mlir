// RUN: npuc-opt %s --split-input-file --verify-diagnostics -p 'dfg-parallelize{dp=2},dfg-assign-layouts,dfg-tile' | filecheck %s

// Each PE takes two of the four samples.
dfg.model "warboy-2pe" do {
  %x = dfg.input "batch" : tensor<4x2x2x4xi8>
  dfg.region "npu" do {
    %y = dfg.kernel max_pool<size = [1, 1]> %x : tensor<4x2x2x4xi8>
    dfg.yield
  }
}
// CHECK: dfg.model "warboy-2pe" {{.*}}dp = 2
// CHECK: dfg.kernel max_pool{{.*}}tile = [2, 2, 2, 4]{{.*}}engines = ["pe0", "pe1"]

// -----

// MUST NOT FIRE {dp=1}: those are the defaults. With two groups, a lone sample gets one.
dfg.model "warboy-2pe" do {
  %x = dfg.input "lone" : tensor<1x256x256x16xi8>
  dfg.region "npu" do {
    %y = dfg.kernel max_pool<size = [1, 1]> %x : tensor<1x256x256x16xi8>
    dfg.yield
  }
}
// CHECK: "lone"
// CHECK: dfg.kernel max_pool{{.*}}engines = ["pe0"]

// -----

// expected-error {{dp_size 2 and tp_size 0 do not divide the 1 PE of axon}}
dfg.model "axon" do {
}

// -----

// expected-error {{dp must be positive, and tp zero or more}}
dfg.model "axon" {dp = 0} do {
}
