"""What `run_code` returns."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bubblet import CodeResult, InputError
from bubblet.guest.sandbox import wire
from bubblet.runner.sandbox.results import parse_results
from tests.agents.conftest import value

PNG = b"\x89PNG\r\n\x1a\n"


def test_variables_last_and_the_last_expression_is_the_value(box):
    box.run_code("x = 41")

    result = box.run_code("import sys; print('hi'); print('oh', file=sys.stderr); x + 1")

    assert (result.outcome, result.stdout, result.stderr, result.value) == ("ok", b"hi\n", b"oh\n", "42")
    assert (result.error, result.displays, result.state_kept) == (None, (), True)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("", None),
        ("# nothing\n", None),
        ("None", None),
        ("1;", None),
        ("'é'", "'é'"),
        ("\ufeffa = 1\r\nif a:\r\n  a = 2\r\na\r\n", "2"),
        ("__name__", "'__main__'"),
        ("import sys; sys.exit(0)", None),
        ("import asyncio\nawait asyncio.sleep(0, 5)", "5"),
        ("import asyncio\nasyncio.run(asyncio.sleep(0, 6))", "6"),
        ("import inspect\ndef f(): pass\ninspect.getsource(f)", "'def f(): pass\\n'"),
        ("import pickle\nclass A: pass\ntype(pickle.loads(pickle.dumps(A()))) is A", "True"),
        pytest.param(
            "import multiprocessing as m\ndef g(n): return -n\n"
            "with m.get_context('fork').Pool(2) as p: r = p.map(g, [1])\nr",
            "[-1]",
            marks=pytest.mark.needs("namespaces"),
        ),
        ("import os\nif child := os.fork(): os.waitpid(child, 0)\nbool(child)", "True"),
    ],
)
def test_the_value(any_box, code, expected):
    assert value(any_box, code) == expected


def test_a_task_carries_on_in_a_later_call(any_box):
    any_box.run_code(
        "import asyncio\nawait asyncio.sleep(0)\ntask = asyncio.create_task(asyncio.sleep(0.01, 7))"
    )

    assert value(any_box, "await task") == "7"


def test_an_error_shows_the_users_own_lines_and_keeps_what_came_before(any_box):
    any_box.run_code("def divide(n):\n    return 1 / n")

    result = any_box.run_code("before = 1\ndivide(0)")

    error = result.error
    assert (result.outcome, error.name, error.message) == (
        "runtime_error",
        "ZeroDivisionError",
        "division by zero",
    )
    files = [line for line in error.traceback.splitlines() if line.startswith("  File")]
    assert len(files) == 2 and all('"<cell ' in line for line in files)
    assert "divide(0)" in error.traceback and "return 1 / n" in error.traceback
    assert value(any_box, "before") == "1"


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("print('ran')\nreturn 1", "SyntaxError"),
        ("print('ran')\n(yield)", "SyntaxError"),
        ("input()", "EOFError"),
        ("exit(3)", "SystemExit"),
        ("def f(): f()\nf()", "RecursionError"),
        ("import asyncio\nawait asyncio.sleep(0)\n{}['\\udcff']", "KeyError"),
        ("class R:\n def __repr__(self): raise OSError\nR()", "OSError"),
        ("class E(Exception):\n def __str__(self): 1 / 0\nraise E", "E"),
    ],
)
def test_an_error_of_any_kind_keeps_the_state(any_box, code, name):
    result = any_box.run_code(code)

    assert (result.outcome, result.error.name, result.state_kept) == ("runtime_error", name, True)
    assert b"ran" not in result.stdout
    assert "_bubblet" not in result.error.traceback and "asyncio/" not in result.error.traceback


def test_output_of_children_and_of_c_is_in_order_and_exact(any_box):
    result = any_box.run_code(
        "import ctypes, os\nprint(1); os.system('echo 2'); os.write(1, b'\\xff')\n"
        "ctypes.CDLL(None).printf(b'3');"
    )

    assert result.stdout == b"1\n2\n\xff3"


def test_a_module_in_the_workspace_can_be_imported_as_soon_as_it_is_written(box):
    for name in ("first", "second"):
        box.write_file(f"{name}.py", f"name = {name!r}")
        assert value(box, f"import {name}; {name}.name") == repr(name)


def test_objects_are_displayed_in_the_forms_that_they_offer(any_box):
    result = any_box.run_code("""class Rich:
    def _repr_html_(self): return "<b>é</b>"
    def _repr_png_(self): return b"\\x89PNG", {}
    def _repr_latex_(self): raise ValueError("no")
    def __repr__(self): return "rich"
display(1, Rich)
Rich()""")

    assert result.displays == (
        {"text/plain": "1"},
        {"text/plain": "<class '__main__.Rich'>"},
        {"image/png": b"\x89PNG", "text/html": "<b>é</b>", "text/plain": "rich"},
    )
    assert (result.value, result.stderr) == ("rich", b"could not make text/latex: ValueError: no\n")
    assert CodeResult.from_json(result.to_json()).displays == result.displays


def test_each_figure_comes_back_once_as_a_png(any_box):
    pytest.importorskip("matplotlib")
    shown = any_box.run_code("""import matplotlib.pyplot as plt
plt.figure(figsize=(1, 1)); plt.show()
plt.figure(figsize=(2, 1)); plt.close()
figure = plt.figure(figsize=(3, 1)); figure""")

    assert [each["text/plain"].split()[2] for each in shown.displays] == ["100x100", "300x100"], shown
    assert all(each["image/png"].startswith(PNG) for each in shown.displays)
    assert [len(any_box.run_code(code).displays) for code in ("1", "figure", "plt.figure(); 1 / 0")] == [
        0,
        1,
        1,
    ]


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), float("inf"), "5", True])
def test_a_timeout_must_be_seconds(any_box, timeout):
    with pytest.raises(InputError, match="timeout"):
        any_box.run_code("1", timeout=timeout)


names = st.sampled_from([wire.VALUE, wire.DISPLAY, *wire.ERROR, "image/png", "text/html", "other"])


@given(st.lists(st.tuples(names, st.binary(max_size=9))), st.binary(max_size=9), st.integers(0, 99))
def test_any_results_parse_to_plain_data(parts, junk, cut):
    stream = b"".join(wire.PART.pack(len(name), len(data)) + name.encode() + data for name, data in parts)

    results = parse_results(stream[:cut] + junk, 4)

    assert len(results.value or "") <= 4
    sent = CodeResult("ok", value=results.value, error=results.error, displays=results.displays)
    assert all(set(each) <= {"image/png", "text/html"} for each in sent.displays)
