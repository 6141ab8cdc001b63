"""Rows with no visible key give exactly 0 and -inf, and nothing else is hidden."""

import numpy as np
import pytest
from harness import normal

on_cpu_and_cdna = pytest.mark.always("cpu", "sim:gfx942", "sim:gfx950")
ROWS, KEYS = 24, 80
EVERY_THIRD = np.arange(ROWS) % 3 == 0

WAYS_TO_EMPTY_ROWS = {
    "mask": ({"mask": np.repeat(~EVERY_THIRD[:, None], KEYS, axis=1)}, EVERY_THIRD),
    "bias": ({"bias": np.where(EVERY_THIRD, -np.inf, 0.5)[:, None]}, EVERY_THIRD),
    "q_lens": ({"q_lens": [17]}, np.arange(ROWS) >= 17),
    "causal": ({"causal": True, "align": "bottom_right", "kv_lens": [15]}, np.arange(ROWS) < 9),
    "window": ({"window_left": 4, "align": "top_left", "kv_lens": [10]}, np.arange(ROWS) >= 14),
    "kv_starts": ({"causal": True, "align": "top_left", "kv_starts": [7]}, np.arange(ROWS) < 7),
}


def inputs(rows=ROWS, keys=KEYS):
    return normal(1, 1, rows, 64), normal(1, 1, keys, 64, seed=1), normal(1, 1, keys, 64, seed=2)


def assert_empty_rows(out, lse, empty):
    assert not out[0, 0, empty].any()
    assert out[0, 0, ~empty].any(axis=-1).all()
    np.testing.assert_array_equal(lse[0, 0] == -np.inf, empty)


@pytest.mark.parametrize("way", WAYS_TO_EMPTY_ROWS)
def test_each_way_to_empty_a_row(runner, way):
    clauses, empty = WAYS_TO_EMPTY_ROWS[way]
    assert_empty_rows(*runner.matches_formula(*inputs(), **clauses), empty)


@on_cpu_and_cdna
@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_valid_and_empty_rows_in_one_tile(runner, element):
    clauses = WAYS_TO_EMPTY_ROWS["mask"][0] | WAYS_TO_EMPTY_ROWS["causal"][0]
    out, lse = runner.matches_formula(*inputs(), type=element, window_left=5, **clauses)
    assert_empty_rows(out, lse, EVERY_THIRD | (np.arange(ROWS) < 9))


DECODE = {"kv_starts": [1], "kv_lens": [3], "causal": True, "align": "top_left"}


@on_cpu_and_cdna
@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_a_decode_whose_window_starts_past_its_causal_limit(runner, element):
    out, lse = runner.attend(*inputs(1, 8), type=element, **DECODE)
    assert_empty_rows(out, lse, np.array([True]))


@on_cpu_and_cdna
def test_without_its_guard_that_decode_gives_nan(runner):
    if runner.device == "ref":
        pytest.skip("the reference has no guards to turn off")
    out, _ = runner.attend(*inputs(1, 8), options="guards=never", verify=False, **DECODE)
    assert np.isnan(out).all()


def test_a_needless_guard_changes_no_bit(runner):
    plain = runner.attend(*inputs(70, 70), causal=True, split_kv=1, options="guards=never")
    guarded = runner.attend(*inputs(70, 70), causal=True, split_kv=1, options="guards=always")
    np.testing.assert_array_equal(plain[0], guarded[0])


@pytest.mark.parametrize("splits", [1, 3])
def test_an_empty_row_with_a_sink_gives_the_sink(runner, splits):
    out, lse = runner.attend(*inputs(), q_lens=[5], sinks=[1.7], split_kv=splits)
    assert not out[0, 0, 5:].any()
    np.testing.assert_array_equal(lse[0, 0, 5:], np.float32(1.7))


@pytest.mark.parametrize("splits", [1, 3])
def test_a_nan_in_a_visible_key_is_not_hidden(runner, splits):
    q, k, v = inputs(70, 70)
    k[0, 0, 40, 3] = np.nan
    out, lse = runner.attend(q, k, v, causal=True, align="top_left", q_lens=[66], split_kv=splits)
    poisoned = (np.arange(70) >= 40) & (np.arange(70) < 66)
    np.testing.assert_array_equal(np.isnan(out[0, 0]), np.repeat(poisoned[:, None], 64, axis=1))
    np.testing.assert_array_equal(np.isnan(lse[0, 0]), poisoned)


def test_a_nan_query_with_no_key_is_an_empty_row(runner):
    q, k, v = inputs()
    q[0, 0, EVERY_THIRD] = np.nan
    assert_empty_rows(*runner.attend(q, k, v, **WAYS_TO_EMPTY_ROWS["mask"][0]), EVERY_THIRD)


def test_a_nan_value_that_other_rows_see_leaves_an_empty_row_0(runner):
    q, k, v = inputs()
    v[0, 0, 3] = np.nan
    out, _ = runner.attend(q, k, v, **WAYS_TO_EMPTY_ROWS["mask"][0])
    assert not out[0, 0, EVERY_THIRD].any()
    assert np.isnan(out[0, 0, ~EVERY_THIRD]).all()
