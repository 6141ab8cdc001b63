"""pip installs the package into clean environments: from a wheel, and from a git URL."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import ROOT, snippets

TOOLS = ["attn-compile", "attn-gen", "attn-opt", "attn-run", "attn-sim"]
SYSTEM_LIBRARIES = r"(ld-linux.*|lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s))\.so"


def run(*command, **keywords):
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, timeout=1800, **keywords
    ).stdout


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def repository(scratch):
    """The working tree, committed. pip's clone is its sibling, so ccache serves both builds."""
    folder = scratch / "repository"
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
        run(*git, *step, cwd=folder)
    return folder


def pip(python, scratch, *arguments):
    environment = os.environ | {"TMPDIR": str(scratch), "CCACHE_BASEDIR": str(scratch)}
    if shutil.which("ccache"):
        environment |= {f"CMAKE_{name}_COMPILER_LAUNCHER": "ccache" for name in ("C", "CXX")}
    run(python, "-m", "pip", "--disable-pip-version-check", *arguments, env=environment)


def install(scratch, name, what):
    run(sys.executable, "-m", "venv", scratch / name)
    pip(scratch / name / "bin" / "python", scratch, "install", what)
    return scratch / name


@pytest.fixture(scope="module")
def wheel(scratch, repository):
    pip(sys.executable, scratch, "wheel", "--no-deps", "-w", scratch / "dist", repository)
    shutil.rmtree(repository / "build-wheel")
    (built,) = (scratch / "dist").iterdir()
    return built


@pytest.fixture(scope="module")
def from_wheel(scratch, wheel):
    return install(scratch, "from wheel", wheel)


def in_venv(venv, *command):
    """With nothing else on the PATH, and far from the checkout."""
    return run(*command, cwd=venv, env={"PATH": str(venv / "bin"), "HOME": str(venv)})


def check_main_job(venv):
    code = [snippet for snippet in snippets("README.md", "python") if "torch" not in snippet]
    version = in_venv(venv, "python", "-c", "import attn_mlir; print(attn_mlir.__version__)")
    in_venv(venv, "python", "-c", "\n".join(code))
    assert list(venv.glob(".cache/attn/*.kernel"))
    for tool in TOOLS:
        assert version.strip() in in_venv(venv, tool, "--version")
    in_venv(venv, "attn-gen", "--n_ctx", "40", "--causal", "-o", "problem.mlir")
    for device in ("cpu", "sim:gfx942"):
        in_venv(venv, "attn-run", "problem.mlir", "--device", device, "--verify")


def test_the_wheel_does_its_main_job(from_wheel):
    check_main_job(from_wheel)


def test_the_wheel_tells_vllm_of_its_back_ends(from_wheel, wheel):
    found = "from importlib.metadata import *; print(*entry_points(group='vllm.general_plugins'))"
    assert "attn_mlir.vllm:register" in in_venv(from_wheel, "python", "-c", found)
    assert "attn_mlir/vllm/paged.py" in zipfile.ZipFile(wheel).namelist()


def test_the_wheel_needs_only_the_c_and_cpp_runtimes(from_wheel, wheel):
    assert "attn_mlir/py.typed" in zipfile.ZipFile(wheel).namelist()
    (package,) = from_wheel.glob("lib/*/site-packages/attn_mlir")
    linker = package / "libexec" / "attn" / "ld.lld"
    for binary in [linker, package / "lib" / "libAttn.so", *(package / "bin" / t for t in TOOLS)]:
        listing = run("ldd", binary, env={"PATH": os.defpath})
        assert "not found" not in listing
        for path in map(Path, re.findall(r"=> (.*) \(", listing)):
            assert path.resolve().is_relative_to(package) or re.match(SYSTEM_LIBRARIES, path.name)


def test_the_wheel_has_the_licence_of_what_it_bundles(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    bundled = [Path(name).name for name in names if re.search(r"\.so\.\d|/ld\.lld$", name)]
    bundled = [name for name in bundled if not re.match(r"libAttn|.*\.txt$", name)]
    assert "ld.lld" in bundled
    if not Path("/usr/share/doc/lld-22").exists():
        pytest.skip("only Debian's packages say where their licences are")
    assert [name for name in bundled if f"attn_mlir/licenses/{name}.txt" not in names] == []


def test_the_wheel_links_with_its_own_lld(from_wheel):
    (linker,) = from_wheel.glob("lib/*/site-packages/attn_mlir/libexec/attn/ld.lld")
    saved = linker.rename(linker.with_name("saved"))
    try:
        linker.write_text("#!/bin/sh\necho the bundled one >&2\nexit 1\n")
        linker.chmod(0o755)
        code = "import attn_mlir\ntry: attn_mlir.compile(n_ctx=3, chip='gfx942')\n"
        code += "except ValueError as error: print(error)"
        assert "the bundled one" in in_venv(from_wheel, "python", "-c", code)
    finally:
        saved.replace(linker)


def test_a_git_url_does_its_main_job(scratch, repository):
    check_main_job(install(scratch, "from-git", f"git+{repository.as_uri()}"))
