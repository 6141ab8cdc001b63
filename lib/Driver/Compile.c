#include "Driver/Program.h"

#include "Codegen/Codegen.h"
#include "Driver/DeviceMemory.h"
#include "Driver/Header.h"
#include "Driver/Launches.h"
#include "Driver/ManifestArguments.h"
#include "Driver/UnknownOps.h"
#include "Driver/WholeFunctions.h"
#include "Ir/Diagnostics.h"
#include "Runtime/Device.h"
#include "Runtime/Module.h"
#include "Support/Bytes.h"
#include "Support/Error.h"
#include "Target/Chip.h"
#include "Target/Cpu.h"
#include "Transforms/KernelLaunch.h"
#include "Transforms/Passes.h"
#include "Transforms/Raise/Foreign.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/// An unknown chip is left for the passes to refuse.
static Vendor vendorOf(const AttnProgram *program) {
  const Chip *chip = findChip(program->session.options.chip, NULL);
  return chip ? chip->vendor : VENDOR_AMD;
}

static bool isDevice(const AttnRequest *request, const char *name) {
  return request->device && !strcmp(request->device, name);
}

static bool chooseTarget(AttnProgram *program, const AttnRequest *request, AttnError *error) {
  Options *options = &program->session.options;
  if (request->device && request->chip)
    return fail(error, "give either a device or a chip");
  program->backend = isDevice(request, "ref")   ? BACKEND_REFERENCE
                     : isDevice(request, "cpu") ? BACKEND_CPU
                                                : BACKEND_GPU;
  if (options->isa != ISA_AUTO && program->backend != BACKEND_CPU)
    return fail(error, "the option isa is for the device cpu");
  if (options->isa > hostIsa())
    return fail(error, "this CPU lacks the instructions that the option isa asks for");
  if (options->isa == ISA_AUTO && program->backend == BACKEND_CPU)
    options->isa = hostIsa();
  if (program->backend != BACKEND_GPU)
    return !request->codeObject ||
           fail(error, "a code object runs on sim:CHIP, hip or cuda, not on %s", request->device);

  AttnChip found;
  if (request->device && !attnDeviceChip(request->device, &found, error))
    return false;
  const char *chip = request->device ? found.name : request->chip;
  // The options may name a generic target that the device belongs to.
  if (request->device && options->chip[0] && checkChip(chip, options->chip, NULL))
    return true;
  if (chip && options->chip[0] && strcmp(chip, options->chip) != 0)
    return fail(error, "the options say chip=%s, but the target is %s", options->chip, chip);
  if (chip && strpbrk(chip, " \t\n{}"))
    return fail(error, "'%s' is not the name of a chip", chip);
  if (chip && !parseOptions(stringRef(arenaFormat(&program->session.arena, "chip=%s", chip)),
                            options, error))
    return false;
  return options->chip[0] || fail(error, "no chip is named, such as gfx942");
}

/// Returns null on failure.
static MlirOperation findEntry(Session *session, const char *name) {
  MlirOperation entry = NO_OP;
  int matches = 0;
  const char *names = "";
  FOR_EACH_OP(op, bodyOf(session->source, 0)) {
    if (!isDefinedFunction(op))
      continue;
    const char *own = textOf(&session->arena, attributeOf(op, "sym_name"));
    if (strlen(names) < sizeof session->error->message)
      names = arenaFormat(&session->arena, "%s%s%s", names, *names ? ", " : "", own);
    if (name ? !strcmp(name, own) : isPublic(op)) {
      entry = op;
      matches++;
    }
  }
  if (matches == 1)
    return entry;
  if (!*names)
    fail(session->error, "%s has no function with a body", session->name);
  else if (name)
    fail(session->error, "%s has no function '%s', only: %s", session->name, name, names);
  else
    fail(session->error, "%s has %d public functions; choose one of: %s", session->name, matches,
         names);
  return NO_OP;
}

