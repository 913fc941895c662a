"""`--class`: downloads as the sites make them, and uploads as students make them."""

import csv
import io
import json
import stat
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bubblet.grading import grade
from bubblet.model import MIB
from bubblet.model.errors import InputError
from bubblet.projects.trees import Item, read_tree
from tests.grading.samples import DOUBLE, RIGHT, WRONG_ON_2, under, zipped

CLUTTER = {".DS_Store": "", "__MACOSX/._main.py": "", "main.py~": "(", ".git/HEAD": "", "venv/x/main.py": "("}


@pytest.fixture(params=["folder", "zip", "wrapped zip"])
def graded(request, tree, runner):
    def run(files):
        packed = {"folder": under("class", files), "zip": {"class": zipped(files)}}
        folder = tree(DOUBLE | packed.get(request.param, {"class": zipped(under("class", files))}))
        return grade(folder / "double", download=folder / "class", runner=runner)

    return run


def scores(grades):
    return [(*result.student, result.score) for result in grades.programs]


def unpacked(archive):
    return read_tree([Item(("work.zip",), len(archive), lambda: io.BytesIO(archive))])


def test_canvas(graded):
    grades = graded(
        {
            "doejane_11_901_main.py": RIGHT,
            "doejane_11_902_report.pdf": "%PDF",
            "doejane_12_903_hw_1_2_a.py": WRONG_ON_2,
            "o_neilsam_LATE_13_99_main.py": WRONG_ON_2,
            "o_neilsam_LATE_13_100_main-1.py": RIGHT,
            "李雷_14_905_work-2.zip": zipped(under("work", CLUTTER | {"main.py": RIGHT})),
            "roe_15_text.html": "<p>see my mail</p>",
            "anon_Ab3dE_906_main (1).py": RIGHT,
            "gradebook.csv": "",
        }
    )
    assert scores(grades) == [
        ("anon", "Ab3dE", False, 3),
        ("doejane", "11", False, 3),
        ("doejane", "12", False, 2),
        ("o_neilsam", "13", True, 3),
        ("roe", "15", False, 0),
        ("李雷", "14", False, 3),
    ]
    assert grades.programs[3].notes == ("main.py was passed over for main-1.py, which came later",)
    assert grades.warnings == ("gradebook.csv belongs to no student, and was not graded",)


def test_moodle(graded):
    grades = graded(
        {
            "Zoë van Dijk_21_assignsubmission_file_/main.py": RIGHT,
            "Zoë van Dijk_21_assignsubmission_onlinetext_/onlinetext.html": "<p>hi</p>",
            "Ali Khan_22_assignsubmission_file/hw.zip": zipped({"hw.zip": zipped({"a/b/x.py": WRONG_ON_2})}),
            "Bo Li_23_assignsubmission_file_my_work.py.txt": RIGHT,
        }
    )
    assert scores(grades) == [
        ("Ali Khan", "22", False, 2),
        ("Bo Li", "23", False, 3),
        ("Zoë van Dijk", "21", False, 3),
    ]


def test_blackboard(graded):
    prefix = "Lab 1_jdoe_attempt_2024-03-0"
    files = {"1-10-00-00_a.py": WRONG_ON_2, "2-10-00-00_a.py": RIGHT, "2-10-00-00.txt": "Name: J"}
    assert scores(graded({prefix + name: text for name, text in files.items()})) == [
        ("jdoe", "jdoe", False, 3)
    ]


def test_repositories_and_broken_uploads(graded):
    grades = graded(
        {
            **under("ann", CLUTTER | {"src/main.py": RIGHT}),
            "bob/.git/HEAD": "",
            "cat.zip": zipped({"main.py": RIGHT})[:-30],
            "dan.rar": "Rar!",
            "eve.py": WRONG_ON_2,
            **under("fay", {"one.py": RIGHT, "two.py": RIGHT}),
            **under("gus", {"essay.docx": "", "photo.png": ""}),
        }
    )
    assert [
        (result.student.name, result.score, result.max_score, result.detail) for result in grades.programs
    ] == [
        ("ann", 3, 3, None),
        ("bob", 0, 3, "no files were handed in"),
        ("cat", 0, 3, "cannot unpack cat.zip: it is damaged, or is not a zip file"),
        ("dan", 0, 3, "cannot unpack dan.rar: it is damaged, or is not a zip file"),
        ("eve", 2, 3, '2: line 1: expected "4", got "5"'),
        (
            "fay",
            0,
            3,
            "the entry point is ambiguous: one.py, two.py could each start it; name one with --entry",
        ),
        ("gus", 0, 3, "no file is in a known language: essay.docx, photo.png"),
    ]


def test_a_class_of_one_keeps_its_students_name(graded):
    assert scores(graded({"ann/main.py": RIGHT})) == [("ann", None, False, 3)]


