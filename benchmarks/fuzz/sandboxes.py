"""Targets for what comes out of a sandbox."""

import base64
import collections
import datetime
import decimal
import fractions
import json
import os
import re
import select
import unittest
from contextlib import ExitStack, suppress

import numpy

from benchmarks.fuzz import Target, words
from bubblet import Case, InputError, Outcome, Report, Verdict
from bubblet.engine.confine import wire
from bubblet.engine.host.descriptors import memory_file
from bubblet.engine.supervise.forkserver import fields_of
from bubblet.grading import excerpts
from bubblet.grading.judges import junit
from bubblet.guest.sandbox import wire as sandbox_wire
from bubblet.guest.tests.channel import Channel, Handle
from bubblet.guest.tests.wire import CONVERSIONS, Codec
from bubblet.judging import harness, suites, tables
from bubblet.judging.comparison import compare
from bubblet.judging.crashes import error_line
from bubblet.judging.failures import compiler_message, did_not_parse
from bubblet.model.comparison import Comparison
from bubblet.model.errors import SandboxError
from bubblet.model.sandbox.results import CodeResult
from bubblet.runner.allocations import names_allocation
from bubblet.runner.sandbox.pipes import Pipes
from bubblet.runner.sandbox.results import parse_results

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


class HungUp(BaseException):
    pass


def _hang_up(_):
    raise HungUp


def channel(data):
    """Each line is a message from the solution. It can never skip a test, end a loop or end the tests."""
    if HUGE.match(data):
        return
    with open(memory_file(), "w+b") as incoming, open(os.devnull, "wb") as outgoing:
        incoming.writelines(len(line).to_bytes(4, "big") + line for line in data.split(b"\n"))
        incoming.seek(0)
        end = Channel(lambda *request: len(request), _hang_up, incoming.fileno(), outgoing.fileno())
        while True:
            try:
                Handle(end, 0)([1], {2: 3}, numpy.zeros(2))
            except HungUp:
                return
            except Exception as error:
                assert not isinstance(error, unittest.SkipTest | StopIteration)


def table(data):
    """An answer gives an ending, and never an exception."""
    for conversion, relation in (*((name, "equal") for name in CONVERSIONS), (None, "near"), (None, "equal")):
        expected = (1.5, 0.01) if relation == "near" else [1, 2]
        questions = tables._questions(
            tables.Table("f", [], "", [[b"", conversion, relation, expected, "", ""]])
        )
        next(questions)
        try:
            questions.send(data)
        except StopIteration as end:
            word, detail = end.value
        assert word in (*Verdict, "unusual") and isinstance(detail, str)


NAMES = ["a::one", "a::two"]


def _endings(stdout):
    return (Case(outcome, exit_code=0, stdout=stdout) for outcome in (Outcome.OK, Outcome.TIME_LIMIT))


def transcript(data):
    """A program that has found the token, here `|`, changes only its own results. A run settles a test."""
    printed, messages = harness._split(data, "|")
    for case in _endings(printed):
        with suppress(InputError):
            ending = harness._ending(messages) or harness._GONE
            settled = suites._results(harness.Transcript(case, messages, ending), NAMES)
            assert settled and set(settled) <= set(NAMES)
            assert all(isinstance(each[1], str | None) for each in settled.values() if each)


def junit_records(data):
    """As `transcript`. A line that begins with `!` has its fields put in base64 for it."""
    lines = (
        b"T " + b" ".join(map(base64.b64encode, line[1:].split(b" "))) if line[:1] == b"!" else line
        for line in data.split(b"\n")
    )
    for case in _endings(b"\n".join(lines)):
        settled = junit._settled(case, "T", NAMES)
        assert settled and set(settled) <= set(NAMES)


def displays(data):
    """The results hold no more than was sent, and cross the service's JSON unchanged."""
    found = parse_results(data, 100)
    result = CodeResult(Outcome.OK, value=found.value, error=found.error, displays=found.displays)
    assert sum(len(content) for display in found.displays for content in display.values()) <= len(data)
    assert CodeResult.from_json(json.loads(json.dumps(result.to_json()).encode())) == result


class _Watch(ExitStack):
    on_close = ExitStack.callback

    def add(self, *_):
        pass

    remove = add