/// Drops the functions that the entry does not call.
static bool keepOnly(Session *session, MlirOperation entry) {
  MlirAttribute hidden = mlirStringAttrGet(session->context, stringRef("private"));
  FOR_EACH_OP(op, bodyOf(session->source, 0)) {
    if (isOp(op, "func.func"))
      setAttribute(op, "sym_visibility", hidden);
  }
  mlirOperationRemoveAttributeByName(entry, stringRef("sym_visibility"));
  if (!findUnknownOp(&session->arena, session->source).ptr)
    return runPasses(session, session->source, "symbol-dce");
  eraseUncalledFunctions(&session->arena, session->source, entry);
  return true;
}

static bool raiseSource(Session *session, bool isRequired) {
  Options *options = &session->options;
  options->require |= isRequired;
  if (!runPasses(session, session->source, "attn-raise"))
    return false;
  options->raise = options->require = false;
  return true;
}

/// Keeps the source as it was written, for `--verify`.
static bool raiseToRun(AttnProgram *program) {
  Session *session = &program->session;
  MlirOperation written = cloneModule(session, session->source);
  if (!raiseSource(session, false))
    return false;
  MlirOperation unknown = findUnknownOp(&session->arena, session->source);
  if (unknown.ptr)
    return opError(unknown, "is of an unknown dialect, and cannot be run: lower it first");
  if (collectOps(&session->arena, written, isAttentionOp).count <
      collectOps(&session->arena, session->source, isAttentionOp).count) {
    unfuseAllForeignAttention(&session->arena, written);
    program->written = written;
  }
  return true;
}

/// Host code that is not to run may keep its device memory, as it must where kernels of the
/// program's own take the tokens or the memory spaces.
static bool settleDeviceMemory(Session *session, bool runs) {
  if (runs || !hasDeviceMemory(&session->arena, session->source))
    return replaceDeviceMemory(&session->arena, session->source);
  MlirOperation trial = cloneModule(session, session->source);
  if (replaceDeviceMemory(&session->arena, trial) && mlirOperationVerify(trial))
    session->source = trial;
  session->error->message[0] = 0;
  return true;
}

/// Everything up to the partition, which all targets share.
static bool prepare(AttnProgram *program, const AttnRequest *request, AttnError *error) {
  Session *session = &program->session;
  if (!openSession(session, request, error) || !chooseTarget(program, request, error))
    return false;
  session->options.format = FORMAT_MLIR;
  if (request->device || request->function) {
    MlirOperation entry = findEntry(session, request->function);
    if (!entry.ptr || !keepOnly(session, entry))
      return false;
  }
  if (!settleDeviceMemory(session, request->device != NULL))
    return false;
  Ops distributed = collectOps(&session->arena, session->source, isAttnGpuModule);
  if (distributed.count > 0 && program->backend != BACKEND_GPU)
    return opError(distributed.items[0], "holds a GPU's kernels, which do not run on %s",
                   request->device);
  if (!(request->device ? raiseToRun(program) : raiseSource(session, distributed.count == 0)))
    return false;
  if (request->device && !readInterface(&session->arena, findEntry(session, NULL), &program->entry))
    return false;
  // GPU kernels that repeat are merged. On the CPU only pieces are, so ops that may repeat part.
  enum { MOST_OPS_ON_CPU = 2 }; // A split and its combine.
  int mostOps = program->backend == BACKEND_CPU ? MOST_OPS_ON_CPU : MAX_BUFFERS;
  return partitionSource(session, mostOps, &program->partition) &&
         (request->device || program->partition.pieceCount > 0 ||
          fail(error, "%s has no attention in a func.func at its top level", session->name));
}

static bool isGpuModule(MlirOperation op) { return isOp(op, "gpu.module"); }

