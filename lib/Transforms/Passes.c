#include "Transforms/Passes.h"

#include "Support/Numbers.h"

const PassRow passRows[] = {
    {.name = "attn-expand-math",
     .help = "Expand the math ops that would need a GPU's device library",
     .dialects = "arith math vector",
     .runsOnAnyOp = true,
     .run = expandMath},
};

const int passRowCount = COUNT_OF(passRows);
