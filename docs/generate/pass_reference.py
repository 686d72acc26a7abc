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


def link(name: str) -> str:
    return f"[`{name}`](#{name})"


def pass_section(description, stages: list[str]) -> list[str]:
    kind = find_pass(description.name)
    source = kind.__module__.removeprefix("npuc.").replace(".", "/")
    is_package = hasattr(sys.modules[kind.__module__], "__path__")
    file = f"{source}/__init__.py" if is_package else f"{source}.py"
    facts = [
        f"Pipeline: {', '.join(stages)}." if stages else "In no default pipeline.",
        "**May change values.**" if description.changes_values else "Keeps values.",
        *(
            f"{words} {', '.join(map(link, names))}."
            for words, relation in (("Needs", "needs"), ("Must precede", "precedes"))
            if (names := [x for x in getattr(kind, relation, ()) if x != kind.name])
        ),
        f"[Source](../{file}), [test](../lit/{source}.mlir).",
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


def page():
    stages = {
        stage: [step.name for step in steps]
        for stage, steps in default_pipeline(TargetSpec(), Options()).items()
    }
    rows = [row(stage, ", ".join(map(link, names))) for stage, names in stages.items()]
    lines = [INTRODUCTION, *table(["Stage", "Passes"], rows)]
    for description in describe_passes():
        if description.name in PASSES:  # The page must not depend on which plugins are installed.
            holders = [stage for stage, names in stages.items() if description.name in names]
            lines += pass_section(description, holders)
    return "\n".join(lines)
