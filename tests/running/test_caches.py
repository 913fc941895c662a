"""Compilers' caches are ours alone, and change nothing but the time."""

import pytest

from bubblet import Runner
from bubblet.languages import caches
from bubblet.languages.caches import cache_of
from tests.confinement.conftest import eventually
from tests.conftest import need

SOURCES = {  # the comment makes a submission count as one that the cache would help
    "cpp": ("int main() {} // bits/stdc++.h", "#include <bits/stdc++.h>\nint main() { putchar(55); }"),
    "java": ("class A {", "class A { public static void main(String[] w) { System.out.print(7); } }"),
}


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    small = caches._RECIPES[0]._replace(source="#include <cstdio>")  # the whole library takes ten seconds
    monkeypatch.setattr(caches, "_RECIPES", (small, *caches._RECIPES[1:]))
    with Runner(slots=2) as runner:
        yield runner


@pytest.mark.parametrize("language", SOURCES)
def test_a_cache_is_made_when_it_is_wanted_and_a_spoilt_one_does_no_harm(fresh, tmp_path, language):
    need(fresh.languages()[language] is None, language)
    cheap, real = SOURCES[language]
    cache = cache_of(fresh._toolchain(language))
    for _ in range(4):
        assert list(tmp_path.iterdir()) == []
        fresh.compile(cheap, language=language)
    eventually(lambda: cache.is_made, 200)

    cached = fresh.run(real, language=language)
    (made,) = (path for path in tmp_path.rglob("*") if path.is_file())
    made.write_bytes(b"spoilt")
    spoilt = fresh.run(real, language=language)

    assert [
        (each.compile.stdout + each.compile.stderr, each.cases[0].stdout) for each in (cached, spoilt)
    ] == [(b"", b"7")] * 2
    assert cache.folder in [mount["path"] for mount in fresh.policy()["mounts"][language]]


def test_the_compiler_finds_the_cache_and_the_program_does_not(fresh):
    need(fresh.languages()["cpp"] is None, "g++")
    cache = cache_of(fresh._toolchain("cpp"))
    cache.store(b"marker")
    source = f"""#if !__has_include("bits/stdc++.h.gch")
        #error the compiler lacks it
        #endif
        #include <unistd.h>
        int main() {{ return access("{cache.folder}/bits/stdc++.h.gch", R_OK) == 0; }}"""

    assert fresh.run(source, language="cpp").ok


def test_other_options_have_another_cache(fresh):
    need(fresh.languages()["cpp"] is None, "g++")
    assert len({cache_of(fresh._toolchain(name)).folder for name in ("cpp", "cpp:gnu++14")}) == 2
