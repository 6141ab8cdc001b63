#include "Generate/Presets.h"

#include "Support/Numbers.h"

#include <stddef.h>

#define DECODER " causal align=bottom_right"

// A sliding window of N tokens counts the query's own, so it is window_left(N - 1).
static const Preset presets[] = {
    {"bert-base", "n_head=12 d_head=64 n_ctx=512 kv_lens"},
    {"vit-base", "n_head=12 d_head=64 n_ctx=197"},
    {"whisper-large", "n_head=20 d_head=64 n_ctx=1500"},
    {"t5-base", "n_head=12 d_head=64 n_ctx=512 type=bf16 scale=1 bias=1xhxqxk"},
    {"gpt2", "n_head=12 d_head=64 n_ctx=1024" DECODER},
    {"phi-2", "n_head=32 d_head=80 n_ctx=2048" DECODER},
    {"mpt-7b", "n_head=32 d_head=128 n_ctx=2048 type=bf16 score=alibi" DECODER},
    {"falcon-7b", "n_head=71 n_kv_head=1 d_head=64 n_ctx=2048 type=bf16" DECODER},
    {"llama2-7b", "n_head=32 d_head=128 n_ctx=4096" DECODER},
    {"llama3-8b", "n_head=32 n_kv_head=8 d_head=128 n_ctx=8192 type=bf16" DECODER},
    {"llama3-70b", "n_head=64 n_kv_head=8 d_head=128 n_ctx=8192 type=bf16" DECODER},
    {"mistral-7b",
     "n_head=32 n_kv_head=8 d_head=128 n_ctx=8192 type=bf16 window_left=4095" DECODER},
    {"qwen2-7b", "n_head=28 n_kv_head=4 d_head=128 n_ctx=8192 type=bf16" DECODER},
    {"gemma2-9b",
     "n_head=16 n_kv_head=8 d_head=256 n_ctx=8192 type=bf16 softcap=50 window_left=4095" DECODER},
    {"gpt-oss-20b",
     "n_head=64 n_kv_head=8 d_head=64 n_ctx=4096 type=bf16 sinks window_left=127" DECODER},
    {"deepseek-v3", "n_head=128 d_head=192 d_value=128 n_ctx=4096 type=bf16" DECODER},
    {"deepseek-v3-decode",
     "n_head=128 n_kv_head=1 d_head=576 d_value=512 n_ctx_q=1 n_ctx=4096 type=bf16 page_size=64"},
};

const Preset *presetAt(int index) { return index < COUNT_OF(presets) ? &presets[index] : NULL; }
