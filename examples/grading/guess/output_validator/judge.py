import sys
from pathlib import Path

secret = int(Path(sys.argv[1]).read_text())


def reject(message):
    Path(sys.argv[3], "judgemessage.txt").write_text(message)
    sys.exit(43)


for _ in range(10):
    guess = sys.stdin.readline().strip()
    if not guess.isdecimal():
        reject(f"expected a number, got {guess!r}")
    if int(guess) == secret:
        print("correct", flush=True)
        sys.exit(42)
    print("higher" if int(guess) < secret else "lower", flush=True)
reject("ten guesses were not enough")
