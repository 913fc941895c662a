"""A small problem, programs for it, and archives."""

import io
import zipfile

DOUBLE = {
    f"double/{n}.{kind}": f"{n * times}\n" for n in (1, 2, 3) for kind, times in (("in", 1), ("ans", 2))
}
RIGHT = "print(2 * int(input()), end=' \\r\\n')"
WRONG_ON_2 = "n = int(input())\nprint(5 if n == 2 else 2 * n)"


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def verdicts(result):
    return [graded.case.verdict for graded in result.cases]
