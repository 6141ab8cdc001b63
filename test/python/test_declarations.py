import ctypes
import os
import subprocess

from attn_mlir import _elements, _library
from support import ROOT


def test_ctypes_agrees_with_the_headers():
    facts = [
        f"ATTN_MAX_RANK == {_library.MAX_RANK}",
        f"ATTN_WORKSPACE_ALIGNMENT == {_library.WORKSPACE_ALIGNMENT}",
        f"ATTN_TYPE_COUNT == {len(_elements.ELEMENTS)}",
    ]
    for number, element in enumerate(_elements.ELEMENTS):
        facts.append(f"ATTN_{element.mlir.replace('ui', 'u').upper()} == {number}")
    for number, stage in enumerate(_library.STAGES):
        facts.append(f"ATTN_STAGE_{stage.upper()} == {number}")
    for name, struct in vars(_library).items():
        if isinstance(struct, type) and issubclass(struct, ctypes.Structure):
            facts.append(f"sizeof(Attn{name}) == {ctypes.sizeof(struct)}")
            for field, _ in struct._fields_:
                facts.append(f"offsetof(Attn{name}, {field}) == {getattr(struct, field).offset}")
    source = '#include "attn/Compiler.h"\n'
    source += "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts)
    command = [*os.environ.get("CC", "cc").split(), "-fsyntax-only", "-xc", "-", "-Iinclude"]
    subprocess.run(command, input=source, text=True, cwd=ROOT, check=True)
