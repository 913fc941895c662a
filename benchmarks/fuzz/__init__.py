"""Checks on the parsers of what a program, a model or a student wrote.

A target gives any bytes to one parser, and raises if the parser does what it must not.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple


class Target(NamedTuple):
    check: Callable[[bytes], object]
    samples: Sequence[bytes]
    words: Sequence[bytes] = ()  # pieces of its syntax
    grown: Callable[[bytes, int], bytes] = bytes.__mul__  # a sample or a word, made that many times as large


def targets():
    from benchmarks.fuzz import models, sandboxes, students

    return sandboxes.TARGETS | students.TARGETS | models.TARGETS


def words(text):
    """The pieces between spaces. In them, `~` is a space and `^` a line's end."""
    return [word.replace("~", " ").replace("^", "\n").encode() for word in text.split()]
