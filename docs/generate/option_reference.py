"""docs/options.md, from the options' declarations."""

from npuc.compiler.options import DECLARED
from npuc.compiler.options.fe_args import FE_ARGS
from npuc.support.plugins.option import Option

INTRODUCTION = """\
# Options and configuration files

`make docs` writes this page from the options' declarations.

`--config FILE` gives these to any command that compiles, and flags come on top. In Python they are
arguments of `compile`, which takes `config=FILE` too. The file is a flat table, which may also hold
`device`, `version` (1) and any other [option in its Python form](interface.md#compiler-options).

```json title=flat.json
{"device": "warboy-2pe", "optimize_level": 3, "fe_args": "keep-islands=1 in-place=0"}
```

Or it has the structure of AMD's `vitisai_config.json`, with that table as a pass's `vaiml_config`.
AMD's own devices and `fe_args` are refused by name. `fe_experiment` is another name for `fe_args`,
and `logging_level` and `log_level` are accepted and have no effect.

```json title=vitisai_config.json
{
  "passes": [
    {"name": "init", "plugin": "vaip-pass_init"},
    {"name": "vaiml_partition", "plugin": "vaip-pass_vaiml_partition",
     "vaiml_config": {"device": "axon", "keep_outputs": true}}
  ],
  "target": "VAIML",
  "targets": [{"name": "VAIML", "pass": ["init", "vaiml_partition"]}]
}
```

```sh
npuc estimate examples/digits/digits_int8.tflite --config flat.json
npuc compile examples/digits/digits_int8.tflite --config vitisai_config.json -o digits.enf
ls digits.outputs
```

An option acts on the passes that are still to run, so most do nothing for IR of a late stage.
"""


def _entry(option: Option) -> str:
    def shown(value: object) -> str:
        return f"`{value:g}`" if isinstance(value, float) else f"`{str(value).lower()}`"

    facts = [f"It is {option.range}, and {shown(option.default)} by default."]
    if option.bounds:
        facts.append(f"The tuner may try {' and '.join(map(shown, option.alternatives))}.")
    facts += ["**It trades accuracy.**"] * option.trades_accuracy
    facts += ["**It changes the runtime contract.**"] * option.changes_contract
    return f"### {option.name}\n\n{option.doc}\n\n{' '.join(facts)}\n"


def page() -> str:
    flags = "These go into one string, as `name=value` with spaces between. A switch takes 1 or 0."
    flags += "\n[Plugins](plugins.md#options) can add more.\n"
    parts = [INTRODUCTION, "## Fields\n", *map(_entry, DECLARED.values())]
    return "\n".join([*parts, "## fe_args\n", flags, *map(_entry, FE_ARGS)])
