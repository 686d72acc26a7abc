import numpy as np
import pytest

from helpers.paths import FIXTURES
from npuc.dialects.migrations import IR_VERSION
from npuc.isa import enf
from npuc.runtime import sync


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("version*/model.*")), ids=lambda p: f"{p.parent.name}/{p.name}"
)
def test_stored_files_open_and_run(path):
    (output,) = sync.create_runner(path).run([np.load(path.with_name("input.npy"))])
    np.testing.assert_array_equal(output, np.load(path.with_name("expected.npy")))


def test_the_present_versions_have_fixtures():
    assert (FIXTURES / f"version{enf.VERSION}/model.enf").exists()
    assert (FIXTURES / f"version{IR_VERSION}/model.lir").exists()
