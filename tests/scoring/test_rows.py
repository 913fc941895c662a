import datetime
import gzip
import json
import math

import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from bubblet.model.errors import InputError
from bubblet.scoring import rows

ROWS = [{"task_id": 1, "text": "é\u2028"}, {"task_id": 2}]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def read(path):
    return [row.fields for row in rows.read_rows(path, "row")]


@pytest.mark.parametrize(
    "content",
    [
        LINES.encode(),
        LINES.rstrip().encode(),
        ("\ufeff\r\n" + LINES.replace("\n", "\r\n \r\n")).encode(),
        gzip.compress(LINES.encode(), mtime=0),
        json.dumps(ROWS, indent=2).encode(),
        gzip.compress(json.dumps(ROWS).encode(), mtime=0),
        "\n".join(json.dumps(row, indent=2) for row in ROWS).encode(),
    ],
)
def test_every_form_gives_the_same_rows(content, tree):
    assert read(tree({"rows": content}) / "rows") == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{}\n\n{"a": }\n{}\n', "rows, line 3: not valid JSON"),
        (b'{}\n{"a": "cut', "rows, line 2: not valid JSON"),
        (b"[\n{},\n3\n]", "rows, row 2: a row must be a JSON object"),
        (b"[{}\n{}]", "line 2: not valid JSON: Expecting ','"),
        (b"[{},", "not valid JSON"),
        pytest.param(b'{"a":' * 100_000, "nested too deeply", id="deep"),
        (LINES.encode("utf-16"), "not UTF-8"),
        (gzip.compress(LINES.encode(), mtime=0)[:-9], "incomplete gzip"),
    ],
)
def test_a_faulty_file_is_refused_with_its_place(content, message, tree):
    with pytest.raises(InputError, match=message):
        read(tree({"rows": content}) / "rows")


values = st.recursive(st.none() | st.booleans() | st.integers() | st.text(), st.lists, max_leaves=5)


@given(
    st.lists(st.dictionaries(st.text(), values, max_size=2), max_size=3),
    st.sampled_from([None, 1]),
)
def test_rows_are_read_as_python_wrote_them(tmp_path_factory, wanted, indent):
    path = tmp_path_factory.getbasetemp() / "rows.json"
    for text in (json.dumps(wanted, indent=indent), "\n".join(map(json.dumps, wanted))):
        path.write_text(text)
        assert read(path) == wanted


def test_an_array_may_hold_what_only_python_writes(tree):
    folder = tree({"rows": '[{"a": "\\ud800"}, {"a": Infinity}, {"a": 1' + "0" * 5000 + "}]"})
    assert read(folder / "rows") == [{"a": "\ud800"}, {"a": math.inf}, {"a": 10**5000}]


def test_parquet_is_read_in_jsons_own_types(tmp_path):
    table = pyarrow.Table.from_pylist([{"when": datetime.date(2024, 1, 2), "tests": {"input": ["1"]}}] * 20)
    parquet.write_table(table, tmp_path / "rows", row_group_size=7)
    assert read(tmp_path / "rows") == [{"when": "2024-01-02", "tests": {"input": ["1"]}}] * 20

    (tmp_path / "rows").write_bytes((tmp_path / "rows").read_bytes()[:-20])
    with pytest.raises(InputError, match="incomplete Parquet"):
        read(tmp_path / "rows")


def test_integers_may_pass_pythons_digit_limit():
    assert rows.parse_json("[-1" + "0" * 8999 + "7]") == [-(10**9000) - 7]
