"""A Jupyter notebook as the Python script that its code cells make."""

import json
import re
from typing import Any

from bubblet.model.errors import InputError

_PYTHON_CELLS = ("time", "timeit", "capture", "prun", "python", "python3")  # the %% magics that hold Python
_DISPLAY = "display = lambda *values, **options: print(*values, sep='\\n')\n"
# Strings, comments and brackets, inside which a line may begin with anything, and then IPython's own lines.
_TOKEN = re.compile(
    r"""(?xm) (?P<magic> ^(?P<indent>[ \t]*+) (?: %time[ \t]+(?P<timed>.*) | [%!?].* | [\w.]++\?\??[ \t]*$
        | (?:pip3?|conda)[ ]install[ ].* | get_ipython\(\).* ) )
    | "{3}(?>[^"\\]++|\\[\s\S]|"(?!""))*+(?:"{3})? | '{3}(?>[^'\\]++|\\[\s\S]|'(?!''))*+(?:'{3})?
    | "(?>\\[\s\S]|[^"\n])*+"? | '(?>\\[\s\S]|[^'\n])*+'? | \#.* | \\\n[ \t]*+[%!]?
    | (?P<open>[(\[{]) | (?P<close>[)\]}])"""
)


def is_notebook(name: str) -> bool:
    return name.lower().endswith(".ipynb")


def notebook_script(name: str, content: bytes) -> bytes:
    """The code cells in order. Magics and shell lines do nothing, and saved outputs are ignored."""
    try:
        notebook = json.loads(content)
        kernel = (notebook.get("metadata") or {}).get("kernelspec") or {}
        language = (kernel.get("language") or "python").strip().lower()  # empty until a kernel is chosen
        cells = [_cell(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]
    except json.JSONDecodeError as error:
        raise InputError(f"{name} is damaged: its JSON breaks at line {error.lineno}") from error
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{name} is damaged, or is not a Jupyter notebook of format 4") from error
    if not language.startswith("python"):
        raise InputError(f"{name} is a notebook in {language[:40]}; only Python notebooks can run")
    first = next((index for index, cell in enumerate(cells) if "display(" in cell), None)
    if first is not None and not any("def display(" in cell for cell in cells):
        cells.insert(first, _DISPLAY)
    return "".join(cells).encode(errors="replace")


def _cell(source: Any) -> str:
    text = "".join(source).replace("\r\n", "\n")
    if magic := re.match(r"\s*%%(\w+).*", text):
        if magic[1] not in _PYTHON_CELLS:
            return ""
        text = text[magic.end() :]
    pieces, depth, done, at = [], 0, 0, 0
    while token := _TOKEN.search(text, at):
        at = token.end()
        if token["magic"] and depth:  # an operator at the start of a continued line
            at = token.end("indent") + 1
        elif token["magic"]:
            pieces += [text[done : token.end("indent")], token["timed"] or "pass"]
            done = at
        depth = max(depth + bool(token["open"]) - bool(token["close"]), 0)
    return "".join([*pieces, text[done:], "\n"])
