"""A class of 200 in each layout, from one command to points and feedback.

Run `python -m benchmarks.grading [STUDENTS]`. It fails if any student's score is not the one planned.
"""

import csv
import io
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

PROBLEM = Path(__file__).parent.parent / "examples" / "grading" / "mean"
MAIN = "from stats import mean\ninput()\nprint(mean([int(word) for word in input().split()]))\n"
RIGHT = "def mean(numbers):\n    return sum(numbers) / len(numbers)\n"
C = """#include <stdio.h>
int main(void) { int n; double x, sum = 0; scanf("%d", &n);
  for (int i = 0; i < n; i++) { scanf("%lf", &x); sum += x; } printf("%.9f", sum / n); }"""


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


# Ten kinds of upload, each with the score that it should get.
UPLOADS = [
    *[({"main.py": MAIN, "stats.py": RIGHT}, 4)] * 3,
    ({"main.py": MAIN, "stats.py": RIGHT.replace("/", "//")}, 3),
    ({"mean.py": RIGHT + MAIN.partition("\n")[2], "report.pdf": "%PDF"}, 4),
    ({"hw.zip": zipped({"hw/main.py": MAIN, "hw/stats.py": RIGHT, "__MACOSX/hw/._main.py": "?"})}, 4),
    ({"mean.c": C}, 4),
    ({"main.py": "print("}, 0),
    ({"hw.zip": b"PK\x03\x04 cut short"}, 0),
    ({"essay.docx": "?"}, 0),
]
LAYOUTS = {
    "Canvas": lambda n, name: f"student{n}_{'LATE_' * (n % 7 == 0)}{5000 + n}_{90000 + n}_{name}",
    "Moodle": lambda n, name: f"Student {n}_{5000 + n}_assignsubmission_file_/{name}",
    "repositories": lambda n, name: f"mean-student{n}/{name}",
}


def measure(layout, students, folder):
    planned = [UPLOADS[n % len(UPLOADS)] for n in range(students)]
    files = {
        LAYOUTS[layout](n, name): text for n, (own, _) in enumerate(planned) for name, text in own.items()
    }
    download = folder / "download.zip"
    download.write_bytes(zipped(files))
    if layout == "repositories":
        with zipfile.ZipFile(download) as archive:
            archive.extractall(download := folder / "repositories")
    reports = ["--csv", "grades.csv", "--feedback", "feedback", "--html", "grades.html"]
    command = [sys.executable, "-m", "bubblet", "grade", PROBLEM, "--class", download, *reports]
    began, used = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL)
    seconds, cpu = time.monotonic() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
    with open(folder / "grades.csv", encoding="utf-8-sig", newline="") as sheet:
        scores = [int(row["score"]) for row in csv.DictReader(sheet)]
    if scores != [score for _, score in planned] or len(list((folder / "feedback").iterdir())) != students:
        sys.exit(f"{layout}: the scores or the feedback are not as planned")
    print(f"{layout}: {students} students in {seconds:.1f} s, using {cpu:.1f} s of CPU")


if __name__ == "__main__":
    for each in LAYOUTS:
        with tempfile.TemporaryDirectory() as scratch:
            measure(each, int(sys.argv[1]) if sys.argv[1:] else 200, Path(scratch))
