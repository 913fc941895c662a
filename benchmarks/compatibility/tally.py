"""Comparing the two sides' results."""

import json
import re


def parse(lines):
    """Each test's last status and cause."""
    return {test: (status, cause) for test, status, cause in map(json.loads, lines.splitlines())}


def losses(outside, inside):
    """The tests that pass outside, and for each that does not pass inside, why. A skip is a loss too."""
    passing = [test for test, (status, _) in outside.items() if status == "passed"]
    # What only the inside has a line for is a module or a class that could not start.
    starts = (cause for test, (status, cause) in inside.items() if test not in outside and status != "passed")
    absent = ("not run", next(starts, "an earlier test never ended"))
    found = {test: inside.get(test, absent) for test in passing}
    return passing, {test: _cause(*result) for test, result in found.items() if result[0] != "passed"}


def _cause(status, message):
    """The message without what differs between two failures of one kind: names of files, and numbers."""
    if status == "started":
        return "never ended"
    line = re.sub(r": b?['\"].*", "", message.strip().partition("\n")[0])
    return f"{status}: " + re.sub(r"(?<!Errno )\b\d+\b", "N", line)[:110]