/// Returns the functions as host code and one `gpu.module` in the LLVM dialect, or null.
static MlirOperation lowerForGpu(AttnProgram *program, WholeFunctions wholes) {
  MlirOperation lowered = cloneModule(&program->session, program->partition.device);
  for (int i = 0; i < wholes.count; i++)
    mlirBlockAppendOwnedOperation(bodyOf(lowered, 0),
                                  mlirOperationClone(wholes.items[i].blockwise));
  const char *pipeline = vendorPasses[vendorOf(program)].pipeline;
  return runPasses(&program->session, lowered, pipeline) ? lowered : NO_OP;
}

static bool generateKernels(Session *session, MlirOperation lowered, BinaryFormat format,
                            AttnBytes *code) {
  Ops modules = collectOps(&session->arena, lowered, isGpuModule);
  if (modules.count != 1)
    return fail(session->error, "lowering made %d GPU modules, not one", modules.count);
  return generateCode(modules.items[0], session->options.chip, format, code, session->error);
}

/// The pieces come first.
static bool describeFunctions(AttnProgram *program, WholeFunctions wholes, MlirOperation lowered,
                              Manifest *manifest) {
  Arena *arena = &program->session.arena;
  const Partition *partition = &program->partition;
  int pieces = partition->pieceCount, count = pieces + wholes.count;
  *manifest =
      (Manifest){program->session.options.chip, ARENA_NEW(arena, ManifestFunction, count), count};
  MlirSymbolTable table = mlirSymbolTableCreate(lowered);
  bool done = true;
  for (int i = 0; done && i < count; i++) {
    const Interface *own = i < pieces ? &partition->pieces[i] : &wholes.items[i - pieces].interface;
    ManifestFunction *function = &manifest->functions[i];
    done =
        describeSignature(arena, own, function) &&
        describeLaunches(arena, mlirSymbolTableLookup(table, stringRef(function->name)), function);
  }
  mlirSymbolTableDestroy(table);
  return done;
}

/// A code object that the user gives is read only by the device, which checks it.
static void noteLds(const AttnBytes *codeObject, Manifest *manifest) {
  for (int f = 0; f < manifest->functionCount; f++)
    for (int i = 0; i < manifest->functions[f].launchCount; i++) {
      Launch *launch = &manifest->functions[f].launches[i];
      launch->ldsBytes = maxOf(0, staticLdsBytes(codeObject, launch->symbol));
    }
}

/// `code` is null if the user gives it.
static bool generateWith(AttnProgram *program, WholeFunctions wholes, BinaryFormat format,
                         Manifest *manifest, AttnBytes *code) {
  MlirOperation lowered = lowerForGpu(program, wholes);
  return lowered.ptr && (!manifest || describeFunctions(program, wholes, lowered, manifest)) &&
         (!code || generateKernels(&program->session, lowered, format, code));
}

/// A fused kernel that the chip cannot run leaves its function divided, and says so.
static bool generate(AttnProgram *program, BinaryFormat format, Manifest *manifest,
                     AttnBytes *code) {
  Session *session = &program->session;
  bool explains = !session->request->device || session->options.remarks;
  WholeFunctions wholes = {0};
  if (program->partition.host.ptr)
    wholes = findWholeFunctions(session, &program->partition,
                                vendorPasses[vendorOf(program)].pipeline, explains);
  if (generateWith(program, wholes, format, manifest, code))
    return true;
  if (wholes.count == 0)
    return false;
  AttnError cause = *session->error;
  session->error->message[0] = 0;
  if (code)
    attnBytesFree(code);
  if (!generateWith(program, (WholeFunctions){0}, format, manifest, code))
    return false;
  for (const WholeFunction *whole = wholes.items; whole < wholes.items + wholes.count; whole++)
    remarkOnHostWork(mlirOperationGetLocation(whole->blockwise), whole->interface.name,
                     cause.message);
  return true;
}

/// In a code object's table of strings, or in PTX.
static bool namesKernel(const AttnBytes *code, const char *symbol) {
  size_t length = strlen(symbol);
  for (size_t at = 0; at + length < code->size; at++)
    if (!memcmp(code->data + at, symbol, length) &&
        (code->data[at + length] == 0 || code->data[at + length] == '('))
      return true;
  return false;
}

