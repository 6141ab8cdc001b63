// A task is one KV head of one sequence, so that one thread owns its dk and dv.
#include "Reference/AttentionGradients.h"

#include "Reference/Outputs.h"
#include "Reference/RowGradients.h"
#include "Reference/Workers.h"
#include "Support/Error.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct Job {
  Operands operands;
  const ReferenceRequest *request;
  Reference *reference;
  pthread_t caller;
  Regions regions;
  int64_t taskCount;
  int readCount;
  Tally dBias, dSinks, dTables[MAX_TABLE_GRADIENTS];

  _Atomic int64_t nextTask;
  atomic_bool isOutOfMemory, isCancelled, isUnsound, isOutOfRange;
  pthread_mutex_t lock; ///< Guards the allowances' squares.
} Job;

typedef struct Worker {
  Job *job;
  GradientEvaluator evaluator;
  double squares[FIRST_OPTIONAL_CLAUSE];
} Worker;

/// A row of dq, dk or dv. Its terms have the factors of the other operands, but not its own.
static void storeRow(Worker *worker, ClauseId clause, Place place, const Tally *tally, int64_t row,
                     Soundness soundness) {
  const Operands *operands = &worker->job->operands;
  const Reference *reference = worker->job->reference;
  const Problem *problem = &operands->problem;
  Dimensions dims = clause == CLAUSE_Q ? problem->queryDims : problem->keyDims;
  TallyResults results = {.values = rowAt(&reference->outputs[clause], dims, place),
                          .squares = &worker->squares[clause],
                          .isNanDue = soundness != OUT_OF_RANGE};
  if (tally->worst)
    results.bounds = rowAt(&reference->allowances[clause].bounds, dims, place);
  double scale = operandFactor(operands, (Role)clause, place.batch, place);
  storeTally(tally, row * results.values.shape[0],
             clause == CLAUSE_V ? scale : scale * problem->scale, &results);
}

static void storeKeys(Worker *worker, const Sequence *sequence, int64_t kvHead,
                      Soundness soundness) {
  const GradientEvaluator *e = &worker->evaluator;
  if (soundness != SOUND) {
    leaveUnspecified(&e->dk, 0, e->dk.count);
    leaveUnspecified(&e->dv, 0, e->dv.count);
    worker->job->isUnsound = true;
  }
  if (soundness == OUT_OF_RANGE)
    worker->job->isOutOfRange = true;
  KeyRange live = sequence->liveKeys;
  for (int64_t j = live.begin; j < live.end; ++j) {
    Place place = keyPlace(&worker->job->operands, sequence, kvHead, j);
    storeRow(worker, CLAUSE_K, place, &e->dk, j - live.begin, soundness);
    storeRow(worker, CLAUSE_V, place, &e->dv, j - live.begin, soundness);
  }
}

static bool goesOn(Job *job, int64_t task) {
  const ReferenceRequest *request = job->request;
  if (request->progress && pthread_equal(pthread_self(), job->caller) &&
      !request->progress(request->progressContext, (uint64_t)task, (uint64_t)job->taskCount))
    job->isCancelled = true;
  return !job->isCancelled && !job->isOutOfMemory;
}

static bool runTask(Worker *worker, int64_t task) {
  enum { ROWS_PER_REPORT = 64 };
  GradientEvaluator *e = &worker->evaluator;
  const Problem *problem = &worker->job->operands.problem;
  Sequence sequence = readSequence(&worker->job->operands, task / problem->nKvHead);
  int64_t kvHead = task % problem->nKvHead, group = problem->nHead / problem->nKvHead;
  int64_t keys = sequence.liveKeys.end - sequence.liveKeys.begin;
  if (!loadKvHead(&e->forward, &sequence, kvHead) ||
      !allocateTally(&e->dk, keys * problem->dHead, e->forward.wantsErrors) ||
      !allocateTally(&e->dv, keys * problem->dValue, e->forward.wantsErrors))
    return false;
  Soundness soundness = e->ofKeys = worseOf(soundnessOf(e->forward.keys, e->dk.count),
                                            soundnessOf(e->forward.values, e->dv.count));
  for (int64_t head = kvHead * group; head < (kvHead + 1) * group; ++head)
    for (int64_t i = 0; i < sequence.queries; ++i) {
      if (i % ROWS_PER_REPORT == 0 && !goesOn(worker->job, task))
        return true;
      if (!addRowGradients(e, &sequence, head, i))
        return false;
      storeRow(worker, CLAUSE_Q, queryPlace(&sequence, head, i), &e->dq, 0, e->ofRow);
      soundness = worseOf(soundness, e->ofRow);
    }
  storeKeys(worker, &sequence, kvHead, soundness);
  return true;
}