def statuses(data):
    """A Sandbox's status records give a real pid and a possible ending, or else count as a breach."""
    size, breaches = sandbox_wire.RECORD.size, []
    with _Watch() as watch:
        pipes = Pipes(watch, lambda: breaches.append(None))
        for start in range(0, len(data), size):
            os.write(pipes.theirs[1], data[start : start + size])
            pipes._on_status(select.POLLIN)
            if breaches:
                return
        assert not pipes.started or pipes.started[0] > 0
        assert not pipes.ending or (-64 <= pipes.ending[1] < 256 and pipes.ending[2] >= 0)


def crashes(data):
    """What is shown of a program's errors is short, and was printed."""
    error_line(data)
    names_allocation(data)
    assert compiler_message(Report("c", "", Case(Outcome.COMPILE_ERROR, stderr=data), ())).isprintable()
    did_not_parse(Case(Outcome.RUNTIME_ERROR, exit_code=1, stderr=data))
    for lines in (excerpts.start_of(data), excerpts.ends_of(data), excerpts.around(data, len(data) // 2)):
        assert len(lines) < 70 and all(len(line.text) < 250 and line.text in data for line in lines)


def _part(name, content=b""):
    return sandbox_wire.PART.pack(len(name), len(content)) + name + content


def _in_a_list(piece, times):
    return b"[" + b",".join([piece] * times) + b"]"


def _on_both_sides(piece, times):
    expected, _, actual = piece.partition(b"|")
    return expected * times + b"|" + (actual or expected) * times


ENCODED = [CODEC.encode(value) for value in VALUES]
TARGETS = {
    "messages": Target(messages, [kind + bytes(layout.size) for kind, layout in wire.FIELDS.items()]),
    "encoding": Target(encoding, ENCODED, grown=_in_a_list),
    "comparison": Target(
        comparison,
        [b"1.0 Yes\r\n|1.0001 yes \n", b"a\n\nb|a b", b"nan -1e9|NaN inf"],
        [*words("~ ^ 1 . e a"), b"\r"],
        _on_both_sides,
    ),
    "channel": Target(
        channel,
        [
            *(b'["return",[null,[%s]]]\n' % value for value in ENCODED),
            b'["call",{"mine":1},{"yours":0}]\n',
            b'["raise",{"builtin exception":"KeyError"},"a",{"tuple":[1]},{"dict":[["b"],[2]]}]\n',
            b'["raise",{"exception":[1,"unittest","SkipTest",{"builtin exception":"Exception"}]},'
            b'"",{"tuple":[]},{"dict":[[],[]]}]\n',
        ],
        words('"StopIteration" "SystemExit" "json" "JSONDecodeError" "builtins" "__class__" [ ^'),
    ),
    "table": Target(
        table,
        [
            *(b'["return",%s]' % value for value in ENCODED),
            b'["raise","wrong_answer","a",true]',
            b'["missing"]',
        ],
        words("[ ] 1 , 1e999 NaN"),
    ),
    "transcript": Target(
        transcript,
        [
            b'|starts a::one|x|test ["a::one","accepted",""]||starts a::two||finished |',
            b'|shares ["a::two"]||test ["a","runtime_error","x"]||shared |',
        ],
        words('| |starts~a::one| |broken~ |gone~ "judge_error" null [ ]'),
    ),
    "junit": Target(
        junit_records,
        [
            b"!starts a::one\n!accepted a::one x y\n!starts a::two\n!escaped  Error\n",
            b"!fault a x\n!finished\n",
        ],
        words("T~ ! ^ ~ A = wrong_answer a::two"),
    ),
    "displays": Target(
        displays,
        [
            _part(b"value", b"1")
            + _part(b"display")
            + _part(b"image/png", b"\x89")
            + _part(b"text/html", b"<p>"),
            _part(b"name", b"Error") + _part(b"message", b"\xff") + _part(b"traceback", b"a"),
        ],
        [_part(b"display"), _part(b"text/plain", b"a"), b"\0", b"\xff"],
    ),
    "statuses": Target(
        statuses, [b"".join(sandbox_wire.RECORD.pack(kind, 2, 0) for kind in (b"R", b"S", b"X"))]
    ),
    "crashes": Target(
        crashes,
        [b"Traceback (most recent call last):\n  File a\nValueError: b\n", b"TypeError: a\n    at b\n"],
        [
            *words(
                "Traceback~(most~recent~call~last):^ ~ ^ a Error Error^ a:1:in~ (A thread~' SyntaxError:~"
            ),
            b"\x80",
        ],
    ),
}