/// A code object that the user gives may have the pieces alone.
static void keepToGivenKernels(const AttnProgram *program, Manifest *manifest) {
  int pieces = program->partition.pieceCount;
  for (int f = pieces; f < manifest->functionCount; f++)
    for (int i = 0; i < manifest->functions[f].launchCount; i++)
      if (!namesKernel(&program->codeObject, manifest->functions[f].launches[i].symbol))
        manifest->functionCount = pieces;
}

static bool compileForGpu(AttnProgram *program, const AttnRequest *request, Manifest *manifest) {
  if (request->codeObject)
    appendBytes(&program->codeObject, request->codeObject, request->codeObjectSize);
  if (request->codeObject && request->manifest) {
    appendText(&program->manifest, request->manifest);
    return readManifest(&program->session.arena, program->manifest.data, program->manifest.size,
                        manifest, program->session.error);
  }
  if (!generate(program, FORMAT_BINARY, manifest,
                request->codeObject ? NULL : &program->codeObject))
    return false;
  if (request->codeObject)
    keepToGivenKernels(program, manifest);
  else
    noteLds(&program->codeObject, manifest);
  writeManifest(manifest, &program->manifest);
  return true;
}

static bool describes(const ManifestFunction *function, const Interface *interface) {
  return !strcmp(function->name, interface->name) &&
         function->argumentCount == interface->argumentCount &&
         function->resultCount == interface->resultCount;
}

/// After the pieces, a program for a device may have its entry as a whole.
static bool matchesPieces(const Manifest *manifest, const AttnProgram *program) {
  const Partition *partition = &program->partition;
  int pieces = partition->pieceCount;
  bool matches = manifest->functionCount >= pieces;
  for (int i = 0; matches && i < manifest->functionCount; i++)
    if (i < pieces || program->entry.name)
      matches = i <= pieces && describes(&manifest->functions[i],
                                         i < pieces ? &partition->pieces[i] : &program->entry);
  return matches;
}

static void askDeviceForSpills(const AttnProgram *program) {
  const Device *device = &program->module->device;
  const Partition *partition = &program->partition;
  for (int f = 0; device->driver->spilledBytes && f < program->module->manifest.functionCount;
       f++) {
    const AttnFunction *function = &program->module->functions[f];
    const Interface *own = f < partition->pieceCount ? &partition->pieces[f] : &program->entry;
    int64_t bytes = 0;
    for (int i = 0; i < function->described->launchCount; i++)
      bytes = maxOf(bytes, device->driver->spilledBytes(device->state, function->kernels[i]));
    if (bytes > 0)
      warnOfSpill(mlirOperationGetLocation(own->function), bytes);
  }
}

static bool compilePieces(AttnProgram *program, const AttnRequest *request, AttnError *error) {
  const Partition *partition = &program->partition;
  if (program->backend == BACKEND_REFERENCE || partition->pieceCount == 0)
    return true;
  if (program->backend == BACKEND_CPU)
    return compileHostCode(&program->session, partition->device, partition->pieces,
                           partition->pieceCount, &program->pieces);
  Manifest manifest;
  if (!compileForGpu(program, request, &manifest))
    return false;
  if (!matchesPieces(&manifest, program))
    return fail(error, "the manifest describes other functions than the source's");
  if (request->device)
    program->module =
        attnModuleLoad(request->device, program->manifest.data, program->manifest.size,
                       program->codeObject.data, program->codeObject.size, error);
  if (!program->module)
    return !request->device;
  askDeviceForSpills(program);
  if (!partition->host.ptr || manifest.functionCount > partition->pieceCount)
    program->whole = &program->module->functions[manifest.functionCount - 1];
  program->mayOverlap = mayOverlapItself(&program->session.arena, program->entry.function);
  return true;
}