static void *work(void *argument) {
  Job *job = argument;
  const ReferenceRequest *request = job->request;
  const Backward *asked = &job->operands.problem.backward;
  Worker worker = {
      job, .evaluator = {.forward = {.operands = &job->operands,
                                     .score = job->regions.score,
                                     .visible = job->regions.visible,
                                     .flushesHalfSubnormals = request->flushesHalfSubnormals,
                                     .truncatesSums = request->truncatesSums,
                                     .wantsErrors = request->wantsAllowances},
                         .request = request,
                         .slopes = job->regions.score ? createSlopes(job->regions.score) : NULL,
                         .dBias = asked->givesBias ? &job->dBias : NULL,
                         .dSinks = asked->givesSinks ? &job->dSinks : NULL,
                         .dTables = job->dTables,
                         .readCount = job->readCount}};
  GradientEvaluator *e = &worker.evaluator;
  bool hasMemory = allocateTally(&e->dq, job->operands.problem.dHead, request->wantsAllowances) &&
                   (e->slopes || !job->regions.score);
  while (hasMemory && !job->isCancelled) {
    int64_t task = job->nextTask++;
    if (task >= job->taskCount)
      break;
    hasMemory = runTask(&worker, task);
    freeTally(&e->dk);
    freeTally(&e->dv);
  }
  if (!hasMemory)
    job->isOutOfMemory = true;
  freeTally(&e->dq);
  free(e->slopes);
  freeRowEvaluator(&e->forward);
  pthread_mutex_lock(&job->lock);
  for (int n = 0; n < FIRST_OPTIONAL_CLAUSE; ++n)
    job->reference->allowances[n].squares += worker.squares[n];
  pthread_mutex_unlock(&job->lock);
  return NULL;
}

static Tally *sharedTally(Job *job, int output) {
  int table = output - firstTableGradient(&job->operands.problem);
  if (table >= 0)
    return &job->dTables[table];
  bool isBias = differentiatedClause(&job->operands.problem, output) == CLAUSE_BIAS;
  return isBias ? &job->dBias : &job->dSinks;
}

/// What no task writes is padding, whose gradient is exactly 0.
static bool addOutputs(Job *job, AttnError *error) {
  Reference *reference = job->reference;
  bool wantsErrors = job->request->wantsAllowances;
  for (int n = 0; n < job->operands.problem.outputCount; ++n) {
    if (!addOutputFor(reference, &job->operands, ROLE_GRADIENTS + n, job->request, error))
      return false;
    if (wantsErrors)
      fillTensor(&reference->allowances[n].bounds, 0);
    if (n >= FIRST_OPTIONAL_CLAUSE &&
        !allocateTally(sharedTally(job, n), elementCount(&reference->outputs[n]), wantsErrors))
      return fail(error, "out of memory in the reference");
  }
  return true;
}

static Tensor flattened(const Tensor *dense) {
  return (Tensor){.element = dense->element,
                  .rank = 1,
                  .shape = {elementCount(dense)},
                  .strides = {1},
                  .data = dense->data};
}

static bool runTasks(Job *job, AttnError *error) {
  Reference *reference = job->reference;
  job->taskCount = job->operands.sizes[SIZE_BATCH] * job->operands.problem.nKvHead;
  // All tasks add to the other gradients. One thread keeps their order, and so their bits.
  if (reference->outputCount > FIRST_OPTIONAL_CLAUSE)
    (void)work(job);
  else
    runOnAllCores(work, job);
  for (int n = FIRST_OPTIONAL_CLAUSE; n < reference->outputCount; ++n) {
    Allowance *allowance = &reference->allowances[n];
    if (job->isUnsound && n >= firstTableGradient(&job->operands.problem))
      leaveUnspecified(sharedTally(job, n), 0, sharedTally(job, n)->count);
    TallyResults results = {flattened(&reference->outputs[n]), flattened(&allowance->bounds),
                            &allowance->squares, !job->isOutOfRange};
    storeTally(sharedTally(job, n), 0, 1, &results);
  }
  if (job->isCancelled)
    return fail(error, "cancelled");
  return !job->isOutOfMemory || fail(error, "out of memory in the reference");
}

bool computeAttentionGradients(MlirOperation op, const Bindings *bindings,
                               const ReferenceRequest *request, Reference *reference,
                               AttnError *error) {
  Job job = {.request = request,
             .reference = reference,
             .caller = pthread_self(),
             .lock = PTHREAD_MUTEX_INITIALIZER};
  Arena arena = {0};
  bool done = bindOperands(op, bindings, &job.operands, error) &&
              checkHasData(&job.operands, ROLE_GRADIENTS, error) && addOutputs(&job, error);
  done = done && compileRegions(&arena, &job.operands.problem, bindings, &job.regions, error);
  const Backward *asked = &job.operands.problem.backward;
  if (done && job.regions.score)
    job.readCount = numberReads(job.regions.score, asked->tables, asked->tableCount);
  done = done && runTasks(&job, error);
  freeTally(&job.dBias);
  freeTally(&job.dSinks);
  for (int n = 0; n < MAX_TABLE_GRADIENTS; ++n)
    freeTally(&job.dTables[n]);
  arenaFree(&arena);
  pthread_mutex_destroy(&job.lock);
  return done;
}
