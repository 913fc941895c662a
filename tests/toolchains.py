"""Asking each real toolchain where it lives only once. That is a quarter of a second for every new runner.

The tests' own process and the services that are forked from it do so. A command that a test starts asks anew.
"""

import os
from contextlib import suppress

from bubblet.languages import toolchains
from bubblet.languages.builtin import BUILT_IN
from bubblet.model.errors import LanguageError

_QUESTIONS = {language.locate[1:] for language in BUILT_IN if language.locate}
_ANSWERS = {}


def _ask_once(argv, ask=toolchains.ask):
    if tuple(argv[1:]) not in _QUESTIONS:
        return ask(argv)
    key = (*argv, os.stat(argv[0]).st_ctime_ns, os.environ.get("PATH"), os.environ.get("HOME"))
    return _ANSWERS.get(key) or _ANSWERS.setdefault(key, ask(argv))


toolchains.ask = _ask_once
for _language in BUILT_IN:
    if _language.locate:
        with suppress(LanguageError):
            toolchains.find_toolchain(_language)
