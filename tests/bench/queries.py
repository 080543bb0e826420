"""The speed of fit, beside a libuv echo server and Redis, with everything on one core."""

import contextlib
import json
import os
import random
import resource
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import mean, median

import msgpack
from harness import BUILD, KERNEL_FLAGS, OCC, Daemon, eventually
from measure import cpu_seconds, interleave, memory_of, ratio, report, run_process
from standin import Node, gpu

BIN = BUILD / "tests/bin"
SHAPES = 10000
IDLE_SECONDS = 20


def draw_shapes(daemon):
    """Kernels that can launch, on local and catalog GPUs. About a third of the grids do not fit."""
    draw = random.Random(1)
    devices = [daemon.call("devices")[0]["id"], "h100-sxm", "a100", "b200", "rtx-4090", "mi300x"]
    return [
        {
            "device": draw.choice(devices),
            "threads": 32 << draw.randrange(5),
            "regs": draw.randrange(16, 129),
            "smem": draw.randrange(49) * 1024,
            "blocks": draw.randrange(1, 1000),
        }
        for _ in range(SHAPES)
    ]


def reply_size(daemon, requests):
    sizes = []
    with daemon.connect() as wire:
        for request in requests:
            before = wire.unpacker.tell()
            wire.socket.sendall(request)
            wire.result()
            sizes.append(wire.unpacker.tell() - before)
    return sizes


def write_script(path, requests, sizes):
    lengths = [length for pair in zip(map(len, requests), sizes) for length in pair]
    path.write_bytes(
        struct.pack(f"{len(lengths) + 1}I", len(requests), *lengths) + b"".join(requests)
    )


def redis_command(*words):
    return b"*%d\r\n" % len(words) + b"".join(
        b"$%d\r\n%s\r\n" % (len(word), word) for word in words
    )


def fill_redis(path, prefix, sizes):
    """Stores a value for each reply, such that GET's reply is as long. Gives the requests."""
    keys = [b"%s%d" % (prefix, number) for number in range(len(sizes))]
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(path))
        for key, size in zip(keys, sizes):
            connection.sendall(redis_command(b"SET", key, b"x" * (size - len(f"${size}\r\n\r\n"))))
            assert connection.recv(16) == b"+OK\r\n"
    return [redis_command(b"GET", key) for key in keys]


