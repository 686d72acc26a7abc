"""Write the generated pages of docs/, or with --check fail if one is stale."""

import sys
from pathlib import Path

import api_reference
import command_reference
import dialect_reference
import operator_table
import option_reference
import pass_reference

PAGES = {
    "api.md": api_reference.page,
    "commands.md": command_reference.page,
    "dialects.md": dialect_reference.page,
    "operators.md": operator_table.page,
    "options.md": option_reference.page,
    "passes.md": pass_reference.page,
}

for name, make in PAGES.items():
    path, text = Path(__file__).parents[1] / name, make()
    if "--check" not in sys.argv:
        path.write_text(text, encoding="utf-8")
    elif not path.exists() or path.read_text(encoding="utf-8") != text:
        sys.exit(f"docs/{name} is stale; run `make docs`")
