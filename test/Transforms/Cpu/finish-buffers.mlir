// RUN: attn-opt %s --attn-finish-buffers | FileCheck %s --implicit-check-not=memref.dealloc

// CHECK-LABEL: func @only_temporaries_are_freed
// CHECK: %[[TEMPORARY:.*]] = memref.alloc() : memref<2xf32>
// CHECK: %[[WORKSPACE:.*]] = memref.alloc() : memref<3xf32>
// CHECK: memref.dealloc %[[WORKSPACE]]
// CHECK: memref.dealloc %[[TEMPORARY]]
func.func @only_temporaries_are_freed() -> memref<?xf32> {
  %temporary = memref.alloc() : memref<2xf32>
  %workspace = memref.alloc() : memref<3xf32>
  %result = memref.alloc() : memref<4xf32>
  %view = memref.cast %result : memref<4xf32> to memref<?xf32>
  memref.dealloc %workspace : memref<3xf32>
  return %view : memref<?xf32>
}
