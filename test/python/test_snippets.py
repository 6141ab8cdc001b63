"""The README's snippets, and those of docs/python.md, run as they are written."""

import re
import subprocess

from support import BUILD, ROOT, run_python, snippets


def test_readme_commands(tmp_path):
    """Those of `make` are CI's own steps, which this test is a part of."""
    (tmp_path / "build").symlink_to(BUILD)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    steps = re.findall(r"^step ([\w-]+)", (ROOT / ".ci" / "run").read_text(), re.M)
    commands = "".join(snippets("README.md", "sh")).replace("\\\n", "").splitlines()
    assert commands
    for command in commands:
        if command.startswith("make "):
            assert command.split()[1] in steps
        else:
            subprocess.run(["bash", "-eo", "pipefail", "-c", command], cwd=tmp_path, check=True)


def test_readme_mlir_is_an_example():
    examples = [path.read_text() for path in (ROOT / "examples").glob("*.mlir")]
    for snippet in snippets("README.md", "mlir"):
        assert any(snippet in example for example in examples)


def test_python_snippets():
    """A page's snippets build on each other. Those with PyTorch run in test/pytorch."""
    for page in ("README.md", "docs/python.md"):
        code = [snippet for snippet in snippets(page, "python") if "torch" not in snippet]
        assert code
        run_python("\n".join(code), cwd=ROOT)
