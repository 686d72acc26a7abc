import os
import signal

# The tests run in several processes, which BLAS's own threads would only slow down.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import HealthCheck, settings

# Tests see no setting of the user's, and compile afresh unless they ask for a cache.
for name in [
    x
    for x in os.environ
    if x.startswith(("FC_CACHE", "FURIOSA", "NPU_", "NPUC_CARDS", "NPUC_KERNELS"))
]:
    del os.environ[name]
os.environ["FC_CACHE_ENABLED"] = "0"

# Under `nohup` or a shell's `&` these are ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def own_devices(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("NPUC_DEVICE_DIR", str(tmp_path_factory.getbasetemp() / "devices"))


@pytest.fixture(autouse=True, scope="session")
def written_onnx_is_valid():
    """Every ONNX file that a test writes in its own process must pass the full checker."""
    from npuc.frontends.onnx.loading import onnx
    from npuc.frontends.onnx.writing.writer import OnnxWriter

    serialize = OnnxWriter.serialize

    def checked(writer):
        onnx.checker.check_model(model := serialize(writer), full_check=True)
        return model

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(OnnxWriter, "serialize", checked)
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"nothing may skip in CI: {report.longrepr}"
    return report
