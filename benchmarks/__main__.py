"""`python -m benchmarks` is the comparison with other sandboxes. Each other module is its own command."""

import sys

from benchmarks import eval as scoring
from benchmarks import speed

speed.main()
if not any(word.startswith("--only") for word in sys.argv):
    scoring.main(["--tests", "auto"])
