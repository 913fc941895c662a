"""The languages: each a short declaration with a self-test.

In a command, `{source}` is the program's file and `{main}` its entry point. `placeholders` has the sizes.
In a project, a compiler's `{source}` is every source, and `{includes}` the options that find its headers.
A compiler writes into `out/`, which is all that a case gets from it.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

_GIB = 1 << 30
_LINKER = ("/usr/libexec", "*-linux-gnu")  # conda's gcc keeps its own C library in a folder of that name
_HEADERS = ("/usr/include", *_LINKER)
_JUDGE = "ONLINE_JUDGE"  # contest programs read a file of their author's unless a judge defines this
_GCC = f"-pipe -pthread -D{_JUDGE} {{includes}} -o out/main {{source}}"
_SANITIZERS = {"ASAN_OPTIONS": "detect_leaks=0"}  # the leak checker needs ptrace
_JDK_FOLDERS = ("conf", "jre", "release", "/etc/java-*-openjdk", "/etc/java", "/etc/crypto-policies")
# The archive of classes is not moved to a random address, which copies most of it. Java 11 lacks that option.
_IN_PLACE = "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions -XX:ArchiveRelocationMode=0"
# The heap starts at half the limit, and garbage alone must never take it there: see `java.heap_mib`. Methods
# are compiled after 2,000 calls and not 200, which spares a short program the compiling of the JVM's start.
_JVM = f"""java -Xms{{half_mib}}m -Xmn{{eighth_mib}}m -Xmx{{heap_mib}}m -XX:MinHeapFreeRatio=5
    -Xss{{stack_mib}}m -XX:+UseSerialGC -XX:-UsePerfData -XX:ActiveProcessorCount=2 -Dfile.encoding=UTF-8
    -XX:Tier3InvocationThreshold=2000 -XX:Tier3MinInvocationThreshold=1000 -XX:Tier3CompileThreshold=15000
    {_IN_PLACE} -Djava.io.tmpdir={{tmp}} -D{_JUDGE}=true"""
# javac ends before much compiling of its own code could pay.
_JAVAC_JVM = f"""-Xms128m -Xmx1g -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:C1MaxInlineSize=10
    -XX:C1MaxInlineLevel=3 -XX:-UsePerfData {_IN_PLACE}"""
# From Node 24, the space for new objects would by itself outgrow a small limit.
_NODE_SIZES = "--stack-size={main_stack_kib} --max-old-space-size={memory_mib} --max-semi-space-size=16"
_NODE_SETUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "blocking.cjs")
_NODE = ("node", *_NODE_SIZES.split(), "--require", _NODE_SETUP)
_NODE_RESERVED_BYTES = 24 * _GIB  # 10 for each of two WebAssembly memories. `fetch` takes one
# Node's own types are a package that few hosts have, so the errors about not knowing them are forgiven.
# Status 2 says that tsc found errors and wrote its output anyway.
_TSC = """said=$(tsc "$@"); status=$?
    said=$(printf %s "$said" | grep -vE -e 'error TS(2307|2503|2580|2591|2882):' \\
        -e "Cannot find name '(__dirname|__filename|global|exports|setImmediate|clearImmediate)'")
    [ $status = 0 ] || [ "$status$said" = 2 ] || { echo "$said" >&2; exit 1; }"""


@dataclass(frozen=True, kw_only=True)
class Language:
    """How to build and run one language. `docs/languages.md` describes each field."""

    name: str
    extensions: tuple[str, ...]
    run: tuple[str, ...]
    self_test: str  # reads two numbers and prints their sum, in any version of the language
    compile: tuple[str, ...] = ()
    source: str = ""
    locate: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    reserved_bytes: int = 256 << 20
    unix_newlines: bool = False
    needs_proc: bool = False
    own_files: tuple[str, ...] = ()  # of bubblet's, which its commands name

    @property
    def source_name(self) -> str:
        return self.source or f"main{self.extensions[0]}"


def _words(command: str) -> tuple[str, ...]:
    return tuple(command.split())


BUILT_IN = (
    Language(
        name="python",
        extensions=(".py", ".py3"),
        run=_words("python {source}"),
        environment={
            "PYTHONHASHSEED": "0",  # so that a set's order, and a verdict that rests on it, never changes
            "PYTHONDONTWRITEBYTECODE": "1",
            # A BLAS pool does not survive a fork, and on a large host would use up the process limit.
            "OPENBLAS_NUM_THREADS": "1",
            "OMP_NUM_THREADS": "1",
            "MKL_NUM_THREADS": "1",
            "JE_ARROW_MALLOC_CONF": "background_thread:false",  # nor does Arrow's, which pandas would start
        },
        self_test="print(sum(map(int, input().split())))",
    ),
    Language(
        name="c",
        extensions=(".c",),
        compile=_words(f"gcc -O2 -std=gnu17 {_GCC} -lm"),
        run=("out/main",),
        folders=_HEADERS,
        environment=_SANITIZERS,
        self_test="""#include <stdio.h>
            int main(void) { int a, b; if (scanf("%d %d", &a, &b)) printf("%d", a + b); }""",
    ),
    Language(
        name="cpp",
        extensions=(".cpp", ".cc", ".cxx", ".c++"),
        compile=_words(f"g++ -O2 -std=gnu++20 {_GCC}"),
        run=("out/main",),
        folders=_HEADERS,
        environment=_SANITIZERS,
        self_test="#include <iostream>\nint main() { int a, b; std::cin >> a >> b; std::cout << a + b; }",
    ),
    Language(
        name="java",
        extensions=(".java",),
        source="Main.java",
        compile=_words(
            f"javac -encoding UTF-8 -proc:none -d out {_JAVAC_JVM.replace('-X', '-J-X')} {{source}}"
        ),
        run=_words(f"{_JVM} -cp out {{main}}"),
        folders=_JDK_FOLDERS,
        reserved_bytes=8 * _GIB,
        self_test="""public class Sum { public static void main(String[] words) {
            java.util.Scanner in = new java.util.Scanner(System.in);
            System.out.println(in.nextInt() + in.nextInt()); } }""",
    ),
    Language(
        name="javascript",
        extensions=(".js", ".cjs"),
        run=(*_NODE, "{source}"),
        own_files=(_NODE_SETUP,),
        locate=("node", "-p", "path.dirname(path.dirname(process.execPath))"),
        folders=("/usr/share/nodejs",),
        environment={"OPENSSL_CONF": "/dev/null"},
        reserved_bytes=_NODE_RESERVED_BYTES,
        self_test="""const [a, b] = require('fs').readFileSync('/dev/stdin', 'utf8').split(' ');
            console.log(+a + +b)""",
    ),
    Language(
        name="bash",
        extensions=(".sh", ".bash"),
        run=_words("bash {source}"),
        unix_newlines=True,
        self_test="read a b; echo $((a + b))",
    ),
    Language(
        name="rust",
        extensions=(".rs",),
        compile=_words("rustc -O --edition 2021 -C strip=symbols -C codegen-units=4 -o out/main {source}"),
        run=("out/main",),
        locate=_words("rustc --print sysroot"),
        folders=_LINKER,
        self_test="""fn main() { let mut line = String::new(); std::io::stdin().read_line(&mut line).unwrap();
            println!("{}", line.split_whitespace().map(|n| n.parse::<i64>().unwrap()).sum::<i64>()); }""",
    ),
    Language(
        name="go",
        extensions=(".go",),
        compile=_words("go build -ldflags=-s -o out/main {source}"),
        run=("out/main",),
        locate=_words("go env GOROOT"),
        folders=("pkg", "src", "VERSION", "go.env"),
        environment={
            "GOMAXPROCS": "2",
            "GOMEMLIMIT": "{seven_eighths_mib}MiB",  # or it collects only once its heap has doubled
            "GOTOOLCHAIN": "local",
            "CGO_ENABLED": "0",
            "GO111MODULE": "off",
            "GODEBUG": "installgoroot=all",  # use the compiled standard library, if one was installed
        },
        reserved_bytes=4 * _GIB,
        self_test="""package main; import "fmt"
            func main() { var a, b int; fmt.Scan(&a, &b); fmt.Println(a + b) }""",
    ),
    Language(
        name="csharp",
        extensions=(".cs",),
        compile=_words(
            f"""mcs -optimize+ -unsafe -codepage:utf8 -d:{_JUDGE} -r:System.Numerics
            -out:out/main.exe {{source}}"""
        ),
        run=_words("mono out/main.exe"),
        folders=("etc/mono", "/etc/mono/config", "/etc/mono/4.5"),
        environment={"MONO_DEBUG": "no-gdb-backtrace", "MONO_DISABLE_SHARED_AREA": "1"},
        needs_proc=True,  # Mono finds its stack in /proc/self/maps, and aborts without it
        reserved_bytes=4 * _GIB,
        self_test="""using System; using System.Linq;
            class Sum { static void Main() =>
                Console.WriteLine(Console.ReadLine().Split().Sum(int.Parse)); }""",
    ),
    Language(
        name="kotlin",
        extensions=(".kt",),
        compile=_words("kotlinc -nowarn -include-runtime -d out/main.jar {source}"),
        run=_words(f"{_JVM} -jar out/main.jar"),
        folders=("build.txt", *_JDK_FOLDERS),
        environment={"JAVA_OPTS": "-Xmx768m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData"},
        reserved_bytes=8 * _GIB,
        self_test='fun main() = println(readLine()!!.split(" ").map { it.toInt() }.sum())',
    ),
    Language(
        name="haskell",
        extensions=(".hs",),
        compile=_words("ghc -O2 -v0 -outputdir .objects -o out/main {source}"),
        run=("out/main",),
        folders=("/var/lib/ghc", *_HEADERS),
        reserved_bytes=8 * _GIB,
        self_test="main = interact (show . sum . map read . words)",
    ),
    Language(
        name="ocaml",
        extensions=(".ml",),
        compile=_words("ocamlopt -w -a -inline 100 -I +str str.cmxa -o out/main {source}"),
        run=("out/main",),
        folders=_LINKER,
        reserved_bytes=2 * _GIB,
        self_test='let () = Scanf.scanf " %d %d" (fun a b -> print_int (a + b))',
    ),
    Language(
        name="pascal",
        extensions=(".pas", ".pp"),
        compile=_words(f"fpc -O2 -l- -v0e -d{_JUDGE} -FU. -oout/main {{source}}"),
        run=("out/main",),
        folders=("/etc/fpc*.cfg",),
        self_test="var a, b: longint; begin readln(a, b); writeln(a + b) end.",
    ),
    Language(
        name="ruby",
        extensions=(".rb",),
        run=_words("ruby {source}"),
        locate=("ruby", "--disable-gems", "-rrbconfig", "-e", "print RbConfig::CONFIG['prefix']"),
        folders=("/usr/share/rubygems-integration",),
        environment={"RUBY_THREAD_VM_STACK_SIZE": str(64 << 20)},
        reserved_bytes=_GIB,
        self_test="puts gets.split.sum(&:to_i)",
    ),
    Language(
        name="php",
        extensions=(".php",),
        run=_words("php -d memory_limit=-1 -d display_errors=stderr {source}"),
        folders=(
            "/etc/php/*/cli/conf.d",
            "/etc/php/*/mods-available",
        ),  # not php.ini, which may hold passwords
        self_test='<?php fscanf(STDIN, "%d %d", $a, $b); echo $a + $b;',
    ),
    Language(
        name="perl",
        extensions=(".pl",),
        run=_words("perl {source}"),
        folders=("/usr/share/perl", "/usr/share/perl5"),
        self_test='my ($a, $b) = split " ", <STDIN>; print $a + $b',
    ),
    Language(
        name="lua",
        extensions=(".lua",),
        run=_words("lua {source}"),
        folders=("/usr/share/lua", "/usr/local/share/lua"),
        self_test='print(io.read("*n") + io.read("*n"))',
    ),
    Language(
        name="typescript",
        extensions=(".ts",),
        needs=("tsc",),
        compile=(
            *("sh", "-c", _TSC, "sh"),
            *_words(
                """--target es2021 --module commonjs --moduleDetection force --strict false --skipLibCheck
                --lib esnext,dom,dom.iterable --esModuleInterop --pretty false --rootDir . --outDir out
                {source}"""
            ),
        ),
        run=(*_NODE, "out/{main}.js"),
        own_files=(_NODE_SETUP,),
        # From version 7, tsc only starts a native program, which npm keeps inside its package or beside it.
        folders=(
            "/usr/share/nodejs",
            "../../node_modules/typescript",
            "../../node_modules/@typescript/typescript-linux-*",
        ),
        environment={"OPENSSL_CONF": "/dev/null"},
        reserved_bytes=_NODE_RESERVED_BYTES,
        self_test="""import { readFileSync } from "fs";
            const [a, b]: number[] = readFileSync(0, "utf8").split(" ").map(Number); console.log(a + b)""",
    ),
    Language(
        name="pypy",
        extensions=(),  # .py stays CPython's
        source="main.py",
        run=_words("pypy3 {source}"),
        environment={
            "PYTHONHASHSEED": "0",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYPY_GC_NURSERY": "4MB",  # or it reads /proc/cpuinfo, and complains when it cannot
            "PYPY_GC_MAX_DELTA": "{eighth_mib}MB",  # the most garbage that it lets gather
            "PYPY_GC_INCREMENT_STEP": "{memory_mib}MB",  # so that no more gathers while it collects
        },
        reserved_bytes=4 * _GIB,  # a high recursion limit reserves its stack at once
        self_test="print(sum(map(int, input().split())))",
    ),
)


class Dialect(NamedTuple):
    """A language with other options. They take the place of the words that match `replaces`."""

    compile: tuple[str, ...] = ()
    run: tuple[str, ...] = ()
    replaces: str = ""

    def of(self, language: Language, name: str) -> Language:
        def changed(command: tuple[str, ...], options: tuple[str, ...]) -> tuple[str, ...]:
            kept = (word for word in command[1:] if not re.fullmatch(self.replaces, word))
            return (command[0], *options, *kept) if command and options else command

        commands = changed(language.compile, self.compile), changed(language.run, self.run)
        return replace(language, name=name, compile=commands[0], run=commands[1])


DIALECTS = {
    **{
        f"cpp:{family}++{year}": Dialect((f"-std={family}++{year}",), replaces="-std=.*")
        for family in ("gnu", "c")
        for year in (14, 17, 20)
    },
    **{  # as rustc builds when it is given no options
        f"rust:{year}": Dialect(
            _words(f"--edition {year} -C overflow-checks=on"), replaces=r"--edition.*|20\d\d"
        )
        for year in (2015, 2018, 2021)
    },
    "java:assertions": Dialect(run=("-ea",)),
}
