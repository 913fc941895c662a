import argparse
import signal

from benchmarks.soak import soaking

parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=soaking.__doc__)
parser.add_argument("cases", type=int, nargs="?", default=1_000_000)
parser.add_argument("--profile")
parser.add_argument("--slots", type=int)
signal.signal(signal.SIGTERM, signal.default_int_handler)
faults = soaking.soak(**vars(parser.parse_args()))
print(f"FAILED, with {len(faults)} faults; the first: {faults[0]}" if faults else "passed")
raise SystemExit(bool(faults))
