#include "Driver/HostChecks.h"

#include "Dialect/BuildOps.h"
#include "Ir/Arithmetic.h"
#include "Support/Bytes.h"

#include <string.h>

/// Upstream's messages are this line, "^ " and what is wrong, and the location.
#define UPSTREAM_HEADING "ERROR: Runtime op verification failed"

static void setMessage(Session *session, MlirOperation assertion, const char *problem) {
  AttnBytes text = {0};
  describeLocation(session, mlirOperationGetLocation(assertion), &text);
  appendFormat(&text, ": error: at run time, %.*s", (int)strcspn(problem, "\n"), problem);
  setAttribute(assertion, "msg", mlirStringAttrGet(session->context, stringRef(text.data)));
  attnBytesFree(&text);
}

static void require(Session *session, Builder *b, MlirValue condition, const char *problem) {
  setMessage(session, buildOp(b, (OpSpec){.name = "cf.assert", .operands = VALUES(condition)}),
             problem);
}

static bool isAssertion(MlirOperation op) { return isOp(op, "cf.assert"); }

static void rewordUpstreamChecks(Session *session, MlirOperation module) {
  Ops assertions = collectOps(&session->arena, module, isAssertion);
  for (int i = 0; i < assertions.count; i++) {
    MlirOperation op = assertions.items[i];
    const char *message = mlirStringAttrGetValue(attributeOf(op, "msg")).data;
    const char *problem = strstr(message, "\n^ ");
    if (problem && !strncmp(message, UPSTREAM_HEADING, strlen(UPSTREAM_HEADING)))
      setMessage(session, op, problem + strlen("\n^ "));
  }
}

// What upstream does not check

static MlirValue countElements(Builder *b, MlirValue memref) {
  MlirValue count = constIndex(b, 1);
  for (int d = 0; d < rankOf(memref); d++)
    count = muli(b, count, buildSize(b, memref, d));
  return count;
}

static bool isReshape(MlirOperation op) {
  return (isOp(op, "memref.expand_shape") || isOp(op, "memref.reshape")) &&
         mlirTypeIsAMemRef(typeOf(operandOf(op, 0))) && mlirTypeIsAMemRef(typeOf(resultOf(op, 0)));
}

static void checkReshape(Session *session, MlirOperation op) {
  Builder b = builderBefore(&session->arena, op);
  b.before = mlirOperationGetNextInBlock(op);
  MlirValue before = countElements(&b, operandOf(op, 0)),
            after = countElements(&b, resultOf(op, 0));
  require(session, &b, cmpi(&b, INT_EQ, before, after), "a reshape changes the number of elements");
}

static bool isDivision(MlirOperation op) {
  static const char *const names[] = {"arith.divsi",     "arith.divui",     "arith.remsi",
                                      "arith.remui",     "arith.ceildivsi", "arith.ceildivui",
                                      "arith.floordivsi"};
  return isOpAmong(op, names, COUNT_OF(names)) && !mlirTypeIsAShaped(typeOf(resultOf(op, 0)));
}

static void checkDivision(Session *session, MlirOperation op) {
  Builder b = builderBefore(&session->arena, op);
  MlirValue divisor = operandOf(op, 1), zero = constZero(&b, typeOf(divisor));
  require(session, &b, cmpi(&b, INT_NE, divisor, zero), "an integer is divided by zero");
}

static void checkEach(Session *session, MlirOperation module, bool (*matches)(MlirOperation),
                      void (*check)(Session *, MlirOperation)) {
  Ops ops = collectOps(&session->arena, module, matches);
  for (int i = 0; i < ops.count; i++)
    check(session, ops.items[i]);
}

bool addHostChecks(Session *session, MlirOperation module) {
  mlirContextGetOrLoadDialect(session->context, stringRef("cf"));
  checkEach(session, module, isReshape, checkReshape);
  checkEach(session, module, isDivision, checkDivision);
  // Most checks are on static shapes, and fold away.
  if (!runPasses(session, module, "generate-runtime-verification{verbose-level=0},canonicalize"))
    return false;
  rewordUpstreamChecks(session, module);
  return true;
}
