// Scalars that a score function captures reach the kernel by value.

// RUN: attn-compile %s --chip gfx942 -o %t --manifest - | FileCheck %s
// RUN: %python -c "import numpy; numpy.save('%t.factor', -2.5); numpy.save('%t.keys', 3)"
// DEFINE: %{run} = attn-run %s --input random --input %t.factor.npy --input %t.keys.npy --verify
// RUN: %{run} --device cpu
// RUN: %{run} --device sim:gfx942

// CHECK: {"name": "arg1", "role": "scalar", "type": "f32"
// CHECK: "workspace_bytes": 0
// CHECK-DAG: "type": "i64", "value": "arg1"
// CHECK-DAG: "type": "i64", "value": "arg2"

!rows = tensor<1x8x16xf32>

func.func @scale_first_keys(%x: !rows, %factor: f32, %keys: index) -> !rows {
  %out = attn.attention %x, %x, %x : !rows, !rows, !rows -> !rows score {
  ^bb0(%s: f32, %b: index, %h: index, %i: index, %j: index, %p: index):
    %scaled = arith.mulf %s, %factor : f32
    %isFirst = arith.cmpi slt, %j, %keys : index
    %score = arith.select %isFirst, %scaled, %s : f32
    attn.yield %score : f32
  }
  return %out : !rows
}
