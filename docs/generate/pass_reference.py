"""docs/passes.md: the built-in passes, their options and the pipelines that hold them."""

import inspect
import sys

from dialect_reference import row, table

from npuc.compiler.options import Options
from npuc.compiler.pipelines.defaults import TargetSpec, default_pipeline
from npuc.passes import PASSES, find_pass
from npuc.passes.catalogue import describe_passes

INTRODUCTION = """\
# Pass reference

`make docs` generates this page from the passes. Run any of them on a model or on [IR](ir.md):

    npuc-opt model.tflite -p 'graph-canonicalize,dfg-partition{target=axon keep-islands=true}'

A pass keeps a model's outputs exactly, unless it is marked as one that may change values.

## Pipelines

With default options, `npuc compile` makes each stage by these passes, in order.
"""
TARGETS = {"Warboy and Axon": "warboy-2pe", "Ethos-U55": "ethos-u55-128"}


def link(name: str) -> str:
    return f"[`{name}`](#{name})"


def pass_section(description, stages: list[str]) -> list[str]:
    kind = find_pass(description.name)
    source = kind.__module__.removeprefix("npuc.").replace(".", "/")
    is_package = hasattr(sys.modules[kind.__module__], "__path__")
    file = f"{source}/__init__.py" if is_package else f"{source}.py"
    test = source if kind.name in PASSES else source.replace("/passes/", "/")
    facts = [
        f"Pipeline: {', '.join(stages)}." if stages else "In no default pipeline.",
        "**May change values.**" if description.changes_values else "Keeps values.",
        *(
            f"{words} {', '.join(map(link, names))}."
            for words, relation in (("Needs", "needs"), ("Must precede", "precedes"))
            if (names := [x for x in getattr(kind, relation, ()) if x != kind.name])
        ),
        *[f"Class `{kind.__module__}.{kind.__name__}`."] * (kind.name in PASSES),
        f"[Source](../{file}), [test](../lit/{test}.mlir).",
    ]
    options = [
        row(f"`{x.name}`", f"`{x.type}`", f"`{x.default}`" if x.default else "", x.doc)
        for x in description.options
    ]
    return [
        f"## {description.name}\n",
        f"{inspect.getdoc(kind)}\n",
        " ".join(facts) + "\n",
        *table(["Option", "Type", "Default", "Meaning"], options),
    ]


def stages_of(target: str) -> dict[str, list[str]]:
    pipeline = default_pipeline(TargetSpec(target), Options())
    return {stage: [step.name for step in steps] for stage, steps in pipeline.items()}


def page():
    pipelines = list(map(stages_of, TARGETS.values()))
    rows = [
        row(x, *(", ".join(map(link, stages[x])) for stages in pipelines)) for x in pipelines[0]
    ]
    lines = [INTRODUCTION, *table(["Stage", *TARGETS], rows)]
    for description in describe_passes():
        name = description.name
        # The page must not depend on which plugins are installed.
        if find_pass(name).__module__.startswith("npuc."):
            holders = [x for x in pipelines[0] if any(name in stages[x] for stages in pipelines)]
            lines += pass_section(description, holders)
    return "\n".join(lines)
