"""A body is counted before it is built."""

import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bubblet.model.errors import InputError
from bubblet.service.api import bodies
from bubblet.service.api.ceilings import Ceilings
from bubblet.service.api.schema import read_submission

BODY_BYTES = 5 << 20
MEASURE = """
import re, sys
from bubblet.service.api.ceilings import Ceilings
from bubblet.service.api.schema import read_submission

def kib(field):
    return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

body = sys.stdin.buffer.read()
before = kib("VmRSS")
try:
    read_submission(body, Ceilings({}))
except ValueError:
    print((kib("VmHWM") - before) << 10)
"""


def fields(count):
    return {f"{number:x}": 0 for number in range(count)}


SHAPES = {
    "unknown fields": lambda: fields(520_000),
    "cases with unknown fields": lambda: {"inputs": [fields(900)] * 760},
    "files of the wrong type": lambda: {"inputs": [{"files": fields(900)}] * 760},
    "empty objects": lambda: {"inputs": [{}] * 1_700_000},
    "nested arrays": lambda: {"other": [[[0]] * 3] * 370_000},
    "short strings": lambda: {"other": [[f"{n:x}" for n in range(90_000)]] * 8},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_refusal_costs_a_small_multiple_of_the_body(shape):
    body = json.dumps({"source": "", **SHAPES[shape]()}, separators=",:").encode()

    measured = subprocess.run([sys.executable, "-c", MEASURE], input=body, capture_output=True, check=True)

    assert 0.9 < len(body) / BODY_BYTES < 1.1
    assert int(measured.stdout) < (12 if shape == "short strings" else 6) * len(
        body
    )  # a valid body has those


def test_the_most_cases_are_taken_and_no_more():
    case = {"stdin": '[{",', "args": ["a", "b"]}
    inputs = [case] * 2000 + [""] * (bodies.MOST_CASES - 2000)
    request = {"source": "", "inputs": inputs, "expected": [""] * bodies.MOST_CASES}

    assert len(read_submission(json.dumps(request).encode(), Ceilings({})).inputs) == bodies.MOST_CASES
    with pytest.raises(InputError, match="100,000"):
        read_submission(json.dumps({"source": "", "inputs": [""] * 100_001}).encode(), Ceilings({}))


texts = st.text('ab"\\[]{},:\n')
documents = st.recursive(
    texts | st.integers(), lambda part: st.lists(part) | st.dictionaries(texts, part), max_leaves=8
)


@given(documents, st.integers(1, 9))
def test_only_marks_outside_strings_are_counted(document, piece_bytes):
    def structure(value):
        if isinstance(value, list):
            return f"[{','.join(map(structure, value))}]"
        return f"{{{','.join(map(structure, value.values()))}}}" if isinstance(value, dict) else ""

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bodies, "_PIECE_BYTES", piece_bytes)
        assert bodies._structure_of(json.dumps(document).encode()).decode() == structure(document)
