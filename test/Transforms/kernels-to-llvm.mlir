// RUN: attn-opt %s --attn-kernels-to-llvm > %t
// RUN: FileCheck %s --implicit-check-not=__ocml --implicit-check-not=math. --implicit-check-not=arith. < %t
// RUN: %plugin-opt %s --pass-pipeline='builtin.module(attn-kernels-to-llvm)' | diff %t -

// LLVM compiles what is left, with no call.
// RUN: attn-opt %t --attn-serialize=format=asm | FileCheck %s --check-prefix=ASM
// ASM-NOT: s_swappc
// ASM: v_exp_f32
// ASM-NOT: s_swappc

!f = vector<2xf32>
!i = vector<2xi32>

module attributes {gpu.container_module} {
  // CHECK-LABEL: llvm.func @all_of_math
  // CHECK: llvm.call_intrinsic "llvm.amdgcn.exp2"({{.*}}) : (f32) -> f32
  gpu.module @attn_kernels [#rocdl.target<chip = "gfx942">] attributes {attn.chip = "gfx942:xnack-"} {
    gpu.func @all_of_math(%data: !llvm.ptr<1>) kernel {
      %x = llvm.load %data : !llvm.ptr<1> -> !f
      %absf = math.absf %x : !f
      %acosh = math.acosh %absf : !f
      %asin = math.asin %acosh : !f
      %asinh = math.asinh %asin : !f
      %atan = math.atan %asinh : !f
      %atanh = math.atanh %atan : !f
      %cbrt = math.cbrt %atanh : !f
      %ceil = math.ceil %cbrt : !f
      %cos = math.cos %ceil : !f
      %acos = math.acos %cos : !f
      %cosh = math.cosh %acos : !f
      %sin = math.sin %cosh : !f
      %sinh = math.sinh %sin : !f
      %erf = math.erf %sinh : !f
      %erfc = math.erfc %erf : !f
      %exp = math.exp %erfc : !f
      %exp2 = math.exp2 %exp : !f
      %expm1 = math.expm1 %exp2 : !f
      %floor = math.floor %expm1 : !f
      %log = math.log %floor : !f
      %log10 = math.log10 %log : !f
      %log1p = math.log1p %log10 : !f
      %log2 = math.log2 %log1p : !f
      %rsqrt = math.rsqrt %log2 : !f
      %sqrt = math.sqrt %rsqrt : !f
      %tan = math.tan %sqrt : !f
      %tanh = math.tanh %tan : !f
      %roundeven = math.roundeven %tanh : !f
      %round = math.round %roundeven : !f
      %trunc = math.trunc %round : !f
      %powf = math.powf %trunc, %x : !f
      %atan2 = math.atan2 %powf, %x : !f
      %copysign = math.copysign %atan2, %x : !f
      %remf = arith.remf %copysign, %x : !f
      %fma = math.fma %remf, %x, %x : !f
      %clamped = math.clampf %fma to [%x, %exp] : !f
      %sine, %cosine = math.sincos %clamped : !f
      %is_nan = math.isnan %sine : !f
      %chosen = arith.select %is_nan, %x, %cosine : vector<2xi1>, !f
      %fp8 = arith.truncf %chosen : !f to vector<2xf8E4M3FN>
      %half = arith.extf %fp8 : vector<2xf8E4M3FN> to vector<2xf16>
      %half_exp = math.exp2 %half : vector<2xf16>
      %whole = arith.fptosi %half_exp : vector<2xf16> to !i
      %ipowi = math.ipowi %whole, %whole : !i
      %ctlz = math.ctlz %ipowi : !i
      %quotient = arith.floordivsi %whole, %ctlz : !i
      %fpowi = math.fpowi %x, %quotient : !f, !i
      llvm.store %fpowi, %data : !f, !llvm.ptr<1>
      gpu.return
    }
  }

  // CHECK-LABEL: gpu.module @of_the_user
  // CHECK: gpu.func
  gpu.module @of_the_user {
    gpu.func @stays() kernel {
      gpu.return
    }
  }
}
