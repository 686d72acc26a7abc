// RUN: npuc-opt %s --split-input-file -p lir-prefetch | filecheck %s
// RUN: npuc-opt %s --split-input-file -p 'lir-prefetch{distance=8}' | filecheck %s --check-prefix FAR

// Each load starts before the layer ahead of its own, or as many ahead as the distance says.
lir.program "warboy" do {
  %roomy = lir.buffer "dram" 64
  %far = lir.buffer "dram" 1024 {role = "resident"}
  %x = lir.buffer "sram" 64
  %y = lir.buffer "sram" 128
  %w1 = lir.buffer "sram" 1024
  %w2 = lir.buffer "sram" 1024
  %w3 = lir.buffer "sram" 1024
  %l1 = lir.layer "matmul" "npu" from "1"
  %l2 = lir.layer "matmul" "npu" from "2"
  %l3 = lir.layer "matmul" "npu" from "3"
  lir.part "run" do {
    lir.transfer "load" copy (%far 1024xi8) -> (%w1 1024xi8) for %l1
    lir.mac "pe0" matmul (%x 1x8xf32, %w1 8x32xf32) -> (%y 1x32xf32) for %l1
    lir.transfer "load" copy (%far 1024xi8) -> (%w2 1024xi8) for %l2
    lir.mac "pe0" matmul (%x 1x8xf32, %w2 8x32xf32) -> (%y 1x32xf32) for %l2
    lir.transfer "load" copy (%far 1024xi8) -> (%w3 1024xi8) for %l3
    lir.mac "pe0" matmul (%x 1x8xf32, %w3 8x32xf32) -> (%y 1x32xf32) for %l3
  }
}
// CHECK-LABEL: %roomy =
// CHECK: lir.part
// CHECK-NEXT: lir.transfer {{.*}} for %l1
// CHECK-NEXT: lir.transfer {{.*}} for %l2
// CHECK-NEXT: lir.mac {{.*}} for %l1
// CHECK-NEXT: lir.transfer {{.*}} for %l3
// CHECK-NEXT: lir.mac {{.*}} for %l2
// CHECK-NEXT: lir.mac {{.*}} for %l3
// FAR-LABEL: %roomy =
// FAR: lir.part
// FAR-NEXT: lir.transfer {{.*}} for %l1
// FAR-NEXT: lir.transfer {{.*}} for %l2
// FAR-NEXT: lir.transfer {{.*}} for %l3
// FAR-NEXT: lir.mac {{.*}} for %l1
// FAR-NEXT: lir.mac {{.*}} for %l2
// FAR-NEXT: lir.mac {{.*}} for %l3

// -----

// There is room for two layers' weights, whatever the distance.
lir.program "warboy" {machine = [["memories.sram.size", 2560]]} do {
  %two = lir.buffer "dram" 64
  %far = lir.buffer "dram" 1024 {role = "resident"}
  %x = lir.buffer "sram" 64
  %y = lir.buffer "sram" 128
  %w1 = lir.buffer "sram" 1024
  %w2 = lir.buffer "sram" 1024
  %w3 = lir.buffer "sram" 1024
  %l1 = lir.layer "matmul" "npu" from "1"
  %l2 = lir.layer "matmul" "npu" from "2"
  %l3 = lir.layer "matmul" "npu" from "3"
  lir.part "run" do {
    lir.transfer "load" copy (%far 1024xi8) -> (%w1 1024xi8) for %l1
    lir.mac "pe0" matmul (%x 1x8xf32, %w1 8x32xf32) -> (%y 1x32xf32) for %l1
    lir.transfer "load" copy (%far 1024xi8) -> (%w2 1024xi8) for %l2
    lir.mac "pe0" matmul (%x 1x8xf32, %w2 8x32xf32) -> (%y 1x32xf32) for %l2
    lir.transfer "load" copy (%far 1024xi8) -> (%w3 1024xi8) for %l3
    lir.mac "pe0" matmul (%x 1x8xf32, %w3 8x32xf32) -> (%y 1x32xf32) for %l3
  }
}
// FAR-LABEL: %two =
// FAR: lir.part
// FAR-NEXT: lir.transfer {{.*}} for %l1
// FAR-NEXT: lir.transfer {{.*}} for %l2
// FAR-NEXT: lir.mac {{.*}} for %l1
// FAR-NEXT: lir.transfer {{.*}} for %l3
// FAR-NEXT: lir.mac {{.*}} for %l2
// FAR-NEXT: lir.mac {{.*}} for %l3

// -----

// MUST NOT FIRE: there is room for only one layer's weights.
lir.program "warboy" {machine = [["memories.sram.size", 2048]]} do {
  %tight = lir.buffer "dram" 64
  %far = lir.buffer "dram" 1024 {role = "resident"}
  %x = lir.buffer "sram" 64
  %y = lir.buffer "sram" 128
  %w1 = lir.buffer "sram" 1024
  %w2 = lir.buffer "sram" 1024
  %w3 = lir.buffer "sram" 1024
  %l1 = lir.layer "matmul" "npu" from "1"
  %l2 = lir.layer "matmul" "npu" from "2"
  %l3 = lir.layer "matmul" "npu" from "3"
  lir.part "run" do {
    lir.transfer "load" copy (%far 1024xi8) -> (%w1 1024xi8) for %l1
    lir.mac "pe0" matmul (%x 1x8xf32, %w1 8x32xf32) -> (%y 1x32xf32) for %l1
    lir.transfer "load" copy (%far 1024xi8) -> (%w2 1024xi8) for %l2
    lir.mac "pe0" matmul (%x 1x8xf32, %w2 8x32xf32) -> (%y 1x32xf32) for %l2
    lir.transfer "load" copy (%far 1024xi8) -> (%w3 1024xi8) for %l3
    lir.mac "pe0" matmul (%x 1x8xf32, %w3 8x32xf32) -> (%y 1x32xf32) for %l3
  }
}
// CHECK-LABEL: %tight =
// CHECK: lir.part
// CHECK-NEXT: lir.transfer {{.*}} for %l1
// CHECK-NEXT: lir.mac {{.*}} for %l1
// CHECK-NEXT: lir.transfer {{.*}} for %l2
// CHECK-NEXT: lir.mac {{.*}} for %l2
// CHECK-NEXT: lir.transfer {{.*}} for %l3
// CHECK-NEXT: lir.mac {{.*}} for %l3
