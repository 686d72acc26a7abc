import asyncio
import gc
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress

import numpy as np
import pytest

from helpers.graphs import DELAY, ECHO, program
from helpers.paths import command
from helpers.servers import eventually
from npuc import runtime
from npuc.runtime import SessionClosed, SessionTerminated, executor, sync
from npuc.simulator import Memories

TIGHT = {"worker_num": 1, "input_queue_size": 2, "output_queue_size": 3}


def request(number):
    return np.array([[number, -number]], np.int32)


def fill(submitter):
    """With `TIGHT`: the output queue, the worker, and the input queue."""
    for number in range(6):
        submitter.submit(request(number), number)


def test_ten_thousand_requests_from_eight_threads():
    sizes = {"input_queue_size": 16, "output_queue_size": 16}
    submitter, receiver = sync.create_queue(program(ECHO, "warboy"), device="warboy*2", **sizes)
    seen, memory = np.zeros(10_000, int), {}

    def send(first):
        array = request(0)  # Its reuse must not reach the requests that are queued.
        for number in range(first, 10_000, 8):
            array[:] = request(number)
            submitter.submit(array, number)

    with ThreadPoolExecutor(8) as pool, submitter, receiver:
        sending = pool.map(send, range(8))
        for done in range(10_000):
            number, (y,) = receiver.recv(60)
            assert y.tolist() == [[number, -number] * 2]
            seen[number] += 1
            if done == 6000:
                tracemalloc.start()
            elif done in (7000, 9900):
                memory[done] = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        list(sending)
        with pytest.raises(TimeoutError):
            receiver.recv(0.01)
    assert (seen == 1).all()
    assert memory[9900] - memory[7000] < 50 * 2900


def test_the_queues_are_bounded_and_a_timeout_loses_nothing():
    with sync.create_queue(program(ECHO), **TIGHT) as (submitter, receiver):
        fill(submitter)
        with pytest.raises(runtime.QueueWaitTimeout):
            submitter.submit(request(99), timeout=0.05)
        assert receiver.recv()[0] == 0
        submitter.submit(submitter.allocate(), 6)
        submitter.close()
        assert [number for number, _ in receiver] == [1, 2, 3, 4, 5, 6]
        with pytest.raises(SessionTerminated):
            receiver.recv()
        with pytest.raises(SessionClosed):
            submitter.submit(request(0))


@pytest.mark.parametrize("closing", ["submitter", "receiver", "runtime"])
def test_closing_wakes_whoever_is_blocked(closing):
    context = sync.Runtime()
    (full, unread), (idle, empty) = (context.create_queue(program(ECHO), **TIGHT) for _ in "ab")
    fill(full)
    with ThreadPoolExecutor(2) as pool:
        blocked = pool.submit(full.submit, request(9)), pool.submit(empty.recv)
        eventually(lambda: full._queues._blocked and empty._queues._listeners)
        halves = {"submitter": (full, idle), "receiver": (unread, empty), "runtime": (context,)}
        assert all(x.close() for x in halves[closing])
        last = SessionTerminated if closing == "submitter" else SessionClosed
        assert [type(x.exception(30)) for x in blocked] == [SessionClosed, last]
    with pytest.raises(SessionClosed) if closing == "runtime" else nullcontext():
        assert len(list(unread)) == 6 * (closing == "submitter")


def test_dropping_the_halves_closes_them():
    submitter, receiver = sync.create_queue(program(ECHO), device="npu:0:0-1")
    submitter.submit(request(1), "only")
    del submitter
    assert [context for context, _ in receiver] == ["only"]
    for _ in range(2):  # Each needs the device that the one before held.
        sync.create_queue(program(ECHO), device="npu:0:0-1")
        gc.collect()


def test_closing_gives_up_on_an_inference_that_never_ends(monkeypatch):
    began, release = threading.Event(), threading.Event()
    monkeypatch.setattr(Memories, "infer", lambda *_: began.set() or release.wait())
    monkeypatch.setattr(executor.Executor.close, "__defaults__", (0.05,))
    submitter, receiver = sync.create_queue(program(ECHO))
    submitter.submit(request(1))
    began.wait()
    with pytest.warns(runtime.FuriosaRuntimeWarning, match="still being computed"), receiver:
        pass
    release.set()


