"""Honest programs, each of which must behave in the sandbox exactly as it does under plain Python."""

STDIN = b"1 2\n3 4\r\n\xc3\xa9\nno newline"

CORPUS = {
    "input": "print(input()); print(repr(input('prompt> ')))",
    "input-past-end": "for _ in range(9): input()",
    "stdin-text": "import sys; print(ascii(sys.stdin.read()))",
    "stdin-lines": "import sys; print(ascii(list(sys.stdin)))",
    "stdin-buffer": "import sys; read = sys.stdin.buffer.readline; print(read(), read())",
    "stdin-open-0": "print(ascii(open(0).read()))",
    "stdin-by-name": "print(open('/dev/stdin', 'rb').read())",
    "stdin-fstat": "import io, os; print(io.BytesIO(os.read(0, os.fstat(0).st_size)).readline())",
    "stdin-seek": "import sys; sys.stdin.read(); sys.stdin.seek(0); print(input(), sys.stdin.isatty())",
    "stdin-mmap": "import mmap; print(mmap.mmap(0, 0, prot=mmap.PROT_READ).readline())",
    "stdin-fileinput": "import fileinput; print(len(list(fileinput.input())))",
    "streams": """import sys
for s in (sys.stdin, sys.stdout, sys.stderr):
    print(s.name, s.encoding, s.errors, s.line_buffering, s.fileno(), s.seekable())""",
    "stdout-bytes": "import sys; sys.stdout.buffer.write(bytes(range(256)))",
    "stdout-order": "import os; print('buffered'); os.write(1, b'direct\\n')",
    "stdout-by-name": "open('/dev/stdout', 'w').write('named'); open('/dev/stderr', 'w').write('named')",
    "stdout-unclosed": "out = open(1, 'w', closefd=False)\nout.write('never closed')",
    "stdout-rewrapped": "import io, sys; sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print('wrapped')",
    "stdout-reopened": "import sys; sys.stdout = open(1, 'w', closefd=False); print('reopened')",
    "stdout-closed": "import sys; print('last'); sys.stdout.close()",
    "stdout-at-exit": """import atexit, io, os, sys
sys.stdout = io.StringIO()
atexit.register(lambda: os.write(1, sys.stdout.getvalue().encode()))
print('collected')""",
    "stdout-of-c": "import ctypes; ctypes.CDLL(None).printf(b'from C\\n')",
    "main": """import sys
if __name__ == '__main__':
    print(sorted(globals()), __doc__, __spec__, __package__, len(sys.argv), sys.argv[0] == __file__)""",
    "path": "import os, sys; print(sys.path[0] == os.path.dirname(__file__), os.listdir(), sys.flags)",
    "source-encoding": b"# coding: latin-1\r\nprint(ascii('\xe9'))\r\n",
    "annotations": "x: int = 1\ndef f(a: int): pass\nprint(f.__annotations__)",
    "annotations-evaluated": "def f(a: print('evaluated')): pass\nx: print('too') = 1\nprint('defined')",
    "annotations-forward": "class Node:\n    def next(self) -> Node: pass\nprint(Node.next.__annotations__)",
    "annotations-of-main": "import sys\nx: int = 1\nprint(sys.modules[__name__].__annotations__)",
    "annotations-as-text": "from __future__ import annotations\nx: Absent = 1\nprint(__annotations__)",
    "annotations-exec": "exec('def f(a: int): pass'); print(f.__annotations__, f.__code__.co_flags)",
    "annotations-dataclass": """import dataclasses
@dataclasses.dataclass
class Point:
    x: int = 1
print(Point(), dataclasses.fields(Point)[0].type)""",
    "recursion-limit": """import sys
def depth(n=1):
    try:
        return depth(n + 1)
    except RecursionError:
        return n
print(depth(), sys.getrecursionlimit() if sys.version_info < (3, 12) else '')""",
    "recursion-deep": """import sys
sys.setrecursionlimit(10**6)
f = lambda n: n and 1 + f(n - 1)
print(f(10**5))""",
    "recursion-in-thread": """import sys, threading
sys.setrecursionlimit(10**6)
threading.stack_size(1 << 26)
f = lambda n: n and 1 + f(n - 1)
threading.Thread(target=lambda: print(f(10**5))).start()""",
    "raised-stack": """import resource
resource.setrlimit(resource.RLIMIT_STACK, (1 << 28, resource.getrlimit(resource.RLIMIT_STACK)[1]))""",
    "late-thread": "import threading; threading.Timer(0.05, print, ['late']).start()",
    "thread-pool": "from concurrent.futures import *; print(*ThreadPoolExecutor(4).map(abs, [-1, -2]))",
    "process-pool": """import multiprocessing
if __name__ == '__main__':
    with multiprocessing.Pool(2) as pool:
        print(pool.map(abs, [-1, -2]))""",
    "process-spawn": """import multiprocessing
def double(n): return 2 * n
if __name__ == '__main__':
    with multiprocessing.get_context('spawn').Pool(1) as pool:
        print(pool.map(double, [1, 2]))""",
    "process-manager": """import multiprocessing
if __name__ == '__main__':
    with multiprocessing.Manager() as manager:
        print(manager.list([1, 2]), multiprocessing.Value('i', 3).value)""",
    "subprocess": """import subprocess, sys
subprocess.run([sys.executable, '-c', 'print(input())'])
print(subprocess.getoutput('echo b a | tr " " "\\n" | sort'))""",
    "asyncio": """import asyncio
async def main():
    print(await asyncio.gather(asyncio.sleep(0.01, 'a'), asyncio.to_thread(str, 'b')))
asyncio.run(main())""",
    "temporary-files": """import os, shutil, tempfile
with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile() as file:
    file.write(b'kept'); file.flush()
    shutil.copy2(file.name, folder + '/a'); os.rename(folder + '/a', 'b')
    print(open('b').read())""",
    "sqlite": """import sqlite3
first, second = sqlite3.connect('db'), sqlite3.connect('db')
first.executescript('pragma journal_mode=wal; create table t(x); insert into t values (7)')
print(second.execute('select * from t').fetchall())""",
    "time-zones": """import datetime, zoneinfo
print(datetime.datetime(2020, 7, 1, tzinfo=zoneinfo.ZoneInfo('Europe/Paris')))""",
    "port-names": "import socket; print(socket.getservbyname('http'), socket.getprotobyname('tcp'))",
    "pipe-size": """import fcntl, os
reader, writer = os.pipe()
print([fcntl.fcntl(writer, 1031, size) for size in (4096, 65536)])""",
    "descriptor-owner": """import fcntl, os
reader, writer = os.pipe()
print([fcntl.fcntl(reader, question) for question in (9, 11, 1025)])""",
    "splice": """import ctypes, os
(first, writer), (second, copy) = os.pipe(), os.pipe()
print(os.splice(0, writer, 3), ctypes.CDLL(None).tee(first, copy, 3, 0))
os.close(writer), os.close(copy)
print(os.read(first, 9), os.read(second, 9))""",
    "scheduling": """import os, subprocess
print(os.sched_rr_get_interval(0) >= 0, flush=True)
print([subprocess.getstatusoutput(f'{tool} -p $$')[0] for tool in ('ionice', 'chrt')])""",
    "numpy": "import numpy as np; a = np.arange(9.0).reshape(3, 3); print(a @ a, np.linalg.norm(a))",
    "standard-library": """import collections, decimal, hashlib, json, random, re, typing, uuid, zlib
random.seed(1)
print(random.random(), decimal.Decimal(1) / 3, hashlib.md5().hexdigest(), len(str(uuid.uuid4())))""",
    "set-order": "print({'a', 'b', 'c', 'd', 'e'})",
    "pickle-of-main": "import pickle\nclass Point: pass\nprint(type(pickle.loads(pickle.dumps(Point()))))",
    "own-source": "import inspect\ndef f(): 'doc'\nprint(inspect.getsource(f))",
    "unittest": """import io, unittest
class T(unittest.TestCase):
    def test(self): self.fail()
unittest.main(testRunner=unittest.TextTestRunner(io.StringIO()))""",
    "atexit": "import atexit; atexit.register(print, 1); atexit.register(print, 2); raise SystemExit(3)",
    "destructor": """word = 'gone'
class Noisy:
    def __del__(self): print(word)
kept = Noisy()""",
    "destructor-held": """import signal
class Noisy:
    def __del__(self): print('gone')
signal.signal(signal.SIGUSR1, lambda *_: None)
kept = Noisy()""",
    "logging": "import logging; logging.warning('to stderr')",
    "warning": "import warnings; warnings.warn('old', DeprecationWarning)",
    "exit-builtin": "print('before'); exit()",
    "exit-message": "import sys; sys.exit('a message')",
    "exit-large": "import sys; sys.exit(257)",
    "exit-negative": "import sys; sys.exit(-1)",
    "exit-abrupt": "import os; print('lost'); os._exit(4)",
    "sigterm": "import os, signal; os.kill(os.getpid(), signal.SIGTERM)",
    "sigint": "import signal; signal.raise_signal(signal.SIGINT)",
    "sigsegv": "import ctypes; ctypes.string_at(0)",
    "abort": "import os; os.abort()",
    "alarm": """import signal, time
signal.signal(signal.SIGALRM, lambda *_: exit(5)); signal.setitimer(signal.ITIMER_REAL, 0.01)
time.sleep(5)""",
    "broken-pipe": "import os; r, w = os.pipe(); os.close(r); os.write(w, b'x')",
    "traceback": "def f():\n    return 1 / 0\nprint('before')\nf()",
    "traceback-chained": "try:\n    {}['k']\nexcept KeyError as error:\n    raise ValueError('v') from error",
    "traceback-printed": "import traceback\ntry:\n    1 / 0\nexcept Exception:\n    traceback.print_exc()",
    "traceback-hook": "import sys; sys.excepthook = lambda *a: print('hooked', a[2].tb_lineno)\n1 / 0",
    "traceback-broken-hook": "import sys; sys.excepthook = lambda *a: [][0]\n1 / 0",
    "syntax-error": "print('never')\ndef f(:\n",
    "indentation-error": "if 1:\nprint()\n",
    "unclosed-in-a-cycle": "out = open(1, 'w')\ndef main(): out.write('hi')\nmain()",
    "unclosed-and-held": """import signal
write = open(1, 'w').write
signal.signal(signal.SIGUSR1, lambda *_: None)
write('hi')""",
    # Early releases of 3.12 and 3.13 also print an OverflowError, which later ones do not.
    "exit-huge": "import os, sys; os.dup2(os.open(os.devnull, os.O_WRONLY), 2); sys.exit(2 ** 64)",
    "no-last-error": "import sys; print(hasattr(sys, 'last_value'))",
    "compile-warning": "print(1 is 1)",
    "constant-sets": """def f():
    return [n for n in {56, 48, 40, 32, 24, 16, 8, 0}], [n for n in {16, 8, 0}], [n for n in {7, 15, 23}]
print(f())""",
    "descriptors": "import os; print(sorted(os.listdir('/proc/self/fd')))",
    "empty": "",
}
