"""`npuc.server`: a model that an application loads, runs and unloads."""

import asyncio

import numpy as np
import pytest

from helpers.graphs import ECHO, program
from npuc.runtime import CompilationFailed, DeviceBusy, SessionClosed, sync
from npuc.server import FuriosaRTModel, FuriosaRTModelConfig

X = np.array([[1, 2]], np.int32)


def test_one_loop_loads_and_another_predicts(tmp_path):
    (path := tmp_path / "m.enf").write_bytes(program(ECHO))
    model = FuriosaRTModel(FuriosaRTModelConfig(name="echo", model=str(path), version="3"))
    assert (model.name, model.version, model.ready) == ("echo", "3", False)
    assert asyncio.run(model.load()) is model.ready is True
    for payload in (X, [X]):
        assert [y.tolist() for y in asyncio.run(model.predict(payload))] == [[[1, 2, 1, 2]]]
    asyncio.run(model.unload())
    assert not model.ready
    with pytest.raises(SessionClosed, match="'echo' is not loaded"):
        asyncio.run(model.predict(X))


def test_loads_that_meet_claim_the_device_once_and_unloading_frees_it():
    model = FuriosaRTModel(FuriosaRTModelConfig(name="echo", model=ECHO, npu_device="npu:0:0"))

    async def thrice(call):
        return await asyncio.gather(call(), call(), call())

    for _ in range(2):
        assert asyncio.run(thrice(model.load)) == [True] * 3
        with pytest.raises(DeviceBusy):
            sync.Runtime("npu:0:0")
        asyncio.run(thrice(model.unload))
        sync.Runtime("npu:0:0").close()


def test_the_options_reach_the_runner():
    options = {"batch_size": 3, "worker_num": 1, "compiler_config": {"permute_input": [[1, 0]]}}
    model = FuriosaRTModel(FuriosaRTModelConfig(name="echo", model=ECHO, **options))
    asyncio.run(model.load())
    assert asyncio.run(model.predict(np.zeros((2, 3), np.int32)))[0].shape == (3, 4)


def test_a_load_that_fails_leaves_the_model_unready_and_the_device_free():
    model = FuriosaRTModel(FuriosaRTModelConfig(name="m", model=b"junk", npu_device="npu:0:0"))
    with pytest.raises(CompilationFailed):
        asyncio.run(model.load())
    assert not model.ready
    sync.Runtime("npu:0:0").close()
