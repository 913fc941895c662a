"""What a toolchain would otherwise work out again for every submission, kept between runs.

A cache is made in the sandbox from a source of ours, never from a submission. It is only ever shown
read-only. A compiler or a JVM that finds it unusable goes on without it.
"""

import fcntl
import glob
import os
import re
import shutil
import time
from _blake2 import blake2b
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from bubblet.languages.builtin import Language
from bubblet.languages.headers import COMPILED, folder_of, options_for
from bubblet.languages.toolchains import Toolchain
from bubblet.model.program import Program

_UNUSED_SECONDS = 30 * 24 * 3600


class Recipe(NamedTuple):
    """How to make and use one toolchain's cache. In options, `{cache}` is its folder."""

    compiler: tuple[str, ...]  # the start of the compile command
    marker: bytes  # a pattern that is found in a source that it would help
    source_name: str
    source: str
    script: str  # has the compile command as its arguments, and fills the folder cache/
    path: str  # a file that it must make
    compile: tuple[str, ...]
    run: Mapping[str, tuple[str, ...]] = {}  # options for the program that runs a case, by its name
    shipped: str = ""  # a file in the toolchain's folder which shows that it needs no cache
    submissions: int = 4  # after which it is worth making
    has_headers: bool = False  # whether it holds `headers.COMPILED`


_CPP = Recipe(
    ("g++",),
    rb"bits/stdc\+\+\.h|\A[^#]*+#\s*include\s*<(?:iostream|string|vector)>",  # as g++ finds them by itself
    "all.hpp",
    "#include <bits/stdc++.h>\n",
    # Where it cannot use a compiled header, as at a second #include, g++ reads the one beside it.
    script="""keep() {
            mkdir -p "$(dirname "cache/$1/$2")"
            mv out/main "cache/$1/$2.gch"; echo "#include_next <$2>" >"cache/$1/$2"; }
        "$@"; keep . bits/stdc++.h"""
    + "".join(
        f"""; printf '#include <%s>\\n' {" ".join(each)} >all.hpp; "$@"; keep {folder_of(each)} {each[0]}"""
        for each in COMPILED[1:]
    ),
    path="bits/stdc++.h.gch",
    compile=("-I{cache}",),
    has_headers=True,
)

# Each archive holds only the JDK's own classes, so it suits any class path.
_JAVA = Recipe(
    ("javac",),
    b"",
    "Sample.java",
    """import java.io.*; import java.math.*; import java.util.*; import java.util.stream.*;
    class Sample { public static void main(String[] words) throws IOException {
        Scanner scanner = new Scanner("1 2 3.5 four\\n");
        List<Integer> all = new ArrayList<>(List.of(scanner.nextInt(), (int) scanner.nextLong()));
        System.out.printf("%.2f %s %d%n", scanner.nextDouble(), scanner.next() + scanner.nextLine(), 5);
        new StreamTokenizer(new BufferedReader(new InputStreamReader(System.in))).nextToken();
        all.sort(Comparator.comparingInt(n -> -n));
        Map<String, Integer> counts = new TreeMap<>();
        all.forEach(n -> counts.merge("n" + n, 1, Integer::sum));
        try (PrintWriter out = new PrintWriter(System.out)) {
            out.println(Arrays.stream("1 2".split("\\\\s+")).mapToInt(Integer::parseInt).sum());
            out.println(all.stream().map(String::valueOf).sorted().collect(Collectors.joining(" ")));
            out.println(new PriorityQueue<>(new LinkedList<>(all)).poll() + " " + counts);
            out.println(new StringTokenizer("a b").nextToken());
            out.println(new BigDecimal(BigInteger.TEN.pow(30)));
        } } }""",
    script="""quiet="-Xmx256m -XX:-UsePerfData -XX:ActiveProcessorCount=2 -Xlog:cds*=off"; set -f
        "$@" -J-Xshare:off -J-XX:DumpLoadedClassList=javac.all
        java $quiet -Xshare:off -XX:DumpLoadedClassList=java.all -cp out Sample
        for each in javac java; do
            sed -e /Sample/d -e 's/ id: .*//' $each.all >$each.list
            java $quiet -XX:+UseG1GC -Xshare:dump -XX:ExtraSharedClassListFile=$each.list \\
                -XX:SharedArchiveFile=cache/$each.jsa
        done""",
    path="java.jsa",
    compile=("-J-XX:SharedArchiveFile={cache}/javac.jsa", "-J-Xshare:auto", "-J-Xlog:cds*=off"),
    run={"java": ("-XX:SharedArchiveFile={cache}/java.jsa", "-Xshare:auto", "-Xlog:cds*=off")},
)

# The whole library would take minutes. Go compiles any other package for each submission that imports it.
_GO = Recipe(
    ("go", "build"),
    b"",
    "packages",
    """bufio bytes cmp container/heap container/list container/ring crypto/md5 crypto/sha256 encoding/json fmt
    io/ioutil log maps math/big math/cmplx math/rand regexp slices sort strings testing""",
    script="""found=$("$1" list -e -deps -f '{{if .GoFiles}}{{.ImportPath}}{{end}}' $(cat packages))
        "$1" install -pkgdir "$PWD/cache" $found""",
    path="fmt.a",
    compile=("-pkgdir={cache}",),
    shipped="pkg/*/fmt.a",
    submissions=2,  # each compiles much of the same library for itself
)

