// RUN: split-file %s %t
// RUN: attn-opt --attn-serialize %t/good.mlir | FileCheck %s --check-prefix=BINARY
// RUN: attn-opt --attn-serialize=format=asm %t/good.mlir | FileCheck %s --check-prefix=ASM
// RUN: attn-opt --attn-serialize=format=llvm %t/good.mlir | FileCheck %s --check-prefix=LLVM

// BINARY: gpu.binary @kernels [#gpu.object<#rocdl.target<chip = "gfx942">, bin = "\7FELF
// BINARY: gpu.module @someone_elses

// ASM: assembly = "\09.amdgcn_target \22amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-
// ASM-SAME: .amdhsa_code_object_version 5
// ASM-SAME: global_store_dword
// ASM-NOT: hidden_

// LLVM: offload = "{{.*}}define amdgpu_kernel void @store

// What goes wrong in LLVM is an error at the module. After a fatal one, LLVM's objects are leaked.
// RUN: not attn-opt --attn-serialize %t/library.mlir 2>&1 | FileCheck %s --check-prefix=LIBRARY
// RUN: not attn-opt --attn-serialize %t/lds.mlir 2>&1 | FileCheck %s --check-prefix=LDS
// RUN: not env ASAN_OPTIONS=detect_leaks=0 attn-opt --attn-serialize %t/fatal.mlir 2>&1 \
// RUN:   | FileCheck %s --check-prefix=FATAL

// LIBRARY: library.mlir:1:1: error: {{.*}} a kernel calls '__ocml_exp_f32', but no device library
// LDS: lds.mlir:1:1: error: {{.*}} local memory (100000) exceeds limit
// FATAL: fatal.mlir:1:1: error: {{.*}} LLVM's back end failed: Cannot select

//--- good.mlir
gpu.module @kernels [#rocdl.target<chip = "gfx942">]
    attributes {attn.chip = "gfx942:sramecc+:xnack-"} {
  llvm.func @store(%out: !llvm.ptr<1>) attributes {gpu.kernel, rocdl.kernel} {
    %lane = rocdl.workitem.id.x : i32
    llvm.store %lane, %out : i32, !llvm.ptr<1>
    llvm.return
  }
}
gpu.module @someone_elses {}

//--- library.mlir
gpu.module @kernels [#rocdl.target<chip = "gfx942">] attributes {attn.chip = "gfx942"} {
  llvm.func @__ocml_exp_f32(f32) -> f32
  llvm.func @call(%x: f32) attributes {gpu.kernel, rocdl.kernel} {
    llvm.call @__ocml_exp_f32(%x) : (f32) -> f32
    llvm.return
  }
}

//--- lds.mlir
gpu.module @kernels [#rocdl.target<chip = "gfx942">] attributes {attn.chip = "gfx942"} {
  llvm.mlir.global internal @lds() {addr_space = 3 : i32} : !llvm.array<100000 x i8>
  llvm.func @fill(%x: i8) attributes {gpu.kernel, rocdl.kernel} {
    %lds = llvm.mlir.addressof @lds : !llvm.ptr<3>
    llvm.store volatile %x, %lds : i8, !llvm.ptr<3>
    llvm.return
  }
}

//--- fatal.mlir
gpu.module @kernels [#rocdl.target<chip = "gfx1100">] attributes {attn.chip = "gfx1100"} {
  llvm.func @mfma(%out: !llvm.ptr<1>, %x: f32) attributes {gpu.kernel, rocdl.kernel} {
    %zero = llvm.mlir.constant(0 : i32) : i32
    %sum = llvm.load %out : !llvm.ptr<1> -> vector<4xf32>
    %product = llvm.call_intrinsic "llvm.amdgcn.mfma.f32.16x16x4f32"(%x, %x, %sum, %zero, %zero, %zero)
        : (f32, f32, vector<4xf32>, i32, i32, i32) -> vector<4xf32>
    llvm.store %product, %out : vector<4xf32>, !llvm.ptr<1>
    llvm.return
  }
}
