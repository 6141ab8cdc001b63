#include "Transforms/Passes.h"

#include "Support/Numbers.h"

const PassRow passRows[] = {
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
    {.name = "attn-expand-math",
     .help = "Expand the math ops that would need a GPU's device library",
     .dialects = "arith math vector",
     .runsOnAnyOp = true,
     .run = expandMath},
};

const int passRowCount = COUNT_OF(passRows);
