"""What a compiler would otherwise work out again for every submission, kept between runs.

A cache is made in the sandbox from a source of ours, never from a submission. Only compilers see it, and they
see it read-only. A compiler that finds it unusable goes on without it.
"""

import os
from _blake2 import blake2b
from dataclasses import replace
from typing import NamedTuple

from bubblet.languages.toolchains import Toolchain

_VERSION = 1


class Recipe(NamedTuple):
    """How to make and use one compiler's cache. In `use`, `{cache}` is its folder."""

    compiler: str
    marker: bytes  # in a source that it would help
    source_name: str
    source: str
    make: tuple[str, ...]  # options that have the compiler write it to out/cache
    path: str  # its name in its folder
    use: tuple[str, ...]


_RECIPES = (
    Recipe(
        "g++",
        b"bits/stdc++.h",
        "all.hpp",
        "#include <bits/stdc++.h>\n",
        make=(),
        path="bits/stdc++.h.gch",
        use=("-I{cache}",),
    ),
    Recipe(
        "javac",
        b"",
        "Main.java",
        """import java.util.*;
        class Main { public static void main(String[] words) {
            List<Integer> all = new ArrayList<>(); all.forEach(n -> System.out.println("n" + n)); } }""",
        make=("-J-XX:ArchiveClassesAtExit=out/cache",),
        path="javac.jsa",
        use=("-J-XX:SharedArchiveFile={cache}/javac.jsa", "-J-Xshare:auto", "-J-Xlog:disable"),
    ),
)


class Cache(NamedTuple):
    """One toolchain's cache, which may not have been made yet."""

    recipe: Recipe
    toolchain: Toolchain
    folder: str

    @property
    def is_made(self) -> bool:
        return os.path.exists(f"{self.folder}/{self.recipe.path}")

    def making(self) -> Toolchain:
        """The toolchain as it compiles the recipe's source into out/cache."""
        first, *rest = (
            "out/cache" if word == "out/main" else word for word in self.toolchain.language.compile
        )
        language = replace(self.toolchain.language, compile=(first, *self.recipe.make, *rest))
        return self.toolchain._replace(language=replace(language, source=self.recipe.source_name))

    def using(self) -> Toolchain:
        """The toolchain as it compiles a submission with the cache."""
        language, runtime = self.toolchain.language, self.toolchain.runtime
        options = (word.replace("{cache}", self.folder) for word in self.recipe.use)
        return self.toolchain._replace(
            language=replace(language, compile=(language.compile[0], *options, *language.compile[1:])),
            runtime=replace(runtime, paths={**runtime.paths, self.folder: "a cache, for the compiler alone"}),
        )

    def store(self, content: bytes) -> None:
        """The file gets its name only once it is whole, so a kill or a second runner spoils nothing."""
        path = f"{self.folder}/{self.recipe.path}"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(partial := f"{path}.{os.urandom(8).hex()}", "xb") as file:
            try:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
                for each in {partial, os.path.dirname(path), self.folder}:  # compilers have other uids
                    os.chmod(each, 0o755)
                os.link(partial, path)
            finally:
                os.unlink(partial)


def cache_of(toolchain: Toolchain) -> Cache | None:
    """Its cache, if its compiler has one. The folder changes with the compiler, its options and headers."""
    command = toolchain.language.compile
    recipe = next((each for each in _RECIPES if command[:1] == (each.compiler,)), None)
    if recipe is None:
        return None
    paths = (os.path.realpath(toolchain.programs[recipe.compiler]), "/usr/include")
    stamps = [(path, os.stat(path).st_ctime_ns) for path in paths if os.path.exists(path)]
    key = blake2b(ascii((_VERSION, recipe, command, stamps)).encode(), digest_size=12).hexdigest()
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Cache(recipe, toolchain, os.path.abspath(f"{home}/bubblet/compilers/{key}"))
