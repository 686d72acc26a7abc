"""Runs the runtime tests and the examples of FuriosaAI's SDK on npuc, with the package renamed.

    python benchmarks/warboy_sdk.py CHECKOUT [--mobilenet MODEL]

CHECKOUT is github.com/furiosa-ai/furiosa-sdk at 35b58cbee12f, which is copied and left as it is.
It needs pytest-asyncio and matplotlib beside npuc's `dev` extra, and downloads nothing: random
images stand in for the `mnist` package. A notebook's shell lines, which call the vendor's tools,
are left out. Of an example that cannot run, the imports from the SDK are tried.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

TESTS = "python/furiosa-runtime/tests"
SET_ASIDE = {
    "test_full_version": "it wants the vendor's product name",
    "test_lowered_tensor_desc": "it wants the chip's own layout",
    "test_lowered_tensor_numpy": "it wants the chip's own layout",
    "test_default_device": "it calls a private module",
    "test_legacy_support": "it imports a retired module",
    "test_legacy_session_and_queue_api": "it wants `session` to be deprecated",
    "test_import_legacy": "it is for the older native library",
}
MOBILENET = (
    "imagenet_224x224_mobilenet_v1_uint8_quantization-aware-trained_dm_1.0_without_softmax.tflite"
)
ARGUMENTS = {
    "image_classify.py": ["examples/assets/images/car.jpg"],
    "image_segmentation.py": ["examples/assets/images/segmentation_1.jpg"],
    "random_input_inference.py": ["mnist.onnx"],
}
_IMPORT = re.compile(r"(?m)^[ \t]*((?:from|import) npuc\b.*)")
_MNIST = """import numpy
def train_images():
    return numpy.random.default_rng(0).integers(256, size=(60000, 28, 28), dtype="uint8")
"""
_NOTEBOOK = """import json, sys
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
for cell in json.load(sys.stdin):
    shell.run_cell(cell).raise_error()
"""


def renamed(text: str) -> str:
    """One example also uses two names that the SDK itself has changed since."""
    text = re.sub(r"\bfuriosa(?=\.\w| import\b)", "npuc", text)
    return re.sub(r"\bNPUModel(?=(Config)?\b)", "FuriosaRTModel", text)


def prepare(checkout: Path, root: Path, mobilenet: Path | None) -> None:
    for folder in (TESTS, "tests/data", "examples"):
        shutil.copytree(checkout / folder, root / folder)
    for path in [*root.rglob("*.py"), *root.rglob("*.ipynb")]:
        path.write_text(renamed(path.read_text("utf-8")), "utf-8")
    (root / "site").mkdir()
    (root / "site/mnist.py").write_text(_MNIST)
    shutil.copyfile(root / "tests/data/mnist_8.onnx", root / "mnist.onnx")
    for folder in ("assets/quantized_models", "notebooks/models") if mobilenet else ():
        shutil.copyfile(str(mobilenet), root / "examples" / folder / MOBILENET)


def python(
    root: Path, *arguments: str | Path, cwd: Path | None = None, stdin: str = "", **variables: str
) -> str:
    """The last line of its output if it fails, or else nothing."""
    own = ("FC_CACHE", "FURIOSA", "NPU_", "NPUC_CARDS")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(own)}
    environment |= {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(root / "site"), os.getenv("PYTHONPATH")])),
        "FC_CACHE_STORE_URL": str(root / "cache"),
        "NPUC_DEVICE_DIR": str(root / "devices"),
        "IPYTHONDIR": str(root / "ipython"),
        "MPLBACKEND": "agg",
    }
    result = subprocess.run(
        [sys.executable, *arguments],
        cwd=cwd or root,
        env=environment | variables,
        input=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    last = result.stdout.strip().rpartition("\n")[2]
    return last or f"exit status {result.returncode}" if result.returncode else ""


def run_tests(root: Path) -> Counter[str]:
    """A device is named, since npuc claims only named ones and some tests want it busy."""
    report, totals = root / "tests.xml", Counter[str]()
    line = ["-m", "pytest", f"{TESTS}/unit", "--asyncio-mode=auto", f"--junitxml={report}"]
    problem = python(root, *line, "--continue-on-collection-errors", NPU_DEVNAME="npu0pe0-1")
    if not report.exists():
        sys.exit(f"pytest did not start; is pytest-asyncio installed? It said: {problem}")
    for case in ElementTree.parse(report).iter("testcase"):
        module, name = (case.get(key, "").rpartition(".")[2] for key in ("classname", "name"))
        trouble = next((x for x in case if x.tag in ("failure", "error", "skipped")), None)
        outcome = "passed" if trouble is None else "set aside" if name in SET_ASIDE else "FAILED"
        totals[outcome] += 1
        if trouble is not None:
            reason = SET_ASIDE.get(name) or trouble.get("message", "").partition("\n")[0]
            print(f"{outcome:13}{module} {name}: {reason}")
    return totals


def cells_of(path: Path) -> list[str]:
    if path.suffix == ".py":
        return [path.read_text("utf-8")]
    cells = json.loads(path.read_text("utf-8"))["cells"]
    code = (cell["source"] for cell in cells if cell["cell_type"] == "code")
    return ["".join(line for line in lines if not line.startswith("!")) for lines in code]


def obstacle(root: Path, source: str) -> str:
    """Why an example cannot run here, if it cannot."""
    if re.search(r"(?m)^(import|from) torch", source):
        return "it needs PyTorch, and a model or data from elsewhere"
    for name in re.findall(r"models/([\w.-]+\.(?:tflite|onnx))", source):
        if not any(root.glob(f"examples/**/{name}")):
            return f"the checkout lacks {name}"
    return ""


def run_examples(root: Path) -> Counter[str]:
    totals = Counter[str]()
    for path in sorted([*root.glob("examples/*/*.py"), *root.glob("examples/*/*.ipynb")]):
        source = "\n".join(cells := cells_of(path))
        if reason := obstacle(root, source):
            imports = _IMPORT.findall(source)
            problem = python(root, "-c", "\n".join(imports)) if imports else "it imports no SDK"
        elif path.suffix == ".py":
            problem = python(root, path, *ARGUMENTS.get(path.name, []))
        else:
            problem = python(root, "-c", _NOTEBOOK, cwd=path.parent, stdin=json.dumps(cells))
        outcome = "FAILED" if problem else "imports only" if reason else "passed"
        totals[outcome] += 1
        remark = f": {problem or reason}" if problem or reason else ""
        print(f"{outcome:13}{path.relative_to(root / 'examples')}{remark}", flush=True)
    return totals


def main() -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument(
        "--mobilenet", type=Path, help="a uint8 ImageNet classifier to use for the SDK's MobileNet"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        try:
            prepare(arguments.checkout, root, arguments.mobilenet)
        except OSError as error:
            parser.error(f"cannot read {error.filename}: {error.strerror}")
        results = {"tests": run_tests(root), "examples": run_examples(root)}
    for kind, totals in results.items():
        print(f"{totals.total()} {kind}:", ", ".join(f"{n} {x}" for x, n in totals.most_common()))
    return any(totals["FAILED"] for totals in results.values())


if __name__ == "__main__":
    sys.exit(main())
