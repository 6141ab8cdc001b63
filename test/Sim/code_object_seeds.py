"""Writes a small code object for each chip into the directory given: the fuzzer's seeds."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))

from code_objects import CDNA, NAMES, small_kernel

COMMON = """
  global_load_dwordx2 v[2:3], v1, s[0:1]; wait; ds_write2_b32 v1, v2, v3 offset1:128; wait
  ds_read_b128 v[4:7], v1; v_pk_fma_f16 v8, v2, v3, 1.0 op_sel:[0,1,0]; s_and_b32 s4, s0, 0xfff
  v_mov_b32_dpp v9, v2 row_shr:1; v_cmp_lt_f32 v2, v3; wait; global_store_dword v1, v4, s[2:3]
"""
MFMA = "v_mfma_f32_16x16x16f16 v[16:19], v[4:5], v[6:7], 0"

for chip in NAMES:
    body = COMMON.replace("v_cmp_lt_f32", "v_cmp_lt_f32 vcc," if chip in CDNA else "v_cmpx_lt_f32")
    if chip == "gfx1201":
        body = body.replace("ds_write2_b32", "ds_store_2addr_b32").replace("ds_read", "ds_load")
    path = small_kernel(
        body + (MFMA if chip in CDNA else ""), chip, Path(sys.argv[1]) / f"{chip}.hsaco"
    )
    path.with_suffix(".o").unlink()
