// RUN: %roundtrip

// A loop that starts on the NPU and ends on the host.
dfg.model "warboy" do {
  %x = dfg.input "two_regions" : tensor<1x5x4xi8>
  %near = dfg.region "npu" : tensor<1x4xi8> do {
    %step = dfg.loop %x {steps = 5} : tensor<1x4xi8>
    dfg.yield %step
  }
  %far = dfg.region "host" : tensor<1x5x4xi8> do {
    %y = dfg.kernel clip<clamp = [0, 6]> %near : tensor<1x4xi8>
    %all = dfg.end_loop %y {steps = 5} : tensor<1x5x4xi8>
    dfg.yield %all
  }
  dfg.output "y" %far
}
// CHECK: %step = dfg.loop %x {steps = 5} : tensor<1x4xi8>
// CHECK: %all = dfg.end_loop %y {steps = 5} : tensor<1x5x4xi8>