def test_links_in_a_folder_are_not_followed(tree, runner):
    folder = tree(DOUBLE | {"right/main.py": RIGHT, "class/ann/README": "", "class/cy/main.py": RIGHT})
    (folder / "class/ann/main.py").symlink_to(folder / "right/main.py")
    (folder / "class/bob").symlink_to(folder / "right")
    ann, bob, cy = grade(folder / "double", download=folder / "class", runner=runner).programs
    assert (ann.verdict, bob.verdict, cy.verdict) == ("not_graded", "not_graded", "accepted")
    assert "link" in ann.notes[0]
    assert "link" in bob.detail


def test_no_path_or_link_leads_out_of_an_archive():
    link = zipfile.ZipInfo("link.py")
    link.external_attr = stat.S_IFLNK << 16
    tree = unpacked(
        zipped({"../up.py": "", "/root.py": "", "a\\..\\..\\b.py": "", link: "/etc/passwd", "x\\ok.py": ""})
    )
    assert (list(tree.files), len(tree.notes)) == (["ok.py"], 4)

    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, kind in (("soft", tarfile.SYMTYPE), ("hard", tarfile.LNKTYPE), ("ok.py", tarfile.REGTYPE)):
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, "/etc/passwd"
            archive.addfile(member)
    tree = unpacked(buffer.getvalue())
    assert (list(tree.files), len(tree.notes)) == (["ok.py"], 2)


def test_unpacking_is_bounded():
    assert "over 16 MiB" in unpacked(zipped({"zeros": bytes(17 * MIB), "a.py": ""})).notes[0]
    assert "unusual method" in unpacked(zipped({"a.py": ""}, zipfile.ZIP_BZIP2)).notes[0]
    nested = zipped({"a.zip": zipped({"b.zip": zipped({"c.zip": zipped({"a.py": ""})})})})
    assert "too deeply nested" in unpacked(nested).notes[0]
    with pytest.raises(InputError, match="48 MiB in all"):
        unpacked(zipped({f"{n}": bytes(13 * MIB) for n in range(4)}))
    with pytest.raises(InputError, match="more than 2000 files"):
        unpacked(zipped({f"{n}": "" for n in range(2001)}))


ARCHIVE = zipped({"a/main.py": RIGHT * 9, "é.zip": zipped({"b.py": RIGHT})})


@given(st.dictionaries(st.integers(0, len(ARCHIVE) - 1), st.integers(0, 255), max_size=4))
def test_any_damage_to_an_archive_is_only_reported(changes):
    tree = unpacked(bytes(changes.get(at, byte) for at, byte in enumerate(ARCHIVE)))
    assert all(".." not in path.split("/") for path in tree.files)


def test_one_command_gives_points_and_feedback_without_secrets(tree, cli):
    cases = {"sample/1": 1, "secret/marker_name": 77771, "secret/2": 2}
    files = {
        f"p/data/{name}.{kind}": f"{n * k}"
        for name, n in cases.items()
        for kind, k in (("in", 1), ("ans", 2))
    }
    leaky = "import sys\nn = input()\nprint(n, file=sys.stderr)\nassert n == '2', n\nprint(4)"
    download = {"=Zoë_7_assignsubmission_file_/a.py": leaky, "Al_8_assignsubmission_file_/a.py": RIGHT}
    folder = tree(
        files | {"p/problem.yaml": "points: {secret: 4.5}", "c.zip": zipped(download), "z/a.py": leaky}
    )

    done = cli("grade", "p", "--class", "c.zip", "--csv", "g.csv", "--feedback", "out", "--json", cwd=folder)

    assert [
        (p["student"], p["student_id"], p["score"], p["max_score"])
        for p in json.loads(done.stdout)["programs"]
    ] == [
        ("=Zoë", "7", 4.5, 10),
        ("Al", "8", 10, 10),
    ]
    sheet = (folder / "g.csv").read_bytes()
    first = next(csv.DictReader(io.StringIO(sheet.decode("utf-8-sig"))))
    assert sheet.startswith(b"\xef\xbb\xbfstudent,id,score,")
    assert [first[key] for key in ("student", "id", "score", "secret/2")] == ["'=Zoë", "7", "4.5", "4.5"]
    assert sorted(path.name for path in (folder / "out").iterdir()) == ["Al_8.txt", "Zoë_7.txt"]
    feedback = (folder / "out/Zoë_7.txt").read_text()
    assert all(
        text in feedback for text in ("Score: 4.5/10", "AssertionError: 1", "secret case 2: runtime error")
    )

    assert cli("grade", "p", "z", "--gradescope", "results.json", cwd=folder).returncode == 1
    text = (folder / "results.json").read_text()
    assert json.loads(text)["score"] == 4.5
    assert [(t["score"], t["max_score"], t["visibility"]) for t in json.loads(text)["tests"]] == [
        (0, 1, "visible"),
        (4.5, 4.5, "after_published"),
        (0, 4.5, "after_published"),
    ]
    assert not any(secret in feedback + text for secret in ("77771", "155542", "marker_name"))
    assert cli("grade", "p", "--class", "c.zip", "--gradescope", "r.json", cwd=folder).returncode == 2
