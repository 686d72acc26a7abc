// RUN: npuc-opt %s --split-input-file -p lir-pack-weights | filecheck %s

// The codes are 1, -8, 7, -1, 0, 2, 3 and 4.
// CHECK-LABEL: %narrow = lir.buffer "dram" 4
// CHECK: lir.transfer "load" unpack_int4 (%narrow[1] 2x1xui8 strides [2, 1]) -> (%tile 2x2xi8)
lir.program "generic" do {
  %narrow = lir.buffer "dram" 8 {role = "resident", data = blob<"0fa03d5996af85b6", "AfgH/wACAwQ=">}
  %tile = lir.buffer "scratchpad" 4
  %l = lir.layer "dense" "npu"
  lir.part "run" do {
    lir.transfer "load" copy (%narrow[2] 2x2xi8 strides [4, 1]) -> (%tile 2x2xi8) for %l
  }
}

// -----

// MUST NOT FIRE: one code is 8, and the other constant is read from the middle of a byte.
// CHECK-LABEL: %wide = lir.buffer "dram" 4
// CHECK: %odd = lir.buffer "dram" 4
// CHECK-NOT: unpack_int4
lir.program "generic" do {
  %wide = lir.buffer "dram" 4 {role = "resident", data = blob<"a215f57e80f5d329", "AQgDAg==">}
  %odd = lir.buffer "dram" 4 {role = "resident", data = blob<"9f64a747e1b97f13", "AQIDBA==">}
  %tile = lir.buffer "scratchpad" 4
  %l = lir.layer "dense" "npu"
  lir.part "run" do {
    lir.transfer "load" copy (%wide 4xi8) -> (%tile 4xi8) for %l
    lir.transfer "load" copy (%odd[1] 2xi8) -> (%tile 2xi8) for %l
  }
}
