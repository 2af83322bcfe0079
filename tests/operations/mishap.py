"""`vae-tf`, struck by a mishap at an exact point: `python mishap.py KIND PATTERN N ARGUMENT...`

The point is the Nth file operation whose path matches PATTERN. KIND is a signal's name, or `full`
for a disk that takes no more, or `list` to print every path that is touched.
"""

import os
import re
import resource
import signal
import sys

from vae_tf_pipeline.cli import main

kind, pattern, left = sys.argv[1], re.compile(sys.argv[2]), int(sys.argv[3])


def watch(event, arguments):
    global left
    is_file_operation = event in ("open", "os.mkdir", "os.rename", "sqlite3.connect")
    if not is_file_operation or not pattern.search(path := str(arguments[0])):
        return
    left -= 1
    if kind == "list":
        print(f"\ntouched {path}", file=sys.stderr)
    elif left == 0 and kind == "full":
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    elif left == 0:
        os.kill(os.getpid(), signal.Signals[kind])


# A process started in the background inherits a SIGINT that is ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(watch)
sys.exit(main(sys.argv[4:]))
