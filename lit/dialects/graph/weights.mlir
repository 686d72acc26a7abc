// Standard output elides data of more than 64 bytes to a digest. Such a dump still parses.
// RUN: %roundtrip --check-prefixes=CHECK,ELIDED
// A file keeps all the data, and so does --weights.
// RUN: npuc-opt %s -o %t && npuc-opt %t --weights --print-style flat | filecheck %s --check-prefixes=CHECK,WHOLE

graph.model do {
  %small = graph.constant [1, 2, 3, 4, 5, 6, 7, 8] : tensor<8xi64>
  %uniform = graph.constant 5 : tensor<1000xi64>
  %large = graph.constant [1, 2, 3, 4, 5, 6, 7, 8, 9] : tensor<9xi64>
  %scales = graph.constant 0 : tensor<17x!graph.quant<i8, [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2], 0, axis 0>>
}
// CHECK: %small = graph.constant [1, 2, 3, 4, 5, 6, 7, 8] :
// CHECK: %uniform = graph.constant 5 :
// ELIDED: %large = graph.constant blob<"{{[0-9a-f]+}}"> :
// ELIDED: !graph.quant<i8, blob<"{{[0-9a-f]+}}">, 0, axis 0>
// WHOLE: %large = graph.constant blob<"{{[0-9a-f]+}}", "AQAAAAAAAAAC{{.*}}AAkAAAAAAAAA"> :
// WHOLE: !graph.quant<i8, blob<"{{[0-9a-f]+}}", "AACAPwAAgD8{{.*}}AAAEA=">, 0, axis 0>
