"""Runs jobs under occ run, and reads their records with no code of occd's."""

import json
import os
import shlex
import subprocess
from contextlib import suppress
from math import prod

from harness import BUILD, OCC, PATIENCE, SOURCE
from standin import Node, gpu

JOB = BUILD / "tests/bin/watched_job"
KERNELS = BUILD / "tests/client/run/kernels"
DRIVER = BUILD / "tests/standin/job"


def read_record(folder):
    """Each launch line with its outcome, and with its kernel and GPU in place of their ids."""
    launches, others = [], []
    for path in sorted(folder.glob("*.jsonl")):
        known = {"gpu": {}, "kernel": {}, "launch": {}}
        for line in map(json.loads, path.read_text().splitlines()):
            kind = line.pop("is", "header")
            if kind == "launch":
                line |= {key: known[key][line[key]] for key in ("kernel", "gpu")}
                line |= {"name": line["kernel"]["name"], "blocks": prod(line["grid"])}
                launches.append(line)
            if kind in known:
                known[kind][line["id"]] = line
            elif kind == "outcome":
                known["launch"][line.pop("launch")].update(line)
            else:
                others.append((kind, line))
    return launches, others


class Watched:
    """A place for runs. A command is a list, or the steps of tests/client/run/job.c as text."""

    def __init__(self, directory, node=None):
        self.directory, self.record = directory, directory / "record"
        self.node = node or Node(gpu("h100"), gpu("a100"))
        self.env = {**os.environ, **self.node.write(directory / "node")}
        if not node:
            self.env["LD_LIBRARY_PATH"] = str(DRIVER)
        self.started = []

    def start(self, command, options="", env=None, occ=OCC, **more):
        """`options` of None runs the command without occ."""
        command = [JOB, *shlex.split(command)] if isinstance(command, str) else command
        if options is not None:
            command = [occ, "run", "--record", self.record, *shlex.split(options), "--", *command]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        more = {"start_new_session": True, "cwd": self.directory, "text": True, **pipes, **more}
        self.started.append(subprocess.Popen(command, env={**self.env, **(env or {})}, **more))
        return self.started[-1]

    def run(self, command, options="", status=0, **more):
        process = self.start(command, options, **more)
        self.out, self.err = process.communicate(timeout=PATIENCE)
        assert process.returncode == status, (process.returncode, self.out, self.err)
        return self

    def launches(self, *keys):
        launches = read_record(self.record)[0]
        return [tuple(map(launch.get, keys)) for launch in launches] if keys else launches

    def lost(self):
        lines = read_record(self.record)[1]
        return {line["why"]: line["count"] for kind, line in lines if kind == "lost"}

    def close(self):
        for process in self.started:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, 9)
            process.communicate()


def build_hip_job(directory, runtime):
    """tests/client/run/job.hip for gfx942 and gfx1100, linked with that libamdhip64."""
    flags = "-x hip -nogpulib -nogpuinc -no-hip-rt -O2 -w -D__HIP_PLATFORM_AMD__ -pthread"
    flags += " --offload-arch=gfx942 --offload-arch=gfx1100 -mcode-object-version=5"
    link = ["-x", "none", runtime, "-Wl,--allow-shlib-undefined", "-o", directory / "job"]
    source = SOURCE / "tests/client/run/job.hip"
    subprocess.run(["clang++-22", *flags.split(), source, *link], check=True)
    return directory / "job"


def read_until(stream, part):
    """The lines up to the first that has this part."""
    lines = []
    while not lines or part not in lines[-1]:
        lines.append(stream.readline())
        assert lines[-1], "".join(lines)
    return lines
