"""Random spellings of attention give the same results raised and not, and near misses stay.

ATTN_RAISE_SEEDS=N tries more spellings.
"""

import os
import re

import numpy as np
import pytest
from harness import Runner, call, normal
from spellings import NEAR_MISSES, Spelling

SEEDS = int(os.environ.get("ATTN_RAISE_SEEDS", "48"))
# Heads that can pass for rows, and guards that look at the scores after the second matmul.
RARE_SEEDS = [52, 70, 122, 141, 165, 370, 662]
# The unfused form rounds its probabilities where the op does not, and both round the output.
TOLERANCE = {"f32": 2e-5, "f16": 2 * 2**-10, "bf16": 2 * 2**-7}


def inputs_of(spelling):
    inputs = []
    for number, argument in enumerate(spelling.w.arguments):
        values = normal(*(spelling.sizes[axis] for axis in argument.axes), seed=number)
        inputs.append(values > -0.2 if argument.element == "i1" else values)
    return inputs


def compare_before_and_after(spelling, directory, options=""):
    count = spelling.text.rsplit("return", 1)[1].count("%")
    inputs = inputs_of(spelling)
    before = Runner("cpu", directory).run(
        spelling.text, inputs, "--options", "raise=false", outputs=count
    )
    after = Runner("ref", directory).run(spelling.text, inputs, "--options", options, outputs=count)
    tolerance = TOLERANCE[spelling.element] * np.abs(inputs[2]).max()
    # The one change in meaning: an empty row gave NaN.
    np.testing.assert_allclose(after[0], np.nan_to_num(before[0]), rtol=0, atol=tolerance)
    for old, new in zip(before[1:], after[1:], strict=True):
        empty = -np.inf if spelling.near_miss is None else 0
        np.testing.assert_allclose(new, np.where(np.isnan(old), empty, old), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("seed", [*range(SEEDS), *RARE_SEEDS])
def test_spelling(seed, tmp_path):
    spelling = Spelling(seed)
    done = call("attn-opt", "--attn-raise=require=true", stdin=spelling.text)
    assert (done.returncode, done.stderr) == (0, ""), spelling.text
    (op,) = re.findall(r"attn\.attention.*", done.stdout)
    assert not re.search(r"matmul|softmax|\.exp |reduce", done.stdout)
    # The only loops that may sum are the two that give an empty row the mean of v.
    sums = re.findall(r"iterator_types.*reduction", done.stdout)
    assert len(sums) == 2 * done.stdout.count("scf.if")
    found = set(re.findall(r"\b(mask|bias|softcap|score|causal|window)", op))
    found = {"band" if name in ("causal", "window") else name for name in found}
    assert spelling.clauses is None or found == spelling.clauses
    compare_before_and_after(spelling, tmp_path)


@pytest.mark.parametrize("near_miss", NEAR_MISSES)
@pytest.mark.parametrize("seed", range(max(SEEDS // 16, 1)))
def test_near_miss(near_miss, seed):
    spelling = Spelling(f"{near_miss} {seed}", near_miss)
    done = call("attn-opt", "--attn-raise", stdin=spelling.text)
    assert re.search(f"remark: this softmax was not raised: .*{spelling.remark}", done.stderr)
    assert done.stdout == call("attn-opt", stdin=spelling.text).stdout


@pytest.mark.parametrize("near_miss", ["axis", "twice", "between", "centred", "dropout"])
@pytest.mark.parametrize("seed", range(max(SEEDS // 24, 1)))
def test_near_miss_is_still_a_softmax(near_miss, seed, tmp_path):
    spelling = Spelling(f"{near_miss} {seed}", near_miss)
    done = call("attn-opt", "--attn-raise=softmax=true", stdin=spelling.text)
    assert done.stdout.count("attn.softmax") == 1
    compare_before_and_after(spelling, tmp_path, "softmax=true")
