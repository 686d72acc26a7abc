"""npuc works when it is installed away from its checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from helpers.paths import DIGITS, ROOT
from npuc.runtime.c import SOURCES


def call(*line, cwd, **variables):
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"} | variables
    result = subprocess.run(line, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_compiles_and_runs(route, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "*.egg-info", "*.so"))
    shutil.rmtree(source / "build", ignore_errors=True)
    shutil.copy(ROOT / ".gitignore", source)
    if route == "wheel":
        call(sys.executable, "-m", "build", "--outdir", tmp_path, source, cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        identity = "-c", "user.name=npuc tests", "-c", "user.email=tests@npuc.invalid"
        for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
            call("git", *arguments, cwd=source)
        requirement = f"git+{source.as_uri()}"
    call(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    tools = tmp_path / "env/bin"
    pip = sys.executable, "-m", "pip", "--python", tools / "python"
    call(*pip, "install", "--no-compile", requirement, cwd=tmp_path)

    (installed,) = tmp_path.glob("env/lib/*/site-packages/npuc")
    for folder in installed.iterdir():
        theirs, ours = (
            {p.relative_to(root) for x in ("*.py", "*.json") for p in (root / folder.name).rglob(x)}
            for root in (installed, source)
        )
        assert theirs == ours
    source.rename(tmp_path / "moved")
    call(tools / "npuc", "c-runtime", "c", cwd=tmp_path)
    theirs, ours = (
        {p.relative_to(root) for p in root.rglob("*")} for root in (tmp_path / "c", SOURCES)
    )
    assert theirs == {path for path in ours if not path.parts[0].startswith("__")}
    for target in ("warboy-2pe", "axon"):
        call(tools / "npuc", "compile", DIGITS, "--target-npu", target, cwd=tmp_path)
        assert f"us on {target}" in call(tools / "npuc", "run", "output.enf", cwd=tmp_path)
    assert "graph.conv" in call(tools / "npuc-opt", DIGITS, cwd=tmp_path)
    assert "kernels: native" in call(tools / "npuc", "--version", cwd=tmp_path)
    if route == "git":
        (tmp_path / "moved").rename(source)
        assert_it_works_without_a_compiler(pip, tools, requirement, tmp_path)


def assert_it_works_without_a_compiler(pip, tools, requirement, folder):
    run = tools / "npuc", "run", "output.enf"
    fast = call(*run, cwd=folder)
    call(*pip, "uninstall", "-y", "npuc", cwd=folder)
    call(
        *pip,
        "install",
        "--no-compile",
        "--no-deps",
        "--no-cache-dir",
        requirement,
        cwd=folder,
        CC="/absent",
    )
    assert "the slow path" in call(tools / "npuc", "--version", cwd=folder)
    assert call(*run, cwd=folder) == fast
    script = "from npuc.runtime import sync\nfor _ in 1, 2: sync.create_runner('output.enf')"
    for line in (run, (tools / "python", "-W", "always", "-c", script)):
        told = subprocess.run(line, cwd=folder, capture_output=True, text=True).stderr
        assert told.count("without its native kernels") == 1
