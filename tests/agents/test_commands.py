"""`exec`, the files, and `fork`."""

import errno
import os
import shutil

import pytest

from bubblet import InputError, Sandbox
from tests.agents.conftest import MIB, open_sandbox, sleeper, value
from tests.confinement.conftest import eventually, named, new_name
from tests.conftest import need

MIME_TYPE = "python3 -c 'import mimetypes; mimetypes.init(); print(1)'"


def test_a_command_gets_its_input_folder_and_variables(box):
    box.write_file("in/here", "")
    line = 'cat; ls; echo "$A" >&2; exit 3'

    case = box.exec(["sh", "-c", line], stdin=b"\xff\r\n", cwd="in", env={"A": "é b"})

    assert (case.outcome, case.exit_code) == ("runtime_error", 3)
    assert (case.stdout, case.stderr) == (b"\xff\r\nhere\n", "é b\n".encode())
    assert box.exec('echo "$A$PWD"').stdout == f"{box.workspace}\n".encode()


@pytest.mark.parametrize(
    "line", ["node -p 1", "git init -q --template= repo && cd repo && git status -s && echo 1", MIME_TYPE]
)
def test_a_command_does_without_the_host_s_settings(box, line):
    need(shutil.which(line.split()[0], path="/usr/bin"), line.split()[0])

    case = box.exec(line)

    assert (case.stdout, case.stderr) == (b"1\n", b"")


def test_a_tool_gets_what_its_language_needs(profile):
    need(os.path.exists("/usr/bin/javac"), "the system's JDK")
    with Sandbox(profile=profile, tools=["java"]) as box:
        box.write_file("A.java", "class A { public static void main(String[] w) { System.out.print(1); } }")
        assert box.exec("java A.java").stdout == b"1"


def test_large_input_flows_while_output_does_and_need_not_be_read(any_box):
    content = os.urandom(3 * MIB)

    assert any_box.exec(["cat"], stdin=content).stdout == content
    assert any_box.exec(["true"], stdin=content).outcome == "ok"


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        (["absent"], (127, None)),
        (["/dev/null"], (126, None)),
        ("kill 0", (None, 15)),
        ("yes | head -1", (0, None)),
    ],
)
def test_how_a_command_ends(any_box, command, ending):
    any_box.run_code("kept = 1")

    case = any_box.exec(command)

    assert (case.exit_code, case.signal) == ending and b"Broken pipe" not in case.stderr
    assert value(any_box, "kept") == "1"


@pytest.mark.parametrize(
    "arguments",
    [
        {"command": []},
        {"command": b"ls"},
        {"command": ["a\0"]},
        {"command": ["a", 1]},
        {"env": {"A=": ""}},
        {"env": {"A": 1}},
    ],
)
def test_a_wrong_command_is_refused(any_box, arguments):
    with pytest.raises(InputError):
        any_box.exec(**{"command": "true"} | arguments)


def test_a_missing_folder_is_an_error(any_box):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        any_box.exec("true", cwd="nowhere")


def test_a_background_process_lives_until_the_sandbox_closes(profile):
    name = new_name()
    with open_sandbox(profile) as box:
        box.exec(f"setsid {sleeper(box, name)} 120 & (while echo noise; do sleep 0.05; done) &")
        eventually(lambda: named(name))
        box.run_code("import time; time.sleep(30)", timeout=0.2)
        box.exec("sleep 30", timeout=0.2)
        box.run_code("import os; os._exit(0)")
        box.run("pass")
        box.snapshot()

        assert box.exec("sleep 0.1; echo alone").stdout == b"alone\n"
        assert named(name)
    assert not named(name)


def test_a_thread_works_on_between_calls(box):
    name = new_name()
    box.run_code(f"import os, threading; threading.Timer(0.6, os.system, ['{sleeper(box, name)} 5']).start()")

    eventually(lambda: named(name))


@pytest.mark.needs("namespaces")
def test_a_server_is_reached_on_the_sandboxs_own_loopback(any_box):
    any_box.write_file(
        "serve.py",
        """import os, socket
server = socket.create_server(("127.0.0.1", 8000))
if not os.fork():
    server.accept()[0].sendall(b"hello")
""",
    )
    any_box.exec(["python", "serve.py"])

    assert (
        value(any_box, "import socket; socket.create_connection(('localhost', 8000)).recv(9)") == "b'hello'"
    )


def test_files_are_the_same_to_every_kind_of_call(box):
    content = os.urandom(2 * MIB + 1)
    box.write_file("a b/é/c", content + b"longer")
    box.write_file(f"{box.workspace}/a b/é/c", content)

    assert box.exec(["cat", "a b/é/c"]).stdout == content
    box.run("import os; os.rename('a b/é/c', 'moved')")
    assert box.read_file("moved") == content
    box.exec("rm moved")


def test_file_errors_are_those_of_open(box):
    box.exec("mkdir folder; echo old > file; mkfifo fifo; ln -s loop loop; touch shut; chmod 0 shut")
    failures = {
        "absent": errno.ENOENT,
        "folder": errno.EISDIR,
        "file/in": errno.ENOTDIR,
        "fifo": errno.EINVAL,
        "/dev/zero": errno.EINVAL,
        "loop": errno.ELOOP,
        "shut": errno.EACCES,
    }
    for path, number in failures.items():
        with pytest.raises(OSError) as reading:
            box.read_file(path)
        assert (reading.value.errno, reading.value.filename) == (number, path)
    for path in ("folder", "file/in", "fifo", "loop", "shut", "/usr/bin/new"):
        with pytest.raises(OSError):
            box.write_file(path, bytes(MIB + 1))
    with pytest.raises(OSError, match="too large"):
        box.read_file("file", max_bytes=3)
    assert box.read_file("file", max_bytes=4) == b"old\n"


def test_a_write_that_does_not_fit_loses_nothing(profile):
    with open_sandbox(profile, disk_bytes=MIB) as box:
        box.write_file("file", "old")
        box.write_file("large", bytes(700_000))

        for path, size in (("file", 700_000), ("new", 700_000), ("file", 2 * MIB)):
            with pytest.raises(OSError, match="No space"):
                box.write_file(path, bytes(size))

        assert (box.read_file("file"), box.exec("ls").stdout) == (b"old", b"file\nlarge\n")


def test_a_link_leads_to_no_file_of_the_hosts(box, tmp_path):
    (canary := tmp_path / "canary").write_text("secret")
    box.exec(f"ln -s {canary} link; ln -s {tmp_path} up")

    for path in ("link", "up/canary", f"{'../' * 20}{canary}"):
        with pytest.raises(OSError):
            box.read_file(path)
    for path in ("link", "up/canary", "up/new"):
        with pytest.raises(OSError):
            box.write_file(path, "changed")
    assert (canary.read_text(), os.listdir(tmp_path)) == ("secret", ["canary"])


def test_a_fork_has_its_own_copy_of_the_files_and_no_variables(profile):
    with open_sandbox(profile) as box:
        box.run_code("x = 1; open('file', 'w').write('one')")
        with box.fork() as other:
            assert other.read_file("file") == b"one"
            other.write_file("file", "two")
            assert (box.read_file("file"), value(box, "x")) == (b"one", "1")
            box.close()

            assert (other.run_code("x").error.name, other.read_file("file")) == ("NameError", b"two")
