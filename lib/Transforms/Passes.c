#include "Transforms/Passes.h"

#include "Support/Numbers.h"
#include "Target/Chip.h"

const VendorPasses vendorPasses[] = {
    [VENDOR_AMD] = {"attn-to-amdgpu", "attn-blockwise-to-amdgpu"},
    [VENDOR_NVIDIA] = {"attn-to-nvgpu", "attn-blockwise-to-nvgpu"},
};

static const char *const toAmdgpu[] = {"attn-raise",
                                       "attn-split-kv",
                                       "attn-to-blockwise",
                                       "attn-blockwise-to-amdgpu",
                                       "attn-kernels-to-llvm",
                                       "attn-serialize",
                                       NULL};

static const char *const toNvgpu[] = {"attn-raise",
                                      "attn-split-kv",
                                      "attn-to-blockwise",
                                      "attn-blockwise-to-nvgpu",
                                      "attn-kernels-to-llvm",
                                      "attn-serialize",
                                      NULL};

static const char *const toCpu[] = {"attn-raise",
                                    "attn-split-kv",
                                    "attn-to-blockwise",
                                    "attn-blockwise-to-cpu",
                                    "attn-rest-to-loops",
                                    "attn-loops-to-llvm",
                                    NULL};

static const char *const restToLoops[] = {
    "func.func(tosa-optional-decompositions,tosa-to-linalg-named,tosa-to-linalg,tosa-to-scf,"
    "tosa-to-arith{include-apply-rescale=true},tosa-to-tensor)",
    "convert-elementwise-to-linalg",
    "attn-prepare-tensors",
    "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops "
    "function-boundary-type-conversion=identity-layout-map}",
    "attn-finish-buffers",
    "convert-linalg-to-loops",
    NULL};

static const char *const loopsToLlvm[] = {
    "func.func(llvm-request-c-wrappers,math-extend-to-supported-types)",
    "func.func(arith-emulate-unsupported-floats{source-types=f16,bf16,f8E4M3FN,f8E4M3FNUZ,f8E5M2})",
    "attn-expand-floats",
    "expand-strided-metadata,lower-affine,convert-vector-to-scf,convert-vector-to-llvm",
    "convert-math-to-funcs,convert-math-to-llvm{approximate-log1p=false},convert-math-to-libm",
    "convert-scf-to-cf,convert-to-llvm,reconcile-unrealized-casts",
    "attn-hide-bf16",
    NULL};

static const char *const hostToLlvm[] = {"attn-register-host-memory", "attn-rest-to-loops",
                                         "attn-loops-to-llvm",
                                         "gpu-to-llvm,reconcile-unrealized-casts", NULL};

const PassRow passRows[] = {
    {.name = "attn-raise",
     .help = "Find attention in linalg and TOSA, and replace it with attn.attention",
     .options = OPTIONS_RAISE | OPTIONS_REMARKS,
     .dialects = "arith attn linalg math tensor",
     .run = raiseAttention},
    {.name = "attn-split-kv",
     .help = "Rewrite attention into partial attentions over shares of the keys, and a combine",
     .options = OPTIONS_CHIP | OPTIONS_REMARKS | OPTIONS_BLOCKWISE | OPTIONS_DISTRIBUTION,
     .dialects = "arith attn memref tensor",
     .run = splitKv},
    {.name = "attn-to-blockwise",
     .help = "Lower attention to the online softmax, in loops over tiles",
     .options = OPTIONS_CHIP | OPTIONS_REMARKS | OPTIONS_BLOCKWISE | OPTIONS_DISTRIBUTION,
     .dialects = "arith attn bufferization math memref scf tensor vector",
     .run = toBlockwise},
    {.name = "attn-blockwise-to-amdgpu",
     .help = "Distribute blockwise kernels over waves, LDS and the matrix cores",
     .options = OPTIONS_CHIP | OPTIONS_REMARKS | OPTIONS_DISTRIBUTION,
     .dialects = "amdgpu arith gpu llvm math memref rocdl scf vector",
     .drive = blockwiseToAmdgpu},
    {.name = "attn-blockwise-to-nvgpu",
     .help = "Distribute blockwise kernels over warps, shared memory and the tensor cores",
     .options = OPTIONS_CHIP | OPTIONS_REMARKS | OPTIONS_DISTRIBUTION,
     .dialects = "arith gpu llvm math memref nvvm scf vector",
     .drive = blockwiseToNvgpu},
    {.name = "attn-serialize",
     .help = "Compile and link the GPU kernels into a gpu.binary",
     .options = OPTIONS_SERIALIZE,
     .dialects = "gpu",
     .run = serializeKernels},
    {.name = "attn-register-host-memory",
     .help = "Make the host's buffers known to the GPU around each launch",
     .dialects = "gpu memref",
     .run = registerHostMemory},
    {.name = "attn-to-linalg",
     .help = "Write attention out as its unfused formula",
     .dialects = "arith bufferization linalg math memref scf tensor",
     .run = toLinalg},
    {.name = "attn-expand-math",
     .help = "Expand the math ops that would need a GPU's device library",
     .dialects = "arith math scf vector",
     .runsOnAnyOp = true,
     .run = expandMath},
    {.name = "attn-kernels-to-llvm",
     .help = "Convert the kernels' gpu.module to the LLVM dialect, with no device library",
     .dialects = "amdgpu arith cf llvm math memref nvvm rocdl scf ub vector",
     .drive = kernelsToLlvm},

    {.name = "attn-blockwise-to-cpu",
     .help = "Turn tile ops into loops over short vectors",
     .dialects = "arith llvm math memref scf vector",
     .run = blockwiseToCpu},
    {.name = "attn-prepare-tensors",
     .help = "Decompose linalg.softmax, and keep bufferization from writing to arguments",
     .dialects = "arith bufferization linalg math tensor",
     .run = prepareTensors},
    {.name = "attn-finish-buffers",
     .help = "Free temporary buffers, and turn strided copies into loops",
     .dialects = "linalg memref",
     .run = finishBuffers},
    {.name = "attn-expand-floats",
     .help = "Convert f16, bf16 and fp8 with integer ops, and expand math.clampf",
     .dialects = "arith vector",
     .run = expandFloats},
    {.name = "attn-hide-bf16",
     .help = "Carry bf16 as i16 in the host's LLVM code",
     .dialects = "llvm",
     .run = hideBf16},

    {.name = "attn-to-amdgpu",
     .help = "Compile a module's attention to a gpu.binary and its launches",
     .options = OPTIONS_ALL,
     .steps = toAmdgpu},
    {.name = "attn-to-nvgpu",
     .help = "Compile a module's attention to a gpu.binary of PTX and its launches",
     .options = OPTIONS_ALL,
     .steps = toNvgpu},
    {.name = "attn-to-cpu",
     .help = "Lower a whole module, attention included, to the LLVM dialect",
     .options = OPTIONS_RAISE | OPTIONS_REMARKS | OPTIONS_BLOCKWISE,
     .steps = toCpu},
    {.name = "attn-host-to-llvm",
     .help = "Lower the output of attn-to-amdgpu to the LLVM dialect, for mlir-runner",
     .steps = hostToLlvm},
    {.name = "attn-rest-to-loops",
     .help = "Lower TOSA, linalg and tensor ops to loops over buffers",
     .steps = restToLoops},
    {.name = "attn-loops-to-llvm",
     .help = "Lower loops over buffers to LLVM code that needs only libc and libm",
     .steps = loopsToLlvm},
};

const int passRowCount = COUNT_OF(passRows);
