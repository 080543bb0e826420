"""The `occ` command of a wheel, which becomes the program inside the package."""

import os
import signal
import sys

from ._extension import PREFIX, find_rocm


def main() -> None:
    # Python ignores these two, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    if rocm := find_rocm():
        os.environb.setdefault(*rocm.split(b"=", 1))
    program = os.path.join(PREFIX, "bin/occ")
    os.execv(program, [program, *sys.argv[1:]])
