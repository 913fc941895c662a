"""Sending a cell's results: its value, matplotlib's figures, and what objects offer to notebooks."""

from __future__ import annotations

import _signal
import _thread
import io
import sys

from . import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

_FIGURE = {"format": "png", "bbox_inches": "tight"}
_METHODS = {
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "image/svg+xml": "_repr_svg_",
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
}


class Displays:
    def __init__(self, fd: int) -> None:
        self._fd, self._lock = fd, _thread.allocate_lock()

    def send(self, *parts: tuple[str, str | bytes]) -> None:
        """Write these whole, though an interrupt comes or another thread sends too."""
        mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGINT])
        try:
            with self._lock:
                for name, content in parts:
                    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
                    wire.write_all(self._fd, wire.PART.pack(len(name), len(data)) + name.encode() + data)
        finally:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)

    def display(self, *objects: object) -> None:
        """Show each object, in every form that it offers."""
        for each in objects:
            self._show(_rich_forms(each), repr(each))

    def show_value(self, value: object) -> None:
        text = repr(value)
        self.send((wire.VALUE, text))
        if not _is_open_figure(value) and (forms := _rich_forms(value)):
            self._show(forms, text)

    def show_figures(self, *_: object, draw: bool = True, **__: object) -> None:
        """Show pyplot's figures, and close them. This stands in for `pyplot.show` too."""
        pyplot: Any = sys.modules.get("matplotlib.pyplot")
        if hasattr(pyplot, "get_fignums"):
            try:
                self.display(*map(pyplot.figure, pyplot.get_fignums() * draw))
            finally:
                pyplot.close("all")

    def replace_show(self, pyplot: ModuleType) -> None:
        # A function, since pyplot sets attributes on it.
        vars(pyplot)["show"] = lambda *_, **__: self.show_figures()

    def _show(self, forms: dict[str, str | bytes], text: str) -> None:
        self.send((wire.DISPLAY, b""), *forms.items(), ("text/plain", text))


def _rich_forms(thing: Any) -> dict[str, str | bytes]:
    if _is_figure(thing):
        image = io.BytesIO()
        return _offered({"image/png": lambda: thing.savefig(image, **_FIGURE) or image.getvalue()})
    # Looked up on the class, since a mock or a proxy claims to have everything.
    forms = _offered(
        {kind: getattr(thing, name) for kind, name in _METHODS.items() if hasattr(type(thing), name)}
    )
    if "image/png" in forms:
        forms.pop("image/jpeg", None)
    return forms


def _offered(makers: dict[str, Any]) -> dict[str, str | bytes]:
    """What each maker gives. One that fails is left out, with a line on standard error."""
    forms: dict[str, str | bytes] = {}
    for kind, make in makers.items():
        try:
            form = make()
            form = form[0] if isinstance(form, tuple) else form  # the rest is metadata
            if isinstance(form, str) and kind in ("image/png", "image/jpeg"):
                import binascii

                form = binascii.a2b_base64(form)
        except Exception as error:
            print(f"could not make {kind}: {type(error).__name__}: {error}", file=sys.stderr)
        else:
            if isinstance(form, (str, bytes)):
                forms[kind] = form
    return forms


def _is_figure(thing: object) -> bool:
    return isinstance(thing, getattr(sys.modules.get("matplotlib.figure"), "Figure", ()))


def _is_open_figure(thing: Any) -> bool:
    """Whether `show_figures` will come to it anyway."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    return bool(pyplot and _is_figure(thing) and thing in map(pyplot.figure, pyplot.get_fignums()))
