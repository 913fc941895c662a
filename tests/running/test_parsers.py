"""Properties of the small parsers and value types."""

import json
import os
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bubblet import Case, InputError, Limits, Outcome
from bubblet.languages.builtin import BUILT_IN
from bubblet.languages.declarations import read_languages
from bubblet.languages.java import main_class, source_name
from bubblet.model.files import relative_path
from bubblet.model.text import parse_size, printable
from bubblet.runner.allocations import static_bytes
from tests.conftest import ROOT

KNOWN = {language.name: language for language in BUILT_IN}
EXAMPLE = ROOT / "examples" / "languages.toml"


@given(
    st.integers(0, 10**6),
    st.integers(0, 4),
    st.sampled_from(["", " "]),
    st.sampled_from([str.upper, str.lower]),
)
def test_a_size_means_the_same_however_it_is_typed(number, power, gap, case):
    unit = ["", *"KMGT"][power]
    for suffix in ("", "B", "iB") if unit else ("", "B"):
        assert parse_size(case(f"{number}{gap}{unit}{suffix}")) == number * 1024**power


@pytest.mark.parametrize("text", ["", "-1", "1,5G", "1e3", "M", "12Q", "9" * 30])
def test_what_is_not_a_size_is_refused(text):
    with pytest.raises(InputError):
        parse_size(text)


@given(st.text() | st.binary())
def test_printable_text_has_nothing_for_a_terminal_to_act_on(text):
    assert printable(text, keep="").isprintable()


@given(st.binary(), st.binary(), st.dictionaries(st.text(), st.binary()))
def test_a_case_keeps_its_bytes_through_json(stdout, stderr, files):
    case = Case(Outcome.OK, exit_code=0, stdout=stdout, stderr=stderr, files=files)

    assert Case.from_json(json.loads(json.dumps(case.to_json()))) == case


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2**64 - 1)), max_size=8), st.data())
def test_an_executable_takes_what_its_loaded_segments_do_and_a_damaged_one_raises_nothing(segments, data):
    header = struct.pack("<16sHHIQQQIHHH6x", b"\x7fELF\2\1", 2, 62, 1, 0, 64, 0, 0, 64, 56, len(segments))
    whole = header + b"".join(
        struct.pack("<IIQQQQQQ", kind, 6, 1, 2, 3, 4, size, 5) for kind, size in segments
    )
    cut = data.draw(st.integers(0, len(whole)))

    assert static_bytes(whole) == sum(size for kind, size in segments if kind == 1)
    assert static_bytes(whole[:cut] + data.draw(st.binary())) >= 0


@given(st.text("ab./\0", max_size=12))
def test_an_accepted_path_stays_inside_the_working_folder(path):
    try:
        plain = relative_path(path)
    except InputError:
        assert not path.strip("./") or path.startswith("/") or ".." in path.split("/") or "\0" in path
    else:
        assert os.path.normpath(f"/work/{path}") == f"/work/{plain}"


@given(
    st.text("abc {};'\\/", max_size=20),
    st.sampled_from(["// %s\n", "/* %s */", '@A("%s ")', '@A("""\n%s """)']),
)
def test_comments_and_literals_do_not_name_a_java_file(noise, wrapper):
    decoy = wrapper % f"{noise} public class Decoy"

    assert (
        source_name(f"{decoy} class A {{ public class B {{}} }} public class Real {{}}".encode(), "")
        == "Real.java"
    )


@pytest.mark.parametrize(
    "values", [{"cpu_seconds": 0}, {"processes": 1.5}, {"memory_bytes": True}, {"cpu": 1}]
)
def test_a_bad_limit_is_named(values):
    with pytest.raises(InputError, match=next(iter(values))):
        Limits.from_json(values)


def test_wall_time_follows_cpu_time():
    assert Limits(cpu_seconds=2).effective_wall_seconds == 7
    assert Limits(cpu_seconds=2, wall_seconds=3).effective_wall_seconds == 3


def test_a_languages_file_saved_on_windows_reads_the_same(tmp_path):
    text = EXAMPLE.read_text().replace("[awk]", "[Awk]\n").replace('[".awk"]', '"AWK"')
    text = text.replace("version = 1", 'version = "1"')
    (tmp_path / "saved.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")

    assert read_languages(tmp_path / "saved.toml", KNOWN) == read_languages(EXAMPLE, KNOWN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2", "version 2"),
        ("[x]\nrun = 'x'", "needs the field extensions"),
        ("[c]\nflags = 'x'", "unknown field 'flags'"),
        ("[c]\nrun = 3", "c.run: expected a list"),
        ("[c]\nrun = 'a \"b'", "c.run: No closing quotation"),
        ("[c]\nsource = '../x'", "c.source: expected a file's name"),
        ("name = 'perl'", "must be a table"),
        ("[c\n", "line 1"),
    ],
)
def test_a_bad_languages_file_names_the_cause(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)

    with pytest.raises(InputError, match=message):
        read_languages(tmp_path / "bad.toml", KNOWN)


# A class with the constants "main", a long and "()V", with no fields, and with one method.
CLASS = bytes.fromhex(
    "cafebabe00000045 0005 0100046d61696e 050000000000000001 010003282956"
    " 000000000000 0000 0000 0001 000000010004 0001 000100000002ffff"
)


@given(st.integers(0, len(CLASS)), st.binary(max_size=8), st.integers(0, 8))
def test_a_damaged_class_file_is_at_worst_passed_over(place, noise, cut):
    damaged = CLASS[:place] + noise + CLASS[place + cut :]
    assert main_class({"out/Z.class": CLASS, "out/A$1.class": damaged}, "Main.java") == "Z"
