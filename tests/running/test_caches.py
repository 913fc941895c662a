"""Compilers' caches are ours alone, and change nothing but the time."""

import fcntl
import json
import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from bubblet import Runner
from bubblet.cli import main
from bubblet.languages import caches
from bubblet.languages.caches import cache_of
from tests.confinement.conftest import eventually
from tests.conftest import need

ALL = "#include <bits/stdc++.h>\n"
FINDS_ALL = (
    "#if __has_include(<bits/stdc++.h>)\n#include <cstdio>\n#endif\n"  # opens it, and reads none of it
)
SEVEN = "int main() { putchar(55); }"
# Each counts as a submission that the cache would help.
CHEAP = {"cpp": "int main() {} // bits/stdc++.h", "java": "class A {", "go": "package"}
SMALL = (  # the whole of each takes ten seconds or more
    caches._CPP._replace(source="#include <cstdio>\n#define CACHED"),
    caches._JAVA._replace(source="class Sample { public static void main(String[] w) {} }", submissions=1),
    caches._GO._replace(source="unicode/utf8", path="unicode/utf8.a", shipped=""),
)


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(caches, "_RECIPES", SMALL)
    with Runner(slots=2) as runner:
        yield runner


def made(runner, language):
    need(runner.languages()[language] is None, language)
    cache = cache_of(runner._toolchain(language))
    for _ in range(cache.recipe.submissions):
        assert not cache.is_made
        runner.compile(CHEAP[language], language=language)
    eventually(lambda: cache.is_made, 200)
    return cache


def said(report):
    (case,) = report.cases
    return report.compile.stdout + report.compile.stderr + case.stdout + case.stderr


@pytest.mark.needs("namespaces")
def test_a_spoilt_archive_does_java_no_harm(fresh):
    cache = made(fresh, "java")
    source = "class A { public static void main(String[] w) { System.out.print(7); } }"
    maps = """class A { public static void main(String[] w) throws Exception {
        System.out.print(java.nio.file.Files.readString(java.nio.file.Path.of("/proc/self/maps"))); } }"""

    assert f"{cache.folder}/java.jsa".encode() in said(fresh.run(maps, language="java"))
    Path(cache.folder, "java.jsa").write_bytes(b"spoilt")
    Path(cache.folder, "javac.jsa").write_bytes(b"")
    assert said(fresh.run(source, language="java")) == b"7"


def test_go_is_given_its_compiled_packages(fresh):
    cache = made(fresh, "go")

    assert Path(cache.folder, "unicode/utf8.a").read_bytes().startswith(b"!<arch>")
    assert cache.using().language.compile[:3] == ("go", "build", f"-pkgdir={cache.folder}")
    assert cache.folder in [mount["path"] for mount in fresh.policy()["mounts"]["go"]]


def test_a_go_that_has_its_library_compiled_needs_no_cache(fresh, tmp_path):
    need(fresh.languages()["go"] is None, "go")
    toolchain = fresh._toolchain("go")._replace(programs={"go": f"{tmp_path}/bin/go"})
    cache = caches.Cache(caches._GO, toolchain, "")

    assert cache.is_needed
    (tmp_path / "pkg/linux_amd64").mkdir(parents=True)
    (tmp_path / "pkg/linux_amd64/fmt.a").touch()
    assert not cache.is_needed


def test_the_header_may_be_included_in_any_way(fresh):
    """Only the compiled header defines CACHED."""
    cache = made(fresh, "cpp")
    beside = Path(cache.folder, "bits/stdc++.h")
    assert beside.read_text() == "#include_next <bits/stdc++.h>\n"
    beside.write_text("#include_next <cstdio>\n")  # which is as good, and far shorter
    used, unused = "#ifndef CACHED\n#error\n#endif\n", "#ifdef CACHED\n#error\n#endif\n"
    headings = (
        ALL + used,
        ALL + ALL + used,
        '#include "bits/stdc++.h"\n' + used,
        "#include <assert.h>\n" + ALL + used,
        "#include <cstddef>\nint before;\n" + ALL + unused,
        "#define _GLIBCXX_DEBUG\n" + ALL + unused,
        '#pragma GCC optimize("O3")\n' + ALL,
    )
    project = {"files": {"a.h": ALL, "b.cpp": ALL + '#include "a.h"'}, "sources": ["main.cpp", "b.cpp"]}

    assert [said(fresh.run(each + SEVEN, language="cpp")) for each in headings] == [b"7"] * len(headings)
    assert said(fresh.run(ALL + SEVEN, language="cpp", **project)) == b"7"
    Path(cache.folder, "bits/stdc++.h.gch").write_bytes(b"spoilt")
    assert said(fresh.run(ALL + unused + SEVEN, language="cpp")) == b"7"
    shutil.rmtree(cache.folder)
    assert said(fresh.run(ALL + SEVEN, language="cpp")) == b"7"