_RECIPES = (_CPP, _JAVA, _GO)


class Cache(NamedTuple):
    """One toolchain's cache, which may not have been made yet."""

    recipe: Recipe
    toolchain: Toolchain
    folder: str

    @property
    def is_made(self) -> bool:
        return os.path.exists(f"{self.folder}/{self.recipe.path}")

    @property
    def identity(self) -> tuple[int, int] | None:
        """Changes if its folder is deleted or made again."""
        try:
            status = os.stat(self.folder)
        except OSError:
            return None
        return status.st_ino, status.st_ctime_ns

    @property
    def is_needed(self) -> bool:
        home = os.path.dirname(os.path.dirname(os.path.realpath(self._compiler)))
        return not (self.recipe.shipped and glob.glob(self.recipe.shipped, root_dir=home))

    @property
    def _compiler(self) -> str:
        return self.toolchain.programs[self.recipe.compiler[0]]

    def making(self) -> Toolchain:
        """The toolchain as it turns the recipe's source into the folder cache/."""
        language, script = self.toolchain.language, f"mkdir cache; {self.recipe.script}"
        command = ("/bin/sh", "-ec", script, "sh", self._compiler, *language.compile[1:])
        language = replace(language, compile=command, source=self.recipe.source_name)
        return self.toolchain._replace(language=language)

    def using(self) -> Toolchain:
        """The toolchain as it works with the cache."""

        def given(command: tuple[str, ...], place: int, options: tuple[str, ...]) -> tuple[str, ...]:
            return (*command[:place], *(o.replace("{cache}", self.folder) for o in options), *command[place:])

        language, runtime, recipe = self.toolchain.language, self.toolchain.runtime, self.recipe
        compile = given(language.compile, len(recipe.compiler), recipe.compile)
        run = given(language.run, 1, recipe.run.get(language.run[0], ()))
        reason = "a cache of the JDK's own classes" if recipe.run else "a cache, for the compiler alone"
        return self.toolchain._replace(
            language=replace(language, compile=compile, run=run),
            runtime=replace(runtime, paths={**runtime.paths, self.folder: reason}),
        )

    def options_for(self, program: Program) -> tuple[str, ...] | None:
        """What else to tell the compiler that uses it. None if it would not help with this program."""
        source, command = program._files[program._source_name], self.toolchain.language.compile
        alone = self.recipe.has_headers and len(program._files) == 1
        options = options_for(source, command, self.folder) if alone else ()
        return options if options or re.search(self.recipe.marker, source) else None

    def note_use(self) -> None:
        with suppress(OSError):  # it may be read-only
            os.utime(f"{self.folder}.lock")

    def store(self, files: Mapping[str, bytes]) -> None:
        """The folder gets its name only once it is whole, so a kill spoils nothing.

        Raises BlockingIOError if another runner is storing it.
        """
        os.makedirs(os.path.dirname(self.folder), exist_ok=True)
        with open(f"{self.folder}.lock", "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if self.is_made:
                return
            for remains in (partial := f"{self.folder}.partial", self.folder):
                shutil.rmtree(remains, ignore_errors=True)
            _remove_unused(os.path.dirname(self.folder))
            try:
                _write_for_all(partial, files)
                os.rename(partial, self.folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)


def _remove_unused(home: str) -> None:
    """Each upgrade of a compiler or its headers leaves a cache that nothing will ask for again."""
    for lock in glob.glob(f"{glob.escape(home)}/*.lock"):
        with suppress(OSError):  # another runner is removing it, or it is not ours
            if time.time() - os.stat(lock).st_mtime > _UNUSED_SECONDS:
                for ending in ("", ".partial"):
                    shutil.rmtree(lock.removesuffix(".lock") + ending, ignore_errors=True)
                os.unlink(lock)


def _write_for_all(folder: str, files: Mapping[str, bytes]) -> None:
    """Sandboxes have other uids, so the files are readable by everyone whatever our umask."""
    for name, content in files.items():
        os.makedirs(os.path.dirname(path := f"{folder}/{name}"), exist_ok=True)
        with open(path, "xb") as file:
            file.write(content)
            file.flush()
            os.fchmod(file.fileno(), 0o644)
            os.fsync(file.fileno())
    for inner, _, _ in os.walk(folder):
        os.chmod(inner, 0o755)


def recipe_of(language: Language) -> Recipe | None:
    return next((each for each in _RECIPES if language.compile[: len(each.compiler)] == each.compiler), None)


def cache_of(toolchain: Toolchain) -> Cache | None:
    """Its cache, if it can have one. The folder changes with the programs, their options and the headers."""
    command = toolchain.language.compile
    if (recipe := recipe_of(toolchain.language)) is None:
        return None
    paths = (*map(os.path.realpath, toolchain.programs.values()), "/usr/include")
    stamps = [(path, os.stat(path).st_ctime_ns) for path in paths if os.path.exists(path)]
    key = blake2b(ascii((recipe, command, toolchain.language.environment, stamps)).encode(), digest_size=12)
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Cache(recipe, toolchain, os.path.abspath(f"{home}/bubblet/compilers/{key.hexdigest()}"))
