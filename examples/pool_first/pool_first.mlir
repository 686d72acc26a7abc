// RUN: npuc-opt %s --load %S/pool_first.py -p pool-first --check-values | filecheck %s

!q = !graph.quant<i8, 0.03, 0>
graph.model do {
  %x = graph.input "x" : tensor<1x32x32x8x!q>

  // CHECK: %[[POOL:.*]] = graph.max_pool %x
  // CHECK-NEXT: graph.unary %[[POOL]] {{.*}}"tanh"} : tensor<1x16x16x8x
  %0 = graph.unary %x {function = "tanh", arithmetic = "real"} : tensor<1x32x32x8x!q> from "tanh"
  %1 = graph.max_pool %0 {size = [2, 2], stride = [2, 2]} : tensor<1x16x16x8x!q> from "pool_1"

  // GELU dips below zero, so it must stay before its pool.
  // CHECK-NEXT: graph.unary {{.*}}"gelu"}
  // CHECK-NEXT: graph.max_pool
  %2 = graph.unary %1 {function = "gelu", arithmetic = "real"} : tensor<1x16x16x8x!q> from "gelu"
  %3 = graph.max_pool %2 {size = [2, 2], stride = [2, 2]} : tensor<1x8x8x8x!q> from "pool_2"
  graph.output "y" %3
}
