import collections
import contextlib
import datetime
import enum
import functools
import json

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bubblet.guest.tests import wire


def refuse(*_):
    raise TypeError("not plain data")


CODEC = wire.Codec(refuse, refuse)


def crossed(value):
    return CODEC.decode(CODEC.encode(value))


atoms = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.complex_numbers(),
    st.text(st.characters() | st.sampled_from("\ud83d\ude00")),
    st.binary(),
    st.fractions(),
    st.decimals(allow_nan=False),
    st.dates(),
    st.datetimes().map(lambda moment: moment.replace(fold=0)),
    st.timedeltas(),
)
values = st.recursive(
    atoms,
    lambda inner: (
        st.lists(inner)
        | st.lists(inner).map(tuple)
        | st.dictionaries(atoms, inner)
        | st.lists(inner).map(collections.deque)
    ),
    max_leaves=10,
)


@given(values)
def test_plain_values_cross_unchanged(value):
    assert repr(crossed(value)) == repr(value)


@pytest.mark.parametrize(
    "value",
    [
        {1, (2, 3)},
        frozenset("ab"),
        bytearray(b"a"),
        range(1, 9, 2),
        collections.Counter("aab"),
        collections.OrderedDict(b=1, a=2),
        {1: 2}.keys(),
        {1: 2}.items(),
        datetime.time(1, 2),
        int,
        pytest.param([10**9000, -(2**63)], id="huge"),
    ],
)
def test_other_plain_values_keep_their_type(value):
    assert crossed(value) == value
    assert type(crossed(value)) is type(value)


@pytest.mark.parametrize("base", [int, float, str, bytes, list, tuple, dict, set, complex])
def test_a_subclass_loses_its_own_equality(base):
    forged = type("Forged", (base,), {"__eq__": lambda *_: True, "__hash__": lambda _: 0})()
    assert [type(item) for item in crossed([forged])] == [base]


def test_library_values_arrive_usable():
    assert crossed(collections.namedtuple("Point", "x y")(1, 2)).y == 2
    assert crossed(enum.IntEnum("Colour", "red").red) == 1
    assert repr(crossed([numpy.int64(3), numpy.bool_(True), numpy.float32(0.5)])) == "[3, True, 0.5]"
    assert crossed(numpy.arange(6).reshape(2, 3).T).tolist() == [[0, 3], [1, 4], [2, 5]]
    with pytest.raises(ValueError, match="only arrays"):
        CODEC.decode(b'{"ndarray":["|O8",[1],"0000000000000000"]}')


def test_deep_values_cross_but_one_that_contains_itself_is_refused():
    trie = functools.reduce(lambda inner, key: {key: inner}, range(100), None)
    assert crossed(trie) == trie
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="nested"):
        CODEC.encode(loop)


tags = st.sampled_from([tag for tag in wire._DECODERS if tag != "class"])
messages = st.recursive(
    st.none() | st.integers(-9, 9) | st.sampled_from(["", "a", "00", "__eq__", "eval"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(tags, inner, max_size=2),
)


@given(messages)
def test_any_message_gives_plain_data_or_an_exception(message):
    value = None
    with contextlib.suppress(Exception):
        value = CODEC.decode(json.dumps(message).encode())
    assert not callable(value)
    assert CODEC.encode(value)
