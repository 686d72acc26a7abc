"""Running a decoder's two programs, which hand the cache to each other."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from math import exp
from typing import Self

import numpy as np
from scipy.special import log_softmax

from ...kernels import Array
from ...reports.generation import GenerationReport, PhaseTime
from ...runtime import estimate
from ...runtime.sync import Runner, create_runner
from ...simulator.figures import Estimate
from ...support.errors import InvalidInput, NpucError
from ...support.progress import counted
from .building import Programs
from .ports import LOGITS, MASK, TOKENS, token_inputs


class _Phase:
    def __init__(self, program: bytes) -> None:
        self._program, self.runner = program, create_runner(program)
        shapes = {port.name: port.shape for port in self.runner.inputs}
        if not {TOKENS, MASK} <= shapes.keys() or not self.runner.model.stateful:
            raise NpucError("these are not the programs of a decoder")
        self.tokens = shapes[TOKENS][1]
        self.context = shapes[MASK][1] - self.tokens

    def logits(self, tokens: Sequence[int], position: int) -> Array:
        given = token_inputs(tokens, position, self.context)
        outputs = self.runner.run([given[x.name].astype(x.dtype) for x in self.runner.inputs])
        return outputs[[port.name for port in self.runner.outputs].index(LOGITS)][0]

    @cached_property
    def figures(self) -> Estimate:
        return estimate(self._program)

    def time(self, runs: int) -> PhaseTime:
        figures = self.figures
        rate = self.tokens / figures.latency_us * 1e6
        share = figures.npu_mac_share
        return PhaseTime(self.tokens, runs, figures.cycles, figures.latency_us, rate, share)


class Decoder:
    """Generates tokens on the simulator."""

    def __init__(self, programs: Programs) -> None:
        self._prefill, self._decode = _Phase(programs.prefill), _Phase(programs.decode)
        self._last: Runner = self._prefill.runner
        self._position = 0
        self.context = self._decode.context
        """How many tokens the cache holds."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._prefill.runner.close()
        self._decode.runner.close()

    def _require_known(self, tokens: Sequence[int]) -> None:
        words = next(x for x in self._decode.runner.outputs if x.name == LOGITS).shape[-1]
        for token in (token for token in tokens if not 0 <= token < words):
            raise InvalidInput(
                f"the model has {words:,} tokens, and not {token:,}; is the tokenizer its own?"
            )

    def _start(self, length: int) -> None:
        if not 0 < length <= self.context:
            raise InvalidInput(f"{length:,} tokens do not fit a context of 1 to {self.context:,}")
        self._position = 0  # The mask hides what the cache still holds.

    def _feed(self, tokens: Sequence[int]) -> Iterator[Array]:
        """The logits after each token. Those that fill no whole prefill go one at a time."""
        while tokens:
            phase = self._prefill if len(tokens) >= self._prefill.tokens else self._decode
            if phase.runner is not self._last:
                phase.runner.set_state(self._last.get_state())
                self._last = phase.runner
            logits = phase.logits(tokens[: phase.tokens], self._position)
            tokens, self._position = tokens[phase.tokens :], self._position + phase.tokens
            yield from logits

    def generate(
        self, prompt: Sequence[int], max_tokens: int, stop: Collection[int] = ()
    ) -> Iterator[int]:
        """The likeliest token each time, until one in `stop`, `max_tokens` or a full cache."""
        self._require_known(prompt)
        self._start(len(prompt))
        tokens = list(prompt)
        for _ in range(min(max_tokens, self.context - len(prompt) + 1)):
            *_, logits = self._feed(tokens)
            tokens = [int(logits.argmax())]
            if tokens[0] in stop:
                return
            yield tokens[0]

    def perplexity(self, tokens: Sequence[int]) -> float:
        """The text is cut into windows of the context, and each starts with an empty cache."""
        if len(tokens) < 2:
            raise InvalidInput("a perplexity needs at least two tokens")
        self._require_known(tokens)
        losses, starts = list[float](), range(0, len(tokens) - 1, self.context)
        for start in counted(starts, len(starts), "scoring", "windows"):
            window = list(tokens[start : start + self.context + 1])
            self._start(len(window) - 1)
            pairs = zip(self._feed(window[:-1]), window[1:], strict=True)
            losses += (-float(log_softmax(x.astype(np.float64))[token]) for x, token in pairs)
        return exp(sum(losses) / len(losses))

    def report(self, prompt_tokens: int, generated_tokens: int) -> GenerationReport:
        """The times of such a generation."""
        whole, left = divmod(prompt_tokens, self._prefill.tokens)
        prefill = self._prefill.time(whole)
        decode = self._decode.time(left + max(generated_tokens - 1, 0))
        return GenerationReport(
            target=self._decode.figures.target,
            context=self.context,
            cache_bytes=len(self._last.get_state()),
            prompt_tokens=prompt_tokens,
            generated_tokens=generated_tokens,
            first_token_us=whole * prefill.latency_us + left * decode.latency_us,
            prefill=prefill,
            decode=decode,
        )
