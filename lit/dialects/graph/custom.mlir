// RUN: %roundtrip_custom

// A plugin's operator is written as a kernel is, with its defaults left out.
graph.model do {
  %x = graph.input "x" : tensor<2xi8>
  %y = graph.custom lit.Repeat<times = 3> %x : tensor<6xi8>
  %z = graph.custom lit.Repeat<times = 2> %x : tensor<4xi8>
}
// CHECK: %y = graph.custom lit.Repeat<times = 3> %x : tensor<6xi8>
// CHECK-NEXT: %z = graph.custom lit.Repeat %x : tensor<4xi8>
