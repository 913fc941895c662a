"""Programs of several files."""

import json

import pytest

from bubblet.model.errors import InputError
from bubblet.projects.entry import find_project
from tests.conftest import need

MAIN_C = '#include "add.h"\nint main(void) { int a, b; scanf("%d %d", &a, &b); printf("%d", add(a, b)); }'
ADD_PY = "def add(): return sum(map(int, input().split()))"
# Each adds two numbers, and has a file that must be left out.
PROJECTS = {
    "scripts": {"run.py": "import maths\nprint(maths.add())", "maths.py": ADD_PY, "test_maths.py": "1 / 0"},
    "a package": {
        "src/app/__init__.py": "",
        "src/app/__main__.py": "from . import cli\ncli.main()",
        "src/app/cli.py": "from app.lib.maths import add\ndef main(): print(add())",
        "src/app/lib/maths.py": ADD_PY,
        "setup.py": "setup()",
    },
    "a script in a folder": {
        "bin/go.py": "from maths import add\nprint(add())",
        "maths.py": ADD_PY,
        "go.sh": "exit 1",
    },
    "a module named like Python's": {"main.py": "import random\nprint(random.add())", "random.py": ADD_PY},
    "c": {
        "-main.c": MAIN_C,
        "include/add.h": "#include <stdio.h>\nint add(int, int);",
        "src/add.c": '\ufeff#include "pasted.c"\n// int main() {}\n'
        "int add(int a, int b) { return a + b + ZERO; }",
        "src/pasted.c": "int ZERO = 0;",
        "out/main": "stale",
    },
    "c with c++": {
        "main.c": MAIN_C,
        "add.h": "#include <stdio.h>\nint add(int, int);",
        "add.cpp": "int add(int a, int b) { return *new int(a + b); }",
        "demo.cpp": "int main() {}",
    },
    "java": {
        "src/app/App.java": """package app; import app.lib.Maths;
            public class App { public static void main(String[] w) { System.out.print(Maths.add()); } }""",
        "src/app/lib/Maths copy.java": """\ufeffpackage app.lib; public class Maths {
            public static int add() {
                var in = new java.util.Scanner(System.in); return in.nextInt() + in.nextInt(); } }""",
        "test/AppTest.java": "import org.junit.Test; class AppTest {}",
    },
}


def project_of(runner, files, **options):
    return find_project({path: text.encode() for path, text in files.items()}, runner.language_of, **options)


@pytest.mark.parametrize("name", PROJECTS)
def test_a_project_is_found_and_runs(runner, name):
    project = project_of(runner, PROJECTS[name])
    need(runner.languages()[project.language] is None, project.language)

    report = runner.run(**project.arguments(), inputs=["20 22"])

    assert report.cases[0].stdout.strip() == b"42", report


def test_a_class_with_a_main_of_its_own_is_compiled_but_does_not_start(runner):
    files = {
        name + ".java": f"class {name} {{ {uses} static void main(String[] w) {{}} }}"
        for name, uses in (("Game", "Die d;"), ("Die", ""))
    }
    assert project_of(runner, files).sources == ("Game.java", "Die.java")


@pytest.mark.parametrize(
    ("files", "entry", "message"),
    [
        ({"a.c": "int main() {}", "b.c": "int main() {}"}, None, "ambiguous: a.c, b.c"),
        ({"a.py": "print(1)", "B.java": "class B { void main() {} }"}, None, "ambiguous: B.java, a.py"),
        ({"a.c": "int f();", "b.c": "int g();"}, None, "none of a.c, b.c starts a program"),
        ({"a.py": "", "b.py": ""}, "c.py", "there is no c.py among a.py, b.py"),
    ],
)
def test_doubt_about_the_entry_point_is_named(runner, files, entry, message):
    with pytest.raises(InputError, match=message):
        project_of(runner, files, entry=entry)


@pytest.mark.parametrize("sources", ["a.py", ["../a.py"], ["b.py"], ["a.py", "c.py"]])
def test_sources_are_checked(runner, sources):
    with pytest.raises(InputError):
        runner.run("", files={"b.py": ""}, sources=sources)


def test_the_command_runs_a_folder(cli, tmp_path):
    for name, text in {
        "one.py": "print(1)",
        "two.py": "print(open('n.txt').read())\n1 / 0",
        "n.txt": "2",
    }.items():
        (tmp_path / name).write_text(text)

    ambiguous, named = cli("run", tmp_path), cli("run", tmp_path, "--entry", "two.py", "--json")

    assert (ambiguous.returncode, "--entry" in ambiguous.stderr) == (2, True)
    (case,) = json.loads(named.stdout)["cases"]
    assert (case["stdout"], 'two.py", line 2' in case["stderr"]) == ("2\n", True)
