// RUN: %roundtrip

// Declarations.
lir.program "axon" {synchronised = true} do {
  %io = lir.buffer "interlayer" 64 {address = 0}
  %weights = lir.buffer "nvm" 4 {role = "resident", address = 8, data = blob<"9f64a747e1b97f13", "AQIDBA==">}
  %elided = lir.buffer "nvm" 100 {role = "resident", address = 12, data = blob<"0123456789abcdef">}
  %state = lir.buffer "persistent" 8 {role = "state", address = 0}
  lir.input "größe \"in\"" %io 1x2x3xi8 strides [8, 4, 1] {shape = [6], scale = 0.5, zero_point = -1}
  lir.input "x" %io[8] 2x4xi8 {scale = 0.25}
  lir.output "y" %io[16] 2xf32
  %l = lir.layer "softmax" "host" {reason = "no unit"} from "头\\softmax"
}
// CHECK: lir.program "axon" {version = 2, synchronised = true} do {
// CHECK-NEXT: %io = lir.buffer "interlayer" 64 {address = 0}
// CHECK-NEXT: "nvm" 4 {role = "resident", address = 8, data = blob<"9f64a747e1b97f13", "AQIDBA==">}
// CHECK-NEXT: "nvm" 100 {role = "resident", address = 12, data = blob<"0123456789abcdef">}
// CHECK-NEXT: "persistent" 8 {role = "state", address = 0}
// CHECK-NEXT: lir.input "größe \22in\22" %io 1x2x3xi8 strides [8, 4, 1] {shape = [6], scale = 0.5, zero_point = -1}
// CHECK-NEXT: lir.input "x" %io[8] 2x4xi8 {scale = 0.25}
// CHECK-NEXT: lir.output "y" %io[16] 2xf32{{$}}
// CHECK-NEXT: %l = lir.layer "softmax" "host" {reason = "no unit"} from "头\5Csoftmax"

// -----

// An instruction for each unit. A zero offset, packed strides and a zero step go unwritten.
lir.program "warboy" do {
  %far = lir.buffer "dram" 512
  %a = lir.buffer "sram" 512
  %b = lir.buffer "sram" 64
  %l = lir.layer "dense" "npu"
  lir.part "load" do {
    lir.transfer "load" copy (%far[0] 2x256xi8 strides [256, 1] step 0) -> (%a 512xi8) for %l
  }
  lir.part "run" do {
    lir.mac "pe0" dense<input_zero = -1> (%b 1x4xi8, %a 2x4xi8, %a[8] 2xi32, %a[16] 1x2xi32) -> (%b[8] 1x2xi8) for %l
    lir.wait "pe1" {on = "pe0"}
    lir.vector "pe1" clip<clamp = [0, 6]> (%b[8] 2xi8) -> (%b[8] 2xi8) for %l
    lir.table "pe1" lookup (%b[8] 2xi8, %a[256] 256xui8) -> (%b[16] 2xui8) for %l
    lir.host "host" copy (%b[16] ui8) -> (%b[32] ui8) for %l
    lir.call "pe0" clip<clamp = [0, 6]> (%b[8] 2xi8) -> (%b[8] 2xi8) {unit = "own"} for %l
  }
}
// CHECK-LABEL: lir.part "load" do {
// CHECK-NEXT: lir.transfer "load" copy (%far 2x256xi8) -> (%a 512xi8) for %l
// CHECK: lir.part "run" do {
// CHECK-NEXT: lir.mac "pe0" dense<input_zero = -1> (%b 1x4xi8, %a 2x4xi8, %a[8] 2xi32, %a[16] 1x2xi32) -> (%b[8] 1x2xi8) for %l
// CHECK-NEXT: lir.wait "pe1" {on = "pe0"}
// CHECK-NEXT: lir.vector "pe1" clip<clamp = [0, 6]> (%b[8] 2xi8) -> (%b[8] 2xi8) for %l
// CHECK-NEXT: lir.table "pe1" lookup (%b[8] 2xi8, %a[256] 256xui8) -> (%b[16] 2xui8) for %l
// CHECK-NEXT: lir.host "host" copy (%b[16] ui8) -> (%b[32] ui8) for %l
// CHECK-NEXT: lir.call "pe0" clip<clamp = [0, 6]> (%b[8] 2xi8) -> (%b[8] 2xi8) {unit = "own"} for %l

// -----

// Repeats, steps and rings. Each view just reaches an end of its buffer.
lir.program "warboy" do {
  %far = lir.buffer "dram" 64
  %rows = lir.buffer "sram" 24
  %l = lir.layer "copy" "npu"
  lir.part "run" do {
    lir.repeat 8 do {
      lir.wait "load" {on = "store", lag = 2}
      lir.transfer "load" copy (%far 1x8xi8 step 8) -> (%rows 1x8xi8 ring [0, 3, 2, 1]) for %l
      lir.transfer "store" copy (%rows 2x4xi8 strides [8, 2] ring [0, 3]) -> (%far[56] 8xi8 step -8) for %l
    }
  }
}
// CHECK-LABEL: lir.repeat 8 do {
// CHECK-NEXT: lir.wait "load" {on = "store", lag = 2}
// CHECK-NEXT: (%far 1x8xi8 step 8) -> (%rows 1x8xi8 ring [0, 3, 2, 1]) for %l
// CHECK-NEXT: (%rows 2x4xi8 strides [8, 2] ring [0, 3, 0, 0]) -> (%far[56] 8xi8 step -8) for %l
