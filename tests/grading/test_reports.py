"""The page shows the cause of each failure, in a real browser."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bubblet.grading import Problem, grade
from bubblet.grading.excerpts import around, ends_of
from bubblet.grading.reports.page import to_html

LINES = "print(*(f'row {n}' for n in range(1, %d)), sep='\\n')\n"
PROGRAMS = {
    "a_spaces.py": "print('row  1')",
    "b_late.py": LINES % 200 + "print('row two hundred')",
    "c_noisy.py": "import sys\nprint('noise ' * 9, file=sys.stderr)\n" * 3000 + "raise KeyError('the cause')",
    "d_controls_"
    + "long" * 30
    + ".py": "import os; os.write(1, b'row 1\\r\\n\\t\\x1b\\xff\\r\\n' + b'x' * 999)",
}


@pytest.fixture(scope="module")
def page(tmp_path_factory, runner, browser):
    folder = tmp_path_factory.mktemp("page")
    for name, text in {"1.in": "", "1.ans": "".join(f"row {n}\n" for n in range(1, 301)), **PROGRAMS}.items():
        (folder / name).write_text(text)
    problem = Problem.load(folder).compared_by(mode="exact")
    html = to_html(grade(problem, [folder / name for name in PROGRAMS], runner=runner))
    opened = browser.new_page(viewport={"width": 390, "height": 800}, offline=True)
    opened.set_content(html)
    return opened


def shown(page, number):
    """The summary and the streams of one program's failure, as the browser lays them out."""
    details = page.locator("details").nth(number)
    return details.locator("summary").inner_text(), *details.locator("pre").all_inner_texts()


def test_a_difference_in_spaces_is_visible(page):
    summary, _, actual = shown(page, 0)
    assert r'expected "row 1\n", got "row  1\n"' in summary
    assert "row  1" in actual
    assert page.locator("details").first.locator("mark").last.inner_text() == r" 1\n"


def test_a_late_difference_is_shown_with_its_context(page):
    _, expected, actual = shown(page, 1)
    assert all(line in expected for line in ("row 199", "row 200", "row 201"))
    assert all(line in actual for line in ("row 199", "row two hundred"))


def test_a_long_standard_error_keeps_its_end(page):
    assert shown(page, 2)[-1].rstrip().endswith("KeyError: 'the cause'")


def test_control_characters_are_spelt_one_way(page):
    summary, _, actual = shown(page, 3)
    assert r"row 1\r\n" in summary
    assert actual.split("\n")[:2] == [r"row 1\r\n", r"\t\x1b\xff\r"]


def test_the_page_fits_a_phone(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


STREAMS = st.lists(st.sampled_from([b"a", b"\n", b"\n" * 9, b"b" * 300, "é".encode(), b"\xff"])).map(b"".join)


@given(STREAMS, st.integers(0, 2000))
def test_an_excerpt_is_made_of_the_streams_own_lines(stream, offset):
    lines = [line + b"\n" for line in stream.split(b"\n")]
    context = around(stream, offset)
    assert all(line.text in lines[line.number - 1] for line in context + ends_of(stream) if line.number)
    (marked,) = (line for line in context if line.differs_at is not None)
    assert marked.number == stream.count(b"\n", 0, offset) + 1
    assert not stream or stream.endswith(ends_of(stream)[-1].text)
