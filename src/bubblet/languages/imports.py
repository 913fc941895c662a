"""What a Python source imports before it does anything that an import could notice.

Nothing here parses it as Python, which only a sandbox may do. Whatever is not recognised ends the reading.
"""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

_HEAD_CHARACTERS = 16 << 10
_MOST_NAMES, _DEEPEST = 64, 4
_ALWAYS_QUICK = ("os", "sys", "io", "time", "math", "itertools", "builtins", "__future__")

_COMMENT = r"#[^\r\n]*+"
_GAP = rf"(?>\s|{_COMMENT})*+"
_MODULE = r"\w{1,80}+(?>\.\w{1,80}+){0,9}+"
_ITEM = rf"{_MODULE}(?> +as +\w++)?+"
_ITEMS = rf"{_ITEM}(?> *,(?> |\\\r?\n)*+{_ITEM})*+"
_BRACKETED = rf"\((?>{_GAP}{_ITEM}{_GAP},?)++{_GAP}\)"
_TEXT = "|".join(rf"{q}(?>(?!{q})[^\\]|\\[\s\S])*+{q}" for q in ('"""', "'''", '"', "'"))
_IDLE = (
    rf"[rRuU]?(?:{_TEXT})",
    rf"[a-zA-Z]\w*+ *+= *+(?:{_TEXT}|[\w. +*/<-]++)",  # with no call, as in `input = sys.stdin.readline`
    r"sys\.setrecursionlimit\([\d_ +*<]{4,}\)",
    r"""(?:matplotlib|mpl)\.use\(["'](?i:agg)["']\)""",  # it has the same effect after pyplot's import
)
_KINDS = (
    rf"import +(?P<modules>{_ITEMS})",
    rf"from +(?P<origin>{_MODULE}) +import\b *(?P<taken>\*|{_BRACKETED}|{_ITEMS})",
    *_IDLE,
)
_STATEMENT = rf"(?a){_GAP}(?:{'|'.join(_KINDS)})[ \t]*+(?:;|(?=[#\r\n]))"


def leading_imports(*sources: str | bytes) -> tuple[str, ...]:
    """Each module in order, and `module:name` for a name that is taken from one and may be a module too.

    `sources` run one after another. An import further down is left out, since the lines before it may set
    up something that it reads.
    """
    names: dict[str, None] = {}
    for name in _names(sources):
        if package_of(name) in _ALWAYS_QUICK:
            continue
        if len(names) == _MOST_NAMES or re.search(r"(?:^|[.:])[\d_]", name):  # such as pip.__main__
            break
        names[name] = None
    return tuple(names)


def through_own(names: Sequence[str], files: Mapping[str, bytes]) -> tuple[str, ...]:
    """`names`, which go on from the first that is a module among `files` with that one's leading imports."""
    found: list[str] = []
    for _ in range(_DEEPEST):
        ahead = list(takewhile(lambda name: f"{name}.py" not in files, names))
        found += ahead
        if len(ahead) == len(names):
            break
        names = leading_imports(files[f"{names[len(ahead)]}.py"])
    return tuple(dict.fromkeys(found))


def package_of(name: str) -> str:
    return name.partition(":")[0].partition(".")[0]


def _names(sources: tuple[str | bytes, ...]) -> Iterator[str]:
    statement, gap = _patterns()
    for source in sources:
        head, position = source[:_HEAD_CHARACTERS], 0
        whole = len(head) == len(source)
        text = (head if isinstance(head, str) else head.decode("latin-1")) + "\n" * whole
        while found := statement.match(text, position):
            position, origin = found.end(), found["origin"]
            items = re.sub(rf"{_COMMENT}|[()*\\]", "", found["modules"] or found["taken"] or "").split(",")
            named = [words[0] for words in map(str.split, items) if words]
            yield from (origin, *(f"{origin}:{name}" for name in named)) if origin else named
        if not (whole and gap.fullmatch(text, position)):
            return


@functools.cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    return re.compile(_STATEMENT), re.compile(_GAP)