@contextlib.contextmanager
def server(path, *command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            eventually(path.exists)
            yield
        finally:
            process.kill()


def redis_server(directory):
    """It listens on directory/redis."""
    # Debian's redis-server is this program under another name.
    program, path = directory / "redis-server", directory / "redis"
    program.symlink_to(shutil.which("redis-check-rdb"))
    return server(path, program, "--port", "0", "--save", "", "--unixsocket", path)


class Bench:
    def __init__(self, directory, daemon):
        self.directory, self.daemon = directory, daemon
        self.shapes = draw_shapes(daemon)
        requests = self.write_fits("", self.shapes)
        write_script(directory / "echo.script", requests, map(len, requests))
        self.write_fits("brief", [{**shape, "brief": True} for shape in self.shapes])

    def write_fits(self, kind, shapes):
        """The scripts occdKIND and redisKIND, whose replies have the same sizes."""
        requests = [msgpack.packb([0, 1, "fit", [shape]]) for shape in shapes]
        sizes = reply_size(self.daemon, requests)
        gets = fill_redis(self.directory / "redis", kind[:1].encode(), sizes)
        write_script(self.directory / f"occd{kind}.script", requests, sizes)
        write_script(self.directory / f"redis{kind}.script", gets, sizes)
        asked, answered = mean(map(len, requests)), mean(sizes)
        print(f"{kind or 'full'}: requests of {asked:.0f} bytes, replies of {answered:.0f}")
        return requests

    def write_batches(self, name, size, **more):
        parts = [self.shapes[at : at + size] for at in range(0, SHAPES, size)]
        requests = [msgpack.packb([0, 1, "batch", [{"shapes": part, **more}]]) for part in parts]
        write_script(self.directory / f"{name}.script", requests, reply_size(self.daemon, requests))

    def load(self, name, clients, depth, rounds, script=None):
        path = self.daemon.socket if name == "occd" else self.directory / name
        command = [BIN / "bench_load", path, self.directory / f"{script or name}.script"]
        return json.loads(
            subprocess.check_output([*command, str(clients), str(depth), str(rounds)])
        )

    def round_trip(self):
        times = interleave(
            **{
                name: lambda name=name: self.load(name, 1, 1, 5000)["median"] * 1e6
                for name in ("occd", "redis", "echo")
            }
        )
        to_redis, to_echo = (ratio(times["occd"], times[name]) for name in ("redis", "echo"))
        for name, figure, most in ("redis", to_redis, 1.05), ("echo", to_echo, 1.4):
            figures = f"{median(times['occd']):.2f} us, "
            figures += f"{figure:.2f} of {name}'s {median(times[name]):.2f}"
            report("round trip", figures, f"at most {most}", figure <= most)

    def pipelined_rate(self, name, kind=""):
        return self.load(name, 1, 64, 625, name + kind)["rate"]

    def compare_with_redis(self, title, rate, kind, least):
        rates = interleave(occd=rate, redis=lambda: self.pipelined_rate("redis", kind))
        figure = ratio(rates["occd"], rates["redis"])
        figures = f"{median(rates['occd']) / 1e6:.2f} M/s, "
        figures += f"{figure:.2f} of pipelined redis's {median(rates['redis']) / 1e6:.2f}"
        report(title, figures, f"at least {least}", figure >= least)

    def pipelined(self):
        self.compare_with_redis("pipelined 64 deep", lambda: self.pipelined_rate("occd"), "", 0.75)
        self.compare_with_redis(
            "the same, brief", lambda: self.pipelined_rate("occd", "brief"), "brief", 0.83
        )

    def brief_batch(self):
        def rate():
            return self.load("occd", 1, 1, 10, "briefbatch")["rate"] * SHAPES

        self.write_batches("briefbatch", SHAPES, brief=True)
        self.compare_with_redis("batch of 10,000, brief", rate, "brief", 2)

    def many_clients(self):
        runs = interleave(
            few=lambda: self.load("occd", 10, 1, 20000),
            many=lambda: self.load("occd", 1000, 1, 20000),
        )
        few, many = ([run["rate"] for run in runs[name]] for name in ("few", "many"))
        figure, least = ratio(many, few), min(run["least_share"] for run in runs["many"])
        figures = f"{median(many) / 1e3:.0f} k/s, {figure:.2f} of 10 clients'; "
        figures += f"the least served got {least:.2f} of its share"
        report(
            "1,000 clients", figures, "at least 0.8, none starved", figure >= 0.8 and least >= 0.5
        )

    def batches(self):
        for size in 1000, 10000:
            self.write_batches(size, size)
        costs = interleave(
            large=lambda: 1e9 / self.load("occd", 1, 1, 5, "10000")["rate"] / 10000,
            small=lambda: 1e9 / self.load("occd", 1, 1, 50, "1000")["rate"] / 1000,
            pipelined=lambda: 1e9 / self.pipelined_rate("occd"),
        )
        for name, other in ("pipelined", "pipelined"), ("small", "a batch of 1,000"):
            figure = ratio(costs["large"], costs[name])
            report(
                "batch of 10,000",
                f"{median(costs['large']):.0f} ns a shape, {figure:.2f} of {other}",
                "at most 1",
                figure <= 1,
            )

    def whole_process(self):
        fit = OCC, "fit", "--device", "h100-sxm", *KERNEL_FLAGS.split(), "--blocks", "264"
        times = interleave(
            500,
            service=lambda: run_process(*fit, "--socket", self.daemon.socket)[0],
            private=lambda: run_process(*fit)[0],
            redis=lambda: run_process(
                shutil.which("redis-cli"), "-s", self.directory / "redis", "get", 1
            )[0],
        )
        for name, most in ("service", 1), ("private", 2):
            figure = ratio(times[name], times["redis"])
            report(
                f"occ fit, {name}",
                f"{median(times[name]) * 1e3:.2f} ms, {figure:.2f} of redis-cli get",
                f"at most {most}",
                figure <= most,
            )

    def system_calls(self, rounds=20000):
        log, pid = self.directory / "strace", self.daemon.process.pid
        with subprocess.Popen(["strace", "-q", "-o", log, "-p", str(pid)]) as tracer:
            eventually(lambda: "TracerPid:\t0\n" not in Path(f"/proc/{pid}/status").read_text())
            self.load("occd", 1, 1, rounds)
            tracer.send_signal(signal.SIGINT)
        return len(log.read_text().splitlines()) / rounds

    def allocations(self, rounds=200000):
        counter = self.directory / "counter"
        counter.write_bytes(bytes(8))
        self.daemon.env |= {
            "LD_PRELOAD": str(BIN / "libbench_allocations.so"),
            "OCCD_COUNTER": str(counter),
        }
        self.daemon.restart().settle()
        time.sleep(1)  # The store's thread allocates while it checks the enumerated devices.
        (before,) = struct.unpack("Q", counter.read_bytes())
        self.load("occd", 1, 1, rounds)
        assert before > 0
        return (struct.unpack("Q", counter.read_bytes())[0] - before) / rounds

    def work(self):
        calls, allocations = round(self.system_calls(), 2), round(self.allocations(), 2)
        report(
            "a round trip's work",
            f"{calls:.2f} system calls, {allocations:.2f} allocations",
            "3 and 0",
            calls <= 3.01 and allocations == 0,
        )


def model_alone():
    runs = interleave(run=lambda: json.loads(subprocess.check_output([BIN / "bench_model"])))["run"]
    header, model, answer = ([run[key] for run in runs] for key in ("header", "model", "answer"))
    figures = f"{median(model):.1f} ns, {ratio(model, header):.2f} of the header's "
    figures += f"{median(header):.1f}; a whole answer {median(answer):.0f} ns"
    report("the model alone", figures, "at most 1", ratio(model, header) <= 1)


def idle(daemon):
    pid = daemon.process.pid
    eventually(lambda: daemon.call("status")["counters"]["probes_passed"] == 8)
    before = cpu_seconds(pid)
    time.sleep(IDLE_SECONDS)
    percent, resident = (cpu_seconds(pid) - before) / IDLE_SECONDS * 100, memory_of(pid)
    report(
        "idle with 8 GPUs",
        f"{resident:.1f} MiB, {percent:.3f}% of a core",
        "6 MiB, 0.1%",
        resident <= 6 and percent < 0.1,
    )


def main():
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        directory, node = Path(name), Node(*(gpu("h100") for _ in range(8)))
        node.write(directory / "node")
        daemon = Daemon(directory, node, startup_probe=True).start()
        stack.callback(daemon.stop)
        idle(daemon)
        stack.enter_context(redis_server(directory))
        stack.enter_context(server(directory / "echo", BIN / "bench_echo", directory / "echo"))
        bench = Bench(directory, daemon)
        for part in (
            bench.round_trip,
            bench.pipelined,
            bench.many_clients,
            bench.batches,
            bench.brief_batch,
            bench.whole_process,
            bench.work,
            model_alone,
        ):
            part()


if __name__ == "__main__":
    main()
