"""The times of `npuc generate`, and their text."""

from dataclasses import dataclass

from ..support.text import count
from .tables import table


@dataclass(frozen=True)
class PhaseTime:
    """One run of the prefill or the decode program."""

    tokens: int
    runs: int
    """How many the generation took."""
    cycles: int
    latency_us: float
    tokens_per_second: float
    npu_mac_share: float | None


@dataclass(frozen=True)
class GenerationReport:
    target: str
    context: int
    cache_bytes: int
    prompt_tokens: int
    generated_tokens: int
    first_token_us: float
    prefill: PhaseTime
    decode: PhaseTime
    text: str = ""
    perplexity: float | None = None


def format_generation(report: GenerationReport) -> str:
    rows = [["phase", "tokens a run", "runs", "cycles a run", "ms", "tokens/s", "MACs on the NPU"]]
    for name, x in (("prefill", report.prefill), ("decode", report.decode)):
        share = "unknown" if x.npu_mac_share is None else f"{x.npu_mac_share:.1%}"
        times = f"{x.latency_us / 1000:,.2f}", f"{x.tokens_per_second:,.1f}"
        rows.append(
            [
                name,
                f"{x.tokens:,}",
                f"{x.runs:,}",
                f"{x.cycles:,}",
                *times,
                share,
            ]
        )
    lines = [f"Simulated on {report.target}, with npuc's own schedule:", *table(rows, 1)]
    lines.append(f"cache: {count(report.cache_bytes, 'byte')} for {count(report.context, 'token')}")
    if report.prompt_tokens:
        prompt = count(report.prompt_tokens, "token")
        lines.append(
            f"first token: after {report.first_token_us / 1000:,.2f} ms, for a prompt of {prompt}"
        )
    if report.perplexity is not None:
        lines.append(f"perplexity: {report.perplexity:.3f}")
    return "".join(f"{line.rstrip()}\n" for line in lines)
