"""Time and memory at ten times the size: python -m benchmarks.fuzz.growth [TARGET ...]

Each parser is given its samples, each word of its syntax and each pair of words, repeated to two sizes. Those
that grew most are measured again. Work that is quadratic shows as about a hundredfold.
"""

import gc
import itertools
import sys
import time
import tracemalloc

from benchmarks.fuzz import targets

USUAL_BYTES = 10_000
MOST = 15  # tenfold, with room for the processor's caches, a list's spare places and a noisy clock
_SCREENING_BYTES, _FINALISTS = 500, 2
_TOO_LITTLE_SECONDS = 50e-6  # less than this is noise
_TOO_LITTLE_BYTES = USUAL_BYTES  # a slice of the input is free when it is all of it, and a copy otherwise


def seconds(target, data):
    began = time.thread_time()
    target.check(data)
    return max(time.thread_time() - began, _TOO_LITTLE_SECONDS)


def peak_bytes(target, data):
    tracemalloc.start()
    target.check(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return max(peak, _TOO_LITTLE_BYTES)


def growth(measure, target, piece, size_bytes, rounds=1):
    """How many times as much the larger one takes, and how much that is."""
    times = -(-size_bytes // len(piece))
    inputs = target.grown(piece, times), target.grown(piece, 10 * times)
    measured = [[measure(target, data) for data in inputs] for _ in range(rounds)]
    gc.collect(0)
    small, large = map(min, zip(*measured, strict=True))
    return large / small, large


def worst(target):
    pieces = [*target.samples, *target.words, *map(b"".join, itertools.combinations(target.words, 2))]
    screened = {piece: growth(seconds, target, piece, _SCREENING_BYTES) for piece in pieces}
    fastest_growing = sorted(pieces, key=lambda piece: screened[piece][0])[-_FINALISTS:]
    slowest = sorted(pieces, key=lambda piece: screened[piece][1])[-_FINALISTS:]
    finalists = {target.samples[0], *fastest_growing, *slowest}
    in_time = max((*growth(seconds, target, piece, USUAL_BYTES, 2), piece) for piece in finalists)
    dearest = {target.samples[0], in_time[-1], slowest[-1]}  # tracing memory is slow
    return in_time, max((*growth(peak_bytes, target, piece, USUAL_BYTES), piece) for piece in dearest)


def main(names):
    known, failed = targets(), False
    gc.disable()  # its passes would fall on whichever input came next
    print(f"At {10 * USUAL_BYTES:,} bytes against {USUAL_BYTES:,}, the input that grew most:")
    for name in names or known:
        (slower, took, piece), (larger, held, other) = worst(known[name])
        print(
            f"{name:12} time{slower:6.1f}x{1000 * took:8.1f} ms   memory{larger:6.1f}x{held >> 10:7} KiB",
            end="",
        )
        print(
            *(f"  TOO MUCH: {p[:60]}" for p, x in ((piece, slower), (other, larger)) if x > MOST), flush=True
        )
        failed |= max(slower, larger) > MOST
        gc.collect()
    sys.exit(failed)


if __name__ == "__main__":
    main(sys.argv[1:])
