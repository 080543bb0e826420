"""How long the costliest requests take, and how long each makes another client wait."""

import contextlib
import select
import tempfile
import time
from pathlib import Path
from statistics import median

import msgpack
from costly_requests import CROWDED, SEARCHING, SMALL, write_large, write_measured
from harness import Daemon
from measure import interleave, ratio, report
from standin import Node

MOST_HOLD_MS = 25
MOST_SWEEP_MS = 8
H100 = {"device": "h100-sxm"}
MEASURED = {"device": "measured/0", **SEARCHING}
ALTERNATING = [{"device": f"measured/{number % 2}", **SMALL} for number in range(10000)]
# The title, the inventory, the method and its arguments.
REQUESTS = [
    ("one answer", "measured", "limiter", MEASURED),
    ("sweep", "measured", "sweep", MEASURED),
    ("sweep, no rules", "measured", "sweep", {**CROWDED, "device": "sm_990", "sms": 65536}),
    ("batch", "measured", "batch", {"shapes": [MEASURED] * 100}),
    ("batch, two nodes", "measured", "batch", {"shapes": ALTERNATING}),
    ("batch of nonsense", "measured", "batch", {"shapes": [[None] * 43] * 10000}),
    ("place, many counts", "measured", "place", SEARCHING),
    ("place, 80,000 GPUs", "large", "place", CROWDED),
    ("10,000 kinds", "large", "devices", {"inventory": True, "measurements": True}),
]


def milliseconds(wire, request):
    began = time.perf_counter()
    wire.socket.sendall(request)
    wire.result()
    return (time.perf_counter() - began) * 1e3


def packed(method, **arguments):
    return msgpack.packb([0, 1, method, [arguments]])


def longest_wait(daemon, request):
    """Of a client that asks all the time while the request runs."""
    hello, waits = packed("hello"), []
    with daemon.connect() as costly, daemon.connect() as other:
        other.call("hello")
        costly.socket.sendall(request)
        while not waits or not select.select([costly.socket], [], [], 0)[0]:
            waits.append(milliseconds(other, hello))
        costly.result()
    return max(waits)


def sweep(daemon):
    """Beside it, the same sweep of a kernel that is alone."""
    crowded, alone = packed("sweep", **H100, **CROWDED), packed("sweep", **H100, **SMALL)
    with daemon.connect() as wire:
        times = interleave(
            crowded=lambda: milliseconds(wire, crowded), alone=lambda: milliseconds(wire, alone)
        )
    figure = median(times["crowded"])
    figures = f"{figure:.2f} ms, {ratio(times['crowded'], times['alone']):.1f} times one with none"
    report("sweep with 8 kernels", figures, f"at most {MOST_SWEEP_MS} ms", figure <= MOST_SWEEP_MS)


def main():
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        directory, daemons = Path(name), {}
        for path in (
            write_measured(directory / "measured", 16),
            write_large(directory / "large", 10000),
        ):
            node = Node()
            node.write(path.with_suffix(".node"))
            daemon = Daemon(path.with_suffix(".daemon"), node, "--inventory", path).start()
            stack.callback(daemon.stop)
            daemon.call("devices", inventory=True)
            daemons[path.name] = daemon
        sweep(daemons["measured"])
        for title, inventory, method, arguments in REQUESTS:
            request = packed(method, **arguments)
            wait = median(longest_wait(daemons[inventory], request) for _ in range(5))
            figures = f"another client waits {wait:.1f} ms at most"
            report(title, figures, f"at most {MOST_HOLD_MS} ms", wait <= MOST_HOLD_MS)


if __name__ == "__main__":
    main()
