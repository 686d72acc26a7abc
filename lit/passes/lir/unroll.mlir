// RUN: npuc-opt %s --split-input-file --verify-diagnostics -p lir-unroll | filecheck %s

// Views move on by their steps, rings turn, and each iteration keeps its wait.
lir.program "warboy" do {
  %image = lir.buffer "sram" 64
  %rows = lir.buffer "sram" 24
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    lir.repeat 3 do {
      lir.wait "shuffle" {on = "shuffle", lag = 1}
      lir.transfer "shuffle" copy (%image 2x8xi8 step 16) -> (%rows 2x8xi8 ring [0, 3, 0, 2]) for %l
    }
  }
}
// CHECK-LABEL: %image =
// CHECK: lir.part
// CHECK-NEXT: lir.wait "shuffle" {on = "shuffle", lag = 1}
// CHECK-NEXT: (%image 2x8xi8) -> (%rows 2x8xi8 ring [0, 3, 0, 0])
// CHECK-NEXT: lir.wait "shuffle" {on = "shuffle", lag = 1}
// CHECK-NEXT: (%image[16] 2x8xi8) -> (%rows 2x8xi8 ring [0, 3, 2, 0])
// CHECK-NEXT: lir.wait "shuffle" {on = "shuffle", lag = 1}
// CHECK-NEXT: (%image[32] 2x8xi8) -> (%rows 2x8xi8 ring [0, 3, 1, 0])
// CHECK-NEXT: }

// -----

// MUST NOT FIRE {max-times=3}: the repeat is longer.
lir.program "warboy" do {
  %long = lir.buffer "sram" 64
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    lir.repeat 4 do {
      lir.transfer "shuffle" copy (%long 8xi8 step 8) -> (%long[32] 8xi8 step 8) for %l
    }
  }
}
// CHECK-LABEL: %long =
// CHECK-NOT: lir.repeat
// CHECK: (%long[24] 8xi8) -> (%long[56] 8xi8)

// -----

// expected-error {{the repeats unroll to 100,001 operations, above the limit of 100,000}}
lir.program "warboy" do {
  %huge = lir.buffer "sram" 64
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    lir.repeat 100001 do {
      lir.transfer "shuffle" copy (%huge 8xi8) -> (%huge[32] 8xi8) for %l
    }
  }
}
