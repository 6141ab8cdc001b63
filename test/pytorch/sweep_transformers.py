"""Compares "attn_mlir" with eager attention on a tiny model of each of Transformers' architectures.

A model must give eager's logits at every position, or be refused in our own words. It runs with and
without padding, with caches, and packed. `make sweep-transformers MODELS="llama t5"` picks some.
"""

import argparse
import collections
import copy
import re
import sys
import warnings

import attn_mlir
import attn_mlir.transformers
import torch
import transformers
from tiny_models import KINDS, build, eager_model

LENGTH = 12
TOLERANCE = 2e-4  # Of the largest logit.
TOKENS = torch.randint(4, 100, (2, LENGTH + 4), generator=torch.Generator().manual_seed(0))
FULL = torch.ones(2, LENGTH, dtype=torch.long)
RIGHT = (torch.arange(LENGTH) < torch.tensor([[LENGTH - 3], [LENGTH]])).long()
LEFT = RIGHT.flip(1)
PACKED = torch.cat([torch.arange(5), torch.arange(LENGTH - 5)])[None]


def logits(model, mask, length=LENGTH, **keywords):
    inputs = dict(input_ids=TOKENS[:, :length], attention_mask=mask)
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = TOKENS[:, -7:]
    return model(**inputs, **keywords).logits


def generated(model, mask, **keywords):
    """A prefill and two cached steps, of tokens that do not depend on rounding."""
    if not model.can_generate():
        raise TypeError("it does not generate")
    result = model.generate(
        TOKENS[:, :LENGTH],
        attention_mask=mask,
        max_new_tokens=3,
        do_sample=False,
        num_beams=1,
        prefix_allowed_tokens_fn=lambda _, so_far: [int(TOKENS[0, len(so_far)])],
        output_logits=True,
        return_dict_in_generate=True,
        **keywords,
    )
    return torch.stack(result.logits)


def continued(model):
    """Several tokens after those in the cache."""
    cache = model(input_ids=TOKENS[:, :8], use_cache=True).past_key_values
    return model(input_ids=TOKENS[:, 8:LENGTH], past_key_values=cache).logits


def packed(model):
    return model(input_ids=TOKENS[:1, :LENGTH], position_ids=PACKED, use_cache=False).logits


USES = {
    "no mask": lambda model: logits(model, None),
    "shorter than a window": lambda model: logits(model, FULL[:, :3], 3),
    "left padding": lambda model: logits(model, LEFT),
    "right padding": lambda model: logits(model, RIGHT),
    "decoding": lambda model: generated(model, FULL),
    "padded decoding": lambda model: generated(model, LEFT),
    "static cache": lambda model: generated(model, FULL, cache_implementation="static"),
    "continued": continued,
    "packed": packed,
}


def run(use, model):
    torch.manual_seed(0)
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        return use(model)


def eager_results(model):
    """Not every model has a cache, or takes positions."""
    results, errors = {}, []
    for name, use in USES.items():
        try:
            results[name] = run(use, model)
        except Exception as error:
            errors.append(error)
    if not results:
        raise errors[0]
    return results


def calls_so_far():
    return sum(attn_mlir.cache_info()[:3])


def find_fault(model, expected):
    calls = calls_so_far()
    for name, theirs in expected.items():
        ours = run(USES[name], model)
        bound = TOLERANCE * theirs.nan_to_num(0, 0, 0).abs().max().item()
        if not torch.allclose(ours, theirs, rtol=0, atol=bound, equal_nan=True):
            return f"{name}: off by {(ours - theirs).abs().max():.3g}, past {bound:.3g}"
    if calls_so_far() == calls:
        return "it never called the kernels"
    try:
        model(TOKENS, output_attentions=True)
    except NotImplementedError:
        return None
    return "it takes output_attentions"


def summary(error):
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"


def judge(kind, model_type):
    """The verdict, and what there is to say about it."""
    try:
        eager, config = eager_model(kind, model_type)
        weights = copy.deepcopy(eager.state_dict())
        buffers = copy.deepcopy(list(eager.buffers()))
        expected = eager_results(eager)
    except Exception as error:
        return "not built", summary(error)
    try:
        model = build(type(eager), config, "attn_mlir")
        model.load_state_dict(weights)
        for ours, theirs in zip(model.buffers(), buffers, strict=True):
            ours.data = theirs
        fault = find_fault(model, expected)
    except Exception as error:
        is_refusal = isinstance(error, ValueError | NotImplementedError) and re.search(
            r'attn_mlir.*attn_implementation="eager"', str(error)
        )
        return "refused" if is_refusal else "wrong", summary(error)
    return ("wrong", fault) if fault else ("matches", f"in {len(expected)} of {len(USES)} uses")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("types", nargs="*", help="model types, such as llama; by default all")
    parser.add_argument("--kind", choices=KINDS, action="append", help="by default all")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    cases = [(kind, name) for kind in arguments.kind or KINDS for name in KINDS[kind]]
    if unknown := set(arguments.types) - {name for _, name in cases}:
        parser.error(f"there is no such model of type {min(unknown)}")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    warnings.simplefilter("ignore")
    counts = collections.Counter()
    for kind, name in cases:
        if name in arguments.types or not arguments.types:
            with attn_mlir.default_device(arguments.device):
                verdict, detail = judge(kind, name)
            counts[verdict] += 1
            print(f"{verdict:9}  {kind:10}  {name}  {detail}", flush=True)
    print(", ".join(f"{counts[v]} {v}" for v in ("matches", "refused", "wrong", "not built")))
    return 1 if counts["wrong"] or not counts["matches"] + counts["refused"] else 0


if __name__ == "__main__":
    sys.exit(main())
