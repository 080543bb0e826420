"""Runs occ on a pseudo-terminal."""

import contextlib
import os
import pty
import shlex
import subprocess
import termios

from harness import OCC


def on_terminal(line, columns=0, **env):
    """All that occ writes to standard output and standard error."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **env}
    with subprocess.Popen([OCC, *shlex.split(line)], stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        text = b""
        # Linux ends a terminal's output with EIO.
        with contextlib.suppress(OSError):
            while part := os.read(ours, 65536):
                text += part
    os.close(ours)
    return text.decode()