def test_a_failed_request_names_its_context_and_stops_no_other(monkeypatch):
    infer = Memories.infer
    monkeypatch.setattr(Memories, "infer", lambda self, x: 1 // x[0].item(0) and infer(self, x))
    with sync.create_queue(program(ECHO), worker_num=1) as (submitter, receiver):
        submitter.submit(request(0), "bad")
        submitter.submit(request(1), "good")
        with pytest.raises(ZeroDivisionError) as caught:
            receiver.recv()
        assert (caught.value.context, receiver.recv()[0]) == ("bad", "good")


def test_a_script_ends_with_work_queued_and_a_thread_outlives_main(tmp_path):
    (tmp_path / "m.enf").write_bytes(program(ECHO))
    script = (
        "import threading; from npuc.runtime import sync\n"
        "(a, b), (c, d) = sync.create_queue('m.enf'), sync.create_queue('m.enf')\n"
        "x = a.allocate(); [a.submit(x) for _ in range(1500)]\n"
        "def late(): threading.main_thread().join(); c.submit(x, 7); print(d.recv()[0])\n"
        "threading.Thread(target=late).start()"
    )
    result = command("python", "-c", script, cwd=tmp_path)
    assert (result.stdout, result.stderr, result.returncode) == ("7\n", "", 0)


def test_a_stateful_model_keeps_its_order():
    async def main():
        many = {"device": "warboy*2", "worker_num": 4}
        numbers = range(1, 201)
        async with runtime.create_runner(program(DELAY, "warboy"), **many) as runner:
            assert (runner.model.stateful, runner.devices) == (True, ["npu:0:0"])
            calls = [*(runner.run(request(n)) for n in numbers), runner.reset()]
            *answers, _, after = await asyncio.gather(*calls, runner.run(request(5)))
        assert [y.item(0) for (y,) in (*answers, after)] == [*range(200), 0]
        queue = runtime.create_queue(program(DELAY, "warboy"), input_queue_size=2, **many)
        async with queue as (submitter, receiver):
            sending = asyncio.gather(*(submitter.submit(request(n), n) for n in numbers))
            answers = [await receiver.recv() for _ in numbers]
            await sending
        assert [(n, y.item(0)) for n, (y,) in answers] == [(n, n - 1) for n in numbers]

    asyncio.run(main())


def test_cancelling_loses_and_repeats_nothing():
    async def main():
        submitter, receiver = await runtime.create_queue(program(ECHO), **TIGHT)
        for number in range(6):
            await submitter.submit(request(number), number)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(submitter.submit(request(99), 99), 0.02)

        async def send():
            async with submitter:
                for number in range(6, 300):
                    while True:  # A retry after a cancellation must not submit it twice.
                        with suppress(TimeoutError):
                            async with asyncio.timeout(0):
                                await submitter.submit(request(number), number)
                            break

        sending, seen, cancelled = asyncio.create_task(send()), [], 0
        while len(seen) < 299:
            try:
                async with asyncio.timeout(0):
                    seen.append((await receiver.recv())[0])
            except TimeoutError:
                cancelled += 1
        seen += [number async for number, _ in receiver]
        await sending
        assert seen == list(range(300))
        assert cancelled

    asyncio.run(main())


def test_cancelled_runs_and_loads_leave_the_device_usable():
    loading, cancelled = threading.Event(), threading.Event()

    class SlowModel:
        def __bytes__(self):
            loading.set()
            cancelled.wait(60)
            return ECHO

    async def main():
        opening = asyncio.create_task(runtime.create_runner(SlowModel(), device="npu:0:0"))
        await asyncio.to_thread(loading.wait, 60)
        opening.cancel()
        with pytest.raises(asyncio.CancelledError):
            await opening
        cancelled.set()
        eventually(lambda: not any(x.name == "npuc-worker" for x in threading.enumerate()))
        async with runtime.Runtime("npu:0:0") as context:
            runner = await context.create_runner(ECHO)
            runs = [asyncio.create_task(runner.run(request(n))) for n in range(200)]
            await asyncio.sleep(0)
            for run in runs[::2]:
                run.cancel()
            assert [y.item(0) for (y,) in await asyncio.gather(*runs[1::2])] == [*range(1, 200, 2)]
            late = [asyncio.create_task(runner.run(request(n))) for n in range(200)]
            await asyncio.sleep(0)
        outcomes = await asyncio.gather(*late, return_exceptions=True)
        assert {type(x) for x in outcomes} <= {list, SessionClosed}
        with pytest.raises(SessionClosed):
            await context.create_runner(ECHO)

    asyncio.run(main())


def test_a_cancelled_run_takes_no_simulated_time(monkeypatch):
    async def main():
        async with await runtime.create_runner(program(ECHO), worker_num=1) as runner:
            first, *others = (asyncio.create_task(runner.run(request(n))) for n in range(50))
            await asyncio.sleep(0)
            for run in others:
                run.cancel()
            await asyncio.wait(others)
            release.set()
            await first
            timed = await runner.run_timed(request(0))
            assert timed.simulated_latency_us == pytest.approx(runner.estimate().latency_us)

    release = threading.Event()
    monkeypatch.setattr(Memories, "infer", lambda *_: release.wait())
    asyncio.run(main())
