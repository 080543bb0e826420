"""The Python package, beside Python's msgpack and redis-py, with everything on one core."""

import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import msgpack
import redis
from harness import BUILD, SOURCE, Daemon
from measure import interleave, ratio, report
from queries import SHAPES, draw_shapes, fill_redis, redis_server, reply_size
from standin import Node, gpu

CALLS = 1000


def seconds(function):
    """Freeing the result counts too."""
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


def batches(client, daemon, shapes):
    with daemon.connect() as wire:
        unpacker = msgpack.Unpacker()

        def by_msgpack():
            wire.socket.sendall(msgpack.packb([0, 1, "batch", [{"shapes": shapes}]]))
            while (reply := next(unpacker, None)) is None:
                unpacker.feed(wire.socket.recv(1 << 18))
            return reply[3]

        verdicts = [answer["verdict"] for answer in by_msgpack()]
        assert [answer.verdict for answer in client.fit_many(shapes)] == verdicts
        times = interleave(
            ours=lambda: seconds(lambda: client.fit_many(shapes)),
            brief=lambda: seconds(lambda: client.fit_many(shapes, brief=True)),
            theirs=lambda: seconds(by_msgpack),
        )
    ours, brief, theirs = (median(times[name]) / SHAPES * 1e6 for name in times)
    figure = ratio(times["ours"], times["theirs"])
    figures = f"{ours:.2f} us a shape, {figure:.2f} of msgpack's {theirs:.2f}; brief {brief:.2f}"
    report("occd.fit_many", figures, "at most 1", figure <= 1)


def single_calls(client, daemon, shapes, redis_socket):
    requests = [msgpack.packb([0, 1, "fit", [shape]]) for shape in shapes]
    fill_redis(redis_socket, b"", reply_size(daemon, requests))
    keys = [b"%d" % number for number in range(len(shapes))]
    store = redis.Redis(unix_socket_path=str(redis_socket))
    assert all(map(store.get, keys))

    def fits():
        for shape in shapes:
            client.fit(**shape)

    def gets():
        for key in keys:
            store.get(key)

    times = interleave(ours=lambda: seconds(fits), theirs=lambda: seconds(gets))
    ours, theirs = (median(times[name]) / len(shapes) * 1e6 for name in times)
    figure = ratio(times["ours"], times["theirs"])
    figures = f"{ours:.1f} us, {figure:.2f} of redis-py's {theirs:.1f}"
    report("occd.fit", figures, "at most 0.5", figure <= 0.5)


def main():
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    sys.path.append(str(SOURCE / "client/python"))
    os.environ["LD_LIBRARY_PATH"] = str(BUILD / "lib")
    import occd

    with tempfile.TemporaryDirectory() as name:
        directory, node = Path(name), Node(gpu("h100"))
        node.write(directory / "node")
        daemon = Daemon(directory, node).start()
        try:
            # As for occd.fit() itself, which looks at the variable in each call.
            os.environ["OCCD_SOCKET"] = str(daemon.socket)
            shapes = draw_shapes(daemon)
            batches(occd, daemon, shapes)
            with redis_server(directory):
                single_calls(occd, daemon, shapes[:CALLS], directory / "redis")
        finally:
            daemon.stop()


if __name__ == "__main__":
    main()