static bool compile(AttnProgram *program, const AttnRequest *request, AttnError *error) {
  if (!prepare(program, request, error))
    return false;
  if (program->backend == BACKEND_GPU && program->partition.pieceCount == 0)
    attnEmitWarning(mlirOperationGetLocation(program->entry.function),
                    "there is no attention here, so all of it runs on the CPU");
  if (!compilePieces(program, request, error))
    return false;
  return !request->device || !program->partition.host.ptr ||
         compileHostCode(&program->session, program->partition.host, &program->entry, 1,
                         &program->host);
}

AttnProgram *attnCompile(const AttnRequest *request, AttnError *error) {
  AttnProgram *program = calloc(1, sizeof *program);
  AttnError cause = {"out of memory"};
  if (program && compile(program, request, &cause)) {
    endCompilation(&program->session);
    return program;
  }
  attnProgramFree(program);
  fail(error, "%s", cause.message);
  return NULL;
}

void attnProgramFree(AttnProgram *program) {
  if (!program)
    return;
  attnModuleUnload(program->module);
  attnBytesFree(&program->codeObject);
  attnBytesFree(&program->manifest);
  freeHostCode(&program->host);
  freeHostCode(&program->pieces);
  closeSession(&program->session);
  free(program);
}

const AttnBytes *attnProgramCodeObject(const AttnProgram *program) { return &program->codeObject; }
const AttnBytes *attnProgramManifest(const AttnProgram *program) { return &program->manifest; }

static bool emitMlir(AttnProgram *program, AttnStage stage, AttnBytes *text) {
  const char *const lastSteps[] = {[ATTN_STAGE_SPLIT] = "attn-split-kv",
                                   [ATTN_STAGE_BLOCKWISE] = "attn-to-blockwise",
                                   [ATTN_STAGE_GPU] = "attn-interleave"};
  // The earlier stages skip attn-configure, so that they can be edited and run on any chip.
  const char *pipeline =
      stage == ATTN_STAGE_GPU ? vendorPasses[vendorOf(program)].pipeline : "attn-to-cpu";
  if (stage != ATTN_STAGE_ATTENTION &&
      !runPipelineUntil(&program->session, program->partition.device, pipeline, lastSteps[stage]))
    return false;
  printOp(program->partition.device, text);
  return true;
}

static bool emit(AttnProgram *program, const AttnRequest *request, AttnStage stage, AttnBytes *text,
                 AttnError *error) {
  if ((unsigned)stage > ATTN_STAGE_HEADER)
    return fail(error, "%d is no AttnStage", (int)stage);
  if (!prepare(program, request, error))
    return false;
  if (stage >= ATTN_STAGE_GPU && program->backend != BACKEND_GPU)
    return fail(error, "this stage needs a chip, and the device is %s", request->device);
  if (program->partition.pieceCount == 0)
    return fail(error, "%s holds no attention", program->session.name);
  if (stage <= ATTN_STAGE_GPU)
    return emitMlir(program, stage, text);
  if (stage == ATTN_STAGE_HEADER) {
    Manifest manifest;
    if (vendorOf(program) != VENDOR_AMD)
      return fail(error, "a header launches through HIP: for %s, emit PTX and a manifest",
                  program->session.options.chip);
    if (!compileForGpu(program, request, &manifest))
      return false;
    return writeHeader(&program->session.arena, &manifest, &program->codeObject, text, error);
  }
  return generate(program, stage == ATTN_STAGE_LLVM ? FORMAT_LLVM : FORMAT_ASM, NULL, text);
}

bool attnEmit(const AttnRequest *request, AttnStage stage, AttnBytes *text, AttnError *error) {
  AttnProgram *program = calloc(1, sizeof *program);
  AttnError cause = {"out of memory"};
  bool done = program && emit(program, request, stage, text, &cause);
  attnProgramFree(program);
  return done || fail(error, "%s", cause.message);
}
