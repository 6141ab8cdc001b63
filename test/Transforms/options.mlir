// A pipeline hands each pass the options that it takes.
// RUN: attn-opt %s --attn-to-cpu="guards=never remarks tile-rows=32 isa=avx2" --dump-pass-pipeline 2>&1 \
// RUN:   | FileCheck %s --check-prefix=FORWARDED
// FORWARDED: attn-to-blockwise{{.*}}guards=never{{.*}}remarks=true{{.*}}tile-rows=32
// FORWARDED: attn-blockwise-to-cpu{isa=avx2}
// FORWARDED: one-shot-bufferize

// RUN: attn-opt --help | FileCheck %s --check-prefix=HELP
// HELP: --attn-to-blockwise
// HELP: --guards[=<auto|always|never>]

// RUN: not attn-opt %s --attn-to-blockwise="guard=never" 2>&1 | FileCheck %s --check-prefix=NAME
// NAME: attn-to-blockwise: unknown option 'guard'; the options are {{.*}} guards

// RUN: not attn-opt %s --attn-to-cpu="tile-rows=99999999999999999999" 2>&1 | FileCheck %s --check-prefix=RANGE
// RUN: not %plugin-opt %s --pass-pipeline='builtin.module(attn-to-cpu{tile-rows=-1})' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=RANGE
// RANGE: attn-to-cpu: option 'tile-rows' takes auto|1..1024, not

// A name is pasted into pipelines, so it cannot hold their punctuation.
// RUN: not attn-opt %s --attn-to-blockwise="chip=gfx942},cse{" 2>&1 | FileCheck %s --check-prefix=CHIP
// CHIP: option 'chip' takes a chip's name

// The op's own options win.
// RUN: attn-opt %s --attn-to-blockwise="tile-rows=16 tile-keys=16" | FileCheck %s --check-prefix=OWN
// OWN: vector.contract {{.*}} into vector<16x32xf32>
// OWN: scf.forall
// OWN: vector.contract {{.*}} into vector<16x64xf32>
!x = tensor<1x128x8xf16>
func.func @own_options(%x: !x) -> !x {
  %y = attn.attention %x, %x, %x {attn.options = "tile-keys=32"} : !x, !x, !x -> !x
  %z = attn.attention %y, %y, %y {attn.options = {"tile-keys" = 64}} : !x, !x, !x -> !x
  return %z : !x
}
