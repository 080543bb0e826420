"""Plays the daemon's side of the worker protocol, with Python's msgpack."""

import os
import socket
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import msgpack

BUILD = Path(os.environ["OCCD_BUILD_DIR"])
WORKER = BUILD / "libexec/occd/occd-worker"


@dataclass
class Answer:
    messages: list = field(default_factory=list)
    status: int = 0

    def all(self, method):
        return [body for name, body in self.messages if name == method]

    @property
    def done(self):
        name, body = self.messages[-1]
        assert name == "done"
        return {"message": "", "notes": [], **body}


class Job:
    """A running worker. `job` is a map, or the very bytes to send."""

    def __init__(self, job, env):
        self.socket, theirs = socket.socketpair()
        self.process = subprocess.Popen(
            [WORKER],
            env=env,
            stdout=subprocess.DEVNULL,
            close_fds=False,
            preexec_fn=lambda: (os.dup2(theirs.fileno(), 3), os.set_inheritable(3, True)),
        )
        theirs.close()
        if isinstance(job, dict):
            job = msgpack.packb([2, "job", [{"version": 2, "parent": os.getpid(), **job}]])
        self.socket.sendall(job)
        self.socket.shutdown(socket.SHUT_WR)

    def finish(self):
        self.socket.settimeout(300)
        with self.socket, self.socket.makefile("rb") as stream:
            messages = [(name, body) for _, name, (body,) in msgpack.Unpacker(stream)]
        return Answer(messages, self.process.wait(60))


def start(node, job, **env):
    """Starts a job on a node that has been written before."""
    return Job({"sysroot": str(node.sysroot), **job}, {**node.write(), **env})


def run(node, job, **env):
    answer = start(node, job, **env).finish()
    assert node.violations() == []
    return answer


def devices(node, vendor, **env):
    answer = run(node, {"vendor": vendor}, **env)
    assert answer.done["outcome"] == "ok", answer.done
    return answer.all("device")


def probe_job(node, request, index=0, **job):
    """A probe of the node's first vendor's device with this index, as the worker lists it."""
    faults, node.faults = node.faults, []
    device = devices(node, node.devices[0].vendor)[index]
    node.faults = faults
    node.clear_calls()
    return {"vendor": device["vendor"], "probe": {"device": device, "request": request, **job}}


def probe(node, kind, index=0, **request):
    return run(node, probe_job(node, {"kind": kind, **request}, index))


def results(answer, method):
    assert answer.done["outcome"] == "ok", answer.done
    return answer.all(method)


def census(node, *shapes, **request):
    """The measurements, each with the load that the daemon would give it."""
    answer = probe(node, "capacity", shapes=shapes, **request)
    return [{**m, "load": answer.done["load"]} for m in results(answer, "measurement")]
