"""The steps that confine, and the fork server that takes them for each case.

This is standard library only, synchronous, and has no threads. `case` and `call_list` run in the supervisor.
A fork server loads the rest alone, under the submission's own interpreter, so of bubblet they import only
`guest.warm`. Whatever a server imports is copied by every fork, so `typing`, `dataclasses` and `contextlib`
stay out, and values are plain dictionaries whose shapes are in `plans`.

    supervisor        the caller's process; decides, and is the only one that sees input and output
      keeper          `launcher`: makes a PID namespace and waits. A warm server has two, one inside the other
        fork server   `launcher`, then `server`: holds the root, the empty network and the filter
          init        `server`: PID 1 of one case; killing it kills the case
          program     `perform`s what `case` has planned, then `guest.warm` or an exec
"""
