"""Coverage-guided fuzzing of the parsers that read what comes out of a sandbox.

python -m benchmarks.fuzz messages|encoding|comparison [SECONDS]
"""

import collections
import datetime
import decimal
import fractions
import re
import sys
import tempfile
from pathlib import Path

import atheris
import numpy

with atheris.instrument_imports(include=["bubblet"]):
    from bubblet.engine.confine import wire
    from bubblet.engine.supervise.forkserver import fields_of
    from bubblet.guest.tests.wire import Codec
    from bubblet.judging.comparison import compare
    from bubblet.model.comparison import Comparison
    from bubblet.model.errors import SandboxError

VALUES = [
    *(None, True, 1 << 70, -0.5, 2j, "text", b"\xff", bytearray(2), int, range(3), slice(1, 2), (1, [2])),
    *({1, 2}, frozenset("a"), {"a": {1: 2}}, {1: 2}.keys(), {1: 2}.items(), collections.Counter("aab")),
    *(collections.OrderedDict(a=1), collections.deque([1], 2), collections.namedtuple("P", "x y")(1, 2)),
    *(decimal.Decimal("1.5"), fractions.Fraction(1, 3), datetime.date(2020, 1, 2), datetime.time(3)),
    *(datetime.datetime(2020, 1, 2), datetime.timedelta(1), numpy.eye(2)),
]
# A short message can name a huge range or fraction. In use that meets the tests' own limits.
HUGE = re.compile(rb'(?s)(?=.*(range|Fraction|\\u))(?=.*([0-9_]{5}|"int"))')


class NotPlainError(Exception):
    pass


def _not_plain(*_):
    raise NotPlainError


CODEC = Codec(_not_plain, _not_plain)


def messages(data):
    """A message gives its fields or a SandboxError, and nothing else."""
    for kind, layout in wire.FIELDS.items():
        try:
            fields = fields_of(data, kind)
        except SandboxError:
            continue
        assert data[:1] == kind and len(layout.pack(*fields)) == len(data) - 1


def encoding(data):
    """Whatever decodes is plain data, and crosses again."""
    if HUGE.match(data):
        return
    try:
        value = CODEC.decode(data)
    except Exception:
        return
    try:
        again = CODEC.encode(value)  # raises NotPlainError for an object of any other kind
    except ValueError:
        return  # nested too deeply to send back
    CODEC.decode(again)


def comparison(data):
    """Each mode agrees with a plain statement of its rule, and its message is one inert line."""
    expected, _, actual = data.partition(b"|")

    def lines(text):
        return [line.rstrip() for line in re.split(rb"\r\n|\r|\n", text.rstrip())]

    def tokens(text):
        return re.findall(rb"[^ \t\n\r\f\v]+", text)

    rules = {
        Comparison(mode="exact"): expected == actual,
        Comparison(mode="lines"): lines(expected) == lines(actual),
        Comparison(case_sensitive=True): tokens(expected) == tokens(actual),
        Comparison(): tokens(expected.lower()) == tokens(actual.lower()),
        Comparison(space_change_sensitive=True): expected.lower() == actual.lower(),
    }
    for rule, right in rules.items():
        difference = compare(expected, actual, rule)
        assert (difference is None) == right and (difference or "").isprintable(), rule
    tolerant = compare(expected, actual, Comparison(float_relative_tolerance=1e-3))
    assert tolerant is not None or len(tokens(expected)) == len(tokens(actual))
    assert tolerant is None or not rules[Comparison()]


def main():
    name, seconds = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 180
    target, seeds = {
        "messages": (messages, [kind + bytes(layout.size) for kind, layout in wire.FIELDS.items()]),
        "encoding": (encoding, [CODEC.encode(value) for value in VALUES]),
        "comparison": (comparison, [b"1.0 Yes\r\n|1.0001 yes \n", b"a\n\nb|a b", b"nan -1e9|NaN inf"]),
    }[name]
    corpus = Path(tempfile.gettempdir(), f"bubblet-fuzz-{name}")  # kept, for the next run to start from
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    options = [f"-max_total_time={seconds}", "-max_len=512", "-timeout=10", f"-artifact_prefix={corpus}/"]
    atheris.Setup([sys.argv[0], str(corpus), *options], target)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