def test_a_program_gets_the_compiled_headers_that_it_begins_with_and_no_more(fresh):
    cache = made(fresh, "cpp")

    def run(names, body, before="// mine\n", **options):
        source = before + "".join(f"#include<{name}>\n" for name in names.split()) + body
        return said(fresh.run(source, language="cpp", **options))

    for names in ("iostream", "cstdio string", "stdio.h vector", "algorithm cassert vector iostream"):
        assert b"from all.hpp:1" in run(names, "namespace std { int allocator; }")  # where it was declared
        assert b"all.hpp" not in run(
            names, "namespace std { int allocator; }", "#include <csetjmp>\nint a;\n"
        )
    assert b"not a member of" in run("algorithm iostream", "int main() { std::deque<int> none; }")
    assert b"not a member of" in run("cstdio vector", "int main() { std::cout << 7; }")
    assert run("cstdio vector", SEVEN, files={"vector": "#error a file of data"}) == b"7"
    shutil.rmtree(cache.folder)
    assert run("cstdio algorithm vector iostream", SEVEN) == b"7"


@pytest.mark.needs("landlock")
def test_a_cache_that_another_runner_has_made_again_does_no_harm(fresh):
    """A Landlock rule holds to the folder that was there when its fork server started."""
    need(fresh.languages()["cpp"] is None, "g++")
    cache = cache_of(fresh._toolchain("cpp"))
    files = {cache.recipe.path: b"", "bits/stdc++.h": b"#include <cstdio>"}
    with Runner(slots=1, profile="landlock") as runner:
        for _ in range(2):
            cache.store(files)
            assert said(runner.run(FINDS_ALL + SEVEN, language="cpp")) == b"7"
            shutil.rmtree(cache.folder)


@pytest.mark.needs("namespaces")
def test_the_compiler_finds_the_cache_and_the_program_does_not(fresh):
    need(fresh.languages()["cpp"] is None, "g++")
    cache = cache_of(fresh._toolchain("cpp"))
    cache.store({cache.recipe.path: b"marker"})
    source = f"""#if !__has_include("bits/stdc++.h.gch")
        #error the compiler lacks it
        #endif
        #include <unistd.h>
        int main() {{ return access("{cache.folder}/bits/stdc++.h.gch", R_OK) == 0; }}"""

    assert fresh.run(source, language="cpp").ok


def precompile(*names):
    done = CliRunner().invoke(main, ["precompile", "--json", *names], catch_exceptions=False)
    return done.exit_code, {row.pop("language"): row for row in json.loads(done.stdout)["languages"]}


def test_precompile_makes_a_cache_that_a_first_submission_uses(fresh):
    need(fresh.languages()["cpp"] is None, "g++")

    status, found = precompile("CPP", "c")

    assert (status, found["cpp"]["status"], found["c"]["status"]) == (0, "ready", "unneeded")
    assert said(fresh.run(ALL + "#ifndef CACHED\n#error\n#endif\n" + SEVEN, language="cpp")) == b"7"
    before, last_use = Path(found["cpp"]["detail"]).stat(), found["cpp"]["detail"] + ".lock"
    os.utime(last_use, (0, 0))
    assert precompile("cpp", "c") == (status, found) and Path(found["cpp"]["detail"]).stat() == before
    assert os.stat(last_use).st_mtime > 0  # or making another would remove it


def test_precompile_says_why_it_made_no_cache(fresh, tmp_path, monkeypatch):
    need(fresh.languages()["cpp"] is None, "g++")
    (tmp_path / "bubblet").write_text("in the way")
    unwritable = precompile("cpp")
    monkeypatch.setattr(caches, "_RECIPES", [caches._CPP._replace(source="#error no such header")])
    broken = precompile()
    monkeypatch.setenv("PATH", str(tmp_path))
    absent = precompile()

    for (status, found), expected in (
        (unwritable, (1, "failed", "XDG_CACHE_HOME")),
        (broken, (1, "failed", "no such header")),
        (absent, (0, "unavailable", "needs g++")),
    ):
        assert (status, found["cpp"]["status"]) == expected[:2] and expected[2] in found["cpp"]["detail"]
    assert CliRunner().invoke(main, ["precompile", "cpp"]).exit_code == 2


def test_a_cache_is_stored_whole_and_once(tmp_path):
    cache = caches.Cache(caches._GO, None, f"{tmp_path}/key")
    (tmp_path / "key.partial").mkdir()
    (tmp_path / "key.partial/fmt.a").write_bytes(b"what a killed runner left")
    with open(tmp_path / "key.lock", "w") as another_runner:
        fcntl.flock(another_runner, fcntl.LOCK_EX)
        with pytest.raises(BlockingIOError):
            cache.store({"fmt.a": b"early"})
    with pytest.raises(FileExistsError):
        cache.store({"fmt.a": b"half", "fmt.a/b": b""})
    assert not cache.is_made

    cache.store({"fmt.a": b"first"})
    cache.store({"fmt.a": b"second"})

    assert sorted(path.name for path in tmp_path.iterdir()) == ["key", "key.lock"]
    assert (tmp_path / "key/fmt.a").read_bytes() == b"first"


def test_other_options_have_another_cache(fresh):
    need(fresh.languages()["cpp"] is None, "g++")
    assert len({cache_of(fresh._toolchain(name)).folder for name in ("cpp", "cpp:gnu++14")}) == 2


def test_making_a_cache_removes_those_that_nothing_has_used_for_long(tmp_path):
    old, used, new = (caches.Cache(caches._GO, None, f"{tmp_path}/{key}") for key in ("old", "used", "new"))
    for cache in (old, used):
        cache.store({"fmt.a": b""})
    for lock in tmp_path.glob("*.lock"):
        os.utime(lock, (0, 0))
    used.note_use()

    new.store({"fmt.a": b""})

    assert sorted(os.listdir(tmp_path)) == ["new", "new.lock", "used", "used.lock"]
