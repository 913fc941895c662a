"""The trusted base: all the code whose mistake could be a breach, and nothing else.

It has one door. `open_engine` finds what this host can hold, `Engine.new_box` makes a place to run, and
`Box.start` takes a `Job` and gives a `Process`, which has streams, a meter and an `End`:

    with Watch() as watch:
        process = box.start(job, watch, stdin=b"1 2")
        watch.run()
        end = process.end()
"""

import sys

from bubblet.model.errors import HostError

if sys.platform != "linux":
    raise HostError(
        "running programs needs Linux; from here, use bubblet.Client with `bubblet serve` on a Linux host"
    )
