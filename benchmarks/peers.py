"""The other ways to run a case. As a script, this is one worker that keeps one core busy with one of them.

A worker runs under the interpreter being measured, and imports only what its peer needs, since two of the
peers fork it. For each line that it reads, it runs that many submissions and answers `ok`.
"""

import os
import sys

PYTHON = "/usr/bin/python3"  # the one that bubblewrap's view has
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "OPENBLAS_NUM_THREADS": "1"}
_QUICK_JVM = ("-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")  # the chief of bubblet's own options
_IMPORTED = {"numpy": "numpy", "pandas": "pandas", "pyplot": "matplotlib.pyplot"}
_SETTINGS = ("/etc/matplotlibrc", "/etc/fonts", "/etc/java-17-openjdk")


def bubblewrap_command(folder, *argv):
    """bubblewrap with every namespace, a read-only /usr, and `folder` at /w."""
    options = """--unshare-all --die-with-parent --new-session --cap-drop ALL --ro-bind /usr /usr
        --ro-bind /etc/alternatives /etc/alternatives --symlink usr/lib /lib --symlink usr/lib64 /lib64
        --proc /proc --dev /dev --size 16777216 --tmpfs /tmp"""
    return ["bwrap", *options.split(), "--ro-bind", str(folder), "/w", *argv]


def settings_options():
    """What else bubblewrap must show for matplotlib and for Java."""
    shown = [word for each in _SETTINGS if os.path.exists(each) for word in ("--ro-bind", each, each)]
    return [*shown, "--setenv", "HOME", "/tmp"]


def case_input(number):
    return b"%d 1000\n" % number


def case_answer(number):
    return b"%d\n" % (number + 1000)


def _command(path, folder):
    """The command for a case, with `folder` as it sees it. It is compiled here, once and unconfined."""
    if path.endswith(".py"):
        return [sys.executable, f"{folder}/{os.path.basename(path)}"]
    import subprocess

    name = f"compiled-{os.getpid()}"
    output = f"{os.path.dirname(path)}/{name}"
    if path.endswith(".java"):
        subprocess.run(["javac", *(f"-J{option}" for option in _QUICK_JVM), "-d", output, path], check=True)
        return ["java", _QUICK_JVM[0], "-cp", f"{folder}/{name}", "Main"]
    compiler = ["g++", "-std=gnu++20"] if path.endswith(".cpp") else ["gcc"]
    subprocess.run([*compiler, "-O2", "-o", output, path, "-lm"], check=True)
    return [f"{folder}/{name}"]


def _each(command, cases):
    import subprocess

    return b"".join(subprocess.run(command, input=case_input(n), capture_output=True).stdout for n in cases)


def _feed(number):
    """Make a case's input our own standard input, for a child to inherit."""
    fd = os.memfd_create("input")  # noqa: TID251 - this runs in a peer's sandbox, under the system's Python
    os.pwrite(fd, case_input(number), 0)
    os.dup2(fd, 0)
    os.close(fd)


def _execute(path, number):
    _feed(number)
    with open(path) as file, open(0, closefd=False) as sys.stdin:
        exec(compile(file.read(), path, "exec"), {"__name__": "__main__"})


def _sandlock(path, **more):
    import sandlock

    readable = ["/usr", "/lib", "/lib64", "/etc/alternatives", os.path.dirname(path)]
    return sandlock.Sandbox(fs_readable=readable, **more)


def unconfined(path, cases):
    return _each(_command(path, os.path.dirname(path)), cases)


def bubblewrap(path, cases):
    settings = settings_options() if "pyplot" in path or path.endswith(".java") else []
    return _each(bubblewrap_command(os.path.dirname(path), *settings, *_command(path, "/w")), cases)


def sandlock_exec(path, cases):
    command, output = _command(path, os.path.dirname(path)), b""
    for number in cases:
        _feed(number)
        output += _sandlock(path).run(command).stdout
    return output


def sandlock_template(path, cases):
    clones = _sandlock(path, init_fn=lambda: None, work_fn=lambda number: _execute(path, number)).fork(
        len(cases)
    )
    return _sandlock(path).reduce(["cat"], clones).stdout


def fork(path, cases):
    output = b""
    for number in cases:
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            try:
                os.dup2(writer, 1)
                _execute(path, number)
                sys.stdout.flush()
            finally:
                os._exit(0)
        os.close(writer)
        os.waitpid(child, 0)
        output += os.read(reader, 100)
        os.close(reader)
    return output


def main():
    import gc

    peer, path, count, packages = sys.argv[1:]
    sys.path.append(packages)  # for sandlock, which is installed beside bubblet
    for word, module in _IMPORTED.items():
        if word in path and peer in ("fork", "sandlock_template"):
            __import__(module)
    if peer.startswith("sandlock"):
        import sandlock  # noqa: F401
    compile("pass", "", "exec")
    gc.freeze()
    cases = range(int(count))
    with open(os.dup(0)) as orders:
        for order in orders:
            outputs = {globals()[peer](path, cases) for _ in range(int(order))}
            print("ok" if outputs == {b"".join(map(case_answer, cases))} else f"wrong: {outputs}", flush=True)


if __name__ == "__main__":
    main()
