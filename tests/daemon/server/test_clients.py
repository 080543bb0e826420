"""Clients that misbehave, beside one that only wants an answer."""

import json
import os
import resource
import select
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import msgpack
import pytest
from costly_requests import write_large
from harness import DENIED, INVALID, KERNEL, LIMIT, PATIENCE, SANITIZED, eventually
from machine import (
    ALICE,
    BOB,
    CAROL,
    CATALOG_FIT,
    MIB,
    ONE_SHAPE,
    acting_as,
    allow_many_files,
    assert_small,
    connect_as,
    counters,
    descriptors,
    frozen,
    has_problem,
    memory,
    verdict,
    worker_in,
)
from standin import Node, gpu

FIT = msgpack.packb([0, 1, "fit", [CATALOG_FIT]])
# The search for similar names makes these the costliest shapes.
MISSPELT = [{"device": f"{'no-such-gpu-' * 4}{number}"} for number in range(4000)]
ADMIN_CALLS = {"probe": ONE_SHAPE, "rescan": {}, "pause": {}, "resume": {}}


@pytest.fixture
def daemon(serve):
    allow_many_files()
    daemon = serve(gpu("h100"))
    daemon.settle()
    return daemon


@pytest.fixture
def crowd(daemon):
    """crowd(uid, count) gives sockets that never block, and are closed at the end."""
    with ExitStack() as stack:

        def connect(uid, count):
            sockets = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(count)]
            with acting_as(uid):
                for each in sockets:
                    each.connect(str(daemon.socket))
                    each.setblocking(False)
            return sockets

        yield connect


def assert_serves_another_user(daemon):
    with connect_as(daemon, CAROL) as wire:
        assert wire.call("fit", **KERNEL, blocks=264)["verdict"] == "fits"
    assert_small(daemon)


def push(sockets, data, patience=PATIENCE):
    """Sends the data on each, until the daemon takes no more for `patience` seconds."""
    left = {each.fileno(): memoryview(data) for each in sockets}
    poller = select.poll()
    for fd in left:
        poller.register(fd, select.POLLOUT)
    while left and (ready := poller.poll(patience * 1000)):
        for fd, _ in ready:
            try:
                left[fd] = left[fd][os.write(fd, left[fd]) :]
            except ConnectionError:
                left[fd] = b""
            if not left[fd]:
                poller.unregister(fd)
                del left[fd]


def errors_of(sockets):
    errors = []
    for each in sockets:
        with suppress(BlockingIOError):
            errors += [msgpack.unpackb(data)[2] for data in [each.recv(4096)] if data]
    return errors


def half_sent(size):
    return msgpack.packb([0, 1, "batch", [{"shapes": b"x" * size}]])[:-1]


@pytest.mark.root
def test_4000_idle_connections(daemon, crowd):
    before = descriptors(daemon)
    idle = crowd(ALICE, 2000) + crowd(BOB, 2000)
    eventually(lambda: daemon.call("status")["connections"] == 4001)
    assert_serves_another_user(daemon)
    for each in idle:
        each.close()
    eventually(lambda: descriptors(daemon) <= before)


@pytest.mark.root
def test_the_connection_limits_say_why(daemon, crowd):
    crowd(ALICE, 2048)
    with connect_as(daemon, ALICE) as wire:
        code, message = wire.receive()[2]
    assert code == LIMIT and "2048 connections for one user" in message
    assert_serves_another_user(daemon)
    eventually(lambda: daemon.call("status")["connections"] == 2049)
    crowd(BOB, 2048)
    with connect_as(daemon, CAROL) as wire:
        assert wire.receive()[2] == [LIMIT, "the limit of 4096 connections is reached"]
    assert daemon.occ("status --check").stdout.startswith("OK")
    eventually(lambda: daemon.call("status")["connections"] == 4097)
    crowd(0, 32)
    assert "limit" in daemon.occ("status", status=4).stderr


def at_once(count, call):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: call(), range(count)))


def read_whole(daemon, request):
    """Reads the reply at once, since unpacking it as it comes would look like a stall."""
    with daemon.connect() as wire:
        wire.socket.sendall(request)
        wire.socket.shutdown(socket.SHUT_WR)
        return wire.socket.makefile("rb").read()


def test_many_ranks_with_the_largest_batch_wait_their_turn(daemon):
    shapes = [{**CATALOG_FIT, "blocks": 999}] * (2000 if SANITIZED else 10000)
    request = msgpack.packb([0, 1, "batch", [{"shapes": shapes}]])
    alone = read_whole(daemon, request)
    assert len(msgpack.unpackb(alone)[3]) == len(shapes) and 12 * len(alone) > 5 * MIB
    assert at_once(12, lambda: read_whole(daemon, request) == alone) == [True] * 12
    assert counters(daemon)["refused_requests"] == 0
    assert_small(daemon)


def test_many_placements_on_a_large_inventory_wait_their_turn(serve, tmp_path):
    daemon = serve(flags=["--inventory", write_large(tmp_path / "inventory", 2000)])
    request = msgpack.packb([0, 1, "place", [{**KERNEL, "blocks": 1}]])
    alone = read_whole(daemon, request)
    assert len(msgpack.unpackb(alone)[3]["fits"]) == 16000
    assert at_once(16, lambda: read_whole(daemon, request) == alone) == [True] * 16
    assert counters(daemon)["refused_requests"] == 0


@pytest.mark.root
def test_a_request_outwaits_other_users_that_hold_all_room(daemon, crowd):
    for uid in ALICE, BOB, 0:
        push(crowd(uid, 7 if uid else 2), half_sent(2000))
    with connect_as(daemon, CAROL) as wire:
        assert len(wire.call("batch", shapes=[CATALOG_FIT] * 1000)) == 1000
    assert "closed a stalled connection" in daemon.log()


def test_back_pressure_loses_and_reorders_nothing(daemon):
    count = 20000
    requests = memoryview(
        b"".join(msgpack.packb([0, i, "fit", [CATALOG_FIT]]) for i in range(count))
    )
    with daemon.connect() as wire:
        sent = 0
        while select.select([], [wire.socket], [], 0.3)[1]:
            sent += wire.socket.send(requests[sent:])
            assert sent < len(requests), "the daemon read on while its replies were not read"
        assert verdict(daemon) == "fits"
        assert_small(daemon)
        for expected in range(count):
            if sent < len(requests) and select.select([], [wire.socket], [], 0)[1]:
                sent += wire.socket.send(requests[sent:])
            assert wire.receive()[:3] == [1, expected, None]


@pytest.mark.root
def test_clients_that_never_read(daemon, crowd):
    catalog = msgpack.packb([0, 1, "devices", [{"catalog": True}]])
    push(crowd(ALICE, 400), catalog * 10000, patience=0.3)

    def has_filled_every_socket():
        before = counters(daemon)["requests"]
        time.sleep(0.3)
        return counters(daemon)["requests"] == before + 1 > 400

    eventually(has_filled_every_socket)
    assert_serves_another_user(daemon)
    with connect_as(daemon, BOB) as wire:
        assert len(wire.call("batch", shapes=[CATALOG_FIT] * 10000)) == 10000


@pytest.mark.root
def test_an_unread_reply_beyond_a_users_share_leaves_the_others_theirs(serve, tmp_path):
    device = {"name": "H100", "vendor": "nvidia", "arch": "sm_90", "sms": 132}
    devices = [{**device, "id": f"{number:090}"} for number in range(1000)]
    for node in range(36):
        export = {"format": "occd-inventory", "version": 1, "time": 1, "expires": 2**40}
        export |= {"node": f"{node:0250}", "devices": devices}
        (tmp_path / f"{node}.json").write_text(json.dumps(export))
    daemon = serve(flags=["--inventory", tmp_path])
    with connect_as(daemon, ALICE) as deaf, connect_as(daemon, ALICE) as second:
        deaf.send("place", **KERNEL, blocks=264)
        deaf.socket.recv(1, socket.MSG_PEEK)
        assert "budget is spent" in second.refusal("place", **KERNEL, blocks=264).message
        with connect_as(daemon, BOB) as wire:
            assert len(wire.call("batch", shapes=[CATALOG_FIT] * 1000)) == 1000
        assert len(msgpack.packb(deaf.result())) > 12 * MIB


@pytest.mark.root
def test_clients_that_send_one_byte_at_a_time(daemon, crowd):
    slow = crowd(ALICE, 200)
    for position in range(len(FIT)):
        for each in slow:
            each.send(FIT[position : position + 1])
        assert_serves_another_user(daemon)
    for each in slow:
        each.setblocking(True)
        assert msgpack.unpackb(each.recv(4096))[3]["verdict"] == "fits"


@pytest.mark.root
def test_half_sent_requests_of_one_user(daemon, crowd):
    holders = crowd(ALICE, 300)
    push(holders, half_sent(MIB - 100))
    eventually(lambda: counters(daemon)["refused_requests"] >= 300 - 12)
    errors = errors_of(holders)
    assert len(errors) >= 300 - 12
    assert all(code == LIMIT and "12 MiB for one user" in text for code, text in errors)
    with connect_as(daemon, BOB) as wire:
        assert len(wire.call("batch", shapes=[CATALOG_FIT] * 10000)) == 10000
    assert_serves_another_user(daemon)


@pytest.mark.root
def test_every_limit_at_once(daemon, crowd):
    for uid in (ALICE, BOB):
        push(crowd(uid, 1700), half_sent(990))
        for size, count in ((MIB - 100, 11), (33000, 200), (1100, 100)):
            for each in crowd(uid, count):
                push([each], half_sent(size))
    eventually(lambda: counters(daemon)["refused_requests"] > 300)
    assert_serves_another_user(daemon)
    with connect_as(daemon, CAROL) as wire:
        wire.socket.sendall(FIT * 100)
        assert all(wire.result()["verdict"] == "fits" for _ in range(100))


@pytest.mark.root
def test_the_request_that_unpacks_largest_beside_a_spent_budget(daemon, crowd):
    for uid in (ALICE, BOB):
        push(crowd(uid, 1900), half_sent(990))
        push(crowd(uid, 11), half_sent(MIB - 100))
    with connect_as(daemon, CAROL) as wire:
        assert "limit is 10000" in wire.refusal("batch", shapes=[None] * 449990).message
        refusal = wire.refusal("batch", shapes=[None] * (MIB - 100))
        assert refusal.code == LIMIT and "450000" in refusal.message
    assert_small(daemon)
    assert SANITIZED or eventually(lambda: memory(daemon, "VmRSS") < 40 * MIB)


@pytest.mark.root
def test_a_user_with_many_busy_connections_gets_only_a_turn(daemon, crowd):
    busy = crowd(ALICE, 60 if SANITIZED else 300)
    costly = msgpack.packb([0, 1, "batch", [{"shapes": MISSPELT[:15]}]])
    with connect_as(daemon, CAROL) as wire:
        before = wire.call("status")["counters"]["requests"]
        with frozen(daemon):
            for each in busy:
                each.send(costly)
            wire.send("status")
        ahead = wire.result()["counters"]["requests"] - before
    assert ahead < len(busy) / 2
    for each in busy:
        each.settimeout(PATIENCE)
        assert len(msgpack.unpackb(each.recv(MIB))[3]) == 15


def test_a_costly_batch_lets_others_through_and_is_answered_whole(daemon):
    shapes = MISSPELT[: 400 if SANITIZED else 4000]
    shapes[9::100] = [{**CATALOG_FIT, "blocks": 263 + i} for i in range(len(shapes) // 100)]

    def was_seen_half_done():
        seen = {counters(daemon)["does_not_fit"]}
        with daemon.connect() as wire:
            wire.socket.sendall(msgpack.packb([0, 1, "batch", [{"shapes": shapes}]]) + FIT)
            while not select.select([wire.socket], [], [], 0.005)[0]:
                seen.add(counters(daemon)["does_not_fit"])
            for shape, answer in zip(shapes, wire.result(), strict=True):
                if "blocks" in shape:
                    assert (answer["verdict"] == "fits") == (shape["blocks"] <= 264)
                else:
                    assert f"'{shape['device']}'" in answer["error"]
            assert wire.result()["verdict"] == "fits"
        return len(seen | {counters(daemon)["does_not_fit"]}) > 2

    eventually(was_seen_half_done)


@pytest.mark.root
def test_a_low_descriptor_limit_lowers_the_connection_limits(serve):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))

    daemon = serve(gpu("h100"), preexec_fn=limit)
    with ExitStack() as stack:
        wires = [stack.enter_context(connect_as(daemon, ALICE)) for _ in range(120)]
        assert "25 connections for one user" in wires[-1].receive()[2][1]
        assert_serves_another_user(daemon)
        assert daemon.call("rescan")["healthy"]


def test_running_out_of_descriptors(daemon):
    pid = daemon.process.pid
    with daemon.connect() as early, daemon.connect() as admin, ExitStack() as stack:
        assert early.call("hello") and admin.call("hello")
        limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (descriptors(daemon) + 10, limits[1]))
        wires = [stack.enter_context(daemon.connect()) for _ in range(30)]
        code, message = wires[-1].receive()[2]
        assert code == LIMIT and "file descriptors" in message
        assert early.call("fit", **CATALOG_FIT)["verdict"] == "fits"
        # It cannot watch the driver either, and stops promising.
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (8, limits[1]))
        assert not admin.call("rescan")["healthy"]
        assert early.call("fit", **KERNEL, blocks=264)["verdict"] == "uncertain"
        resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    eventually(lambda: verdict(daemon) == "fits")


def test_a_restarted_service_holds_its_database_open_before_clients_take_the_descriptors(daemon):
    assert daemon.restart().call("hello")
    assert daemon.db.resolve() in {
        fd.resolve() for fd in Path(f"/proc/{daemon.process.pid}/fd").iterdir()
    }


def test_clients_that_leave_while_they_wait_are_let_go(serve):
    daemon = serve(Node(gpu("h100")).fault("cuInit", "hang"), flags=["--worker-timeout", 600])
    worker_in(daemon.node, "cuInit")
    for _ in range(20):
        with daemon.connect() as wire:
            wire.send("devices")
    eventually(lambda: daemon.call("status")["connections"] == 1)
    assert has_problem(daemon, "has not ended yet")


def nested(levels):
    return b"\x94\x00\x07\xa5hello" + b"\x91" * (levels - 1) + b"\x01"


@pytest.mark.parametrize(
    ("data", "reply_id", "code", "words"),
    [
        (b"\xdd\xff\xff\xff\xff", 0, LIMIT, "1 MiB"),
        (b"\xdf\xff\xff\xff\xff", 0, LIMIT, "1 MiB"),
        (b"\x94\x00\x07\xdb\xff\xff\xff\xff", 7, LIMIT, "1 MiB"),
        (b"\x94\x00\x07\xa1x\xdb" + (MIB - 9).to_bytes(4, "big") + bytes(MIB), 7, LIMIT, "1 MiB"),
        (nested(17), 7, LIMIT, "16 levels"),
        (b"\x94\x00\x07\xc1", 7, INVALID, "not msgpack"),
    ],
    ids=["array", "map", "string", "one byte too many", "depth", "unused byte"],
)
def test_what_cannot_be_framed_is_told_why_and_closed(serve, data, reply_id, code, words):
    daemon = serve()
    with daemon.connect() as wire:
        wire.socket.sendall(FIT + data + FIT)
        assert wire.result()["verdict"] == "fits"
        _, number, error, _ = wire.receive()
        assert (number, error[0]) == (reply_id, code) and words in error[1]
        assert wire.receive() is None
    assert_small(daemon)


@pytest.mark.root
def test_refused_and_stalled_clients_do_not_keep_their_places(daemon, crowd):
    push(crowd(ALICE, 1), b"\xc1")
    push(crowd(ALICE, 7) + crowd(BOB, 7), half_sent(MIB - 100))
    eventually(lambda: daemon.call("status")["connections"] == 12 + 1)
    assert daemon.log().count("closed a stalled connection") == 2


def test_a_request_just_within_the_limits_keeps_its_connection(daemon):
    largest = b"\x94\x00\x07\xa1x\xdb" + (MIB - 10).to_bytes(4, "big") + bytes(MIB - 10)
    with daemon.connect() as wire:
        wire.socket.sendall(largest + nested(16) + FIT)
        assert all(wire.receive()[2][0] != LIMIT for _ in range(2))
        assert wire.result()["verdict"] == "fits"


@pytest.mark.root
def test_a_user_who_is_no_admin_can_only_ask(daemon):
    daemon.node.clear_calls()
    with connect_as(daemon, ALICE, gid=ALICE, groups=[0]) as wire:
        assert not wire.call("hello")["admin"]
        for method, arguments in ADMIN_CALLS.items():
            refusal = wire.refusal(method, **arguments)
            assert refusal.code == DENIED and method in refusal.message
        status = wire.call("status")
    assert not status["paused"] and status["counters"]["denied"] == 4
    assert daemon.node.calls() == []
    assert f"denied pause to uid {ALICE}" in daemon.log()


@pytest.mark.parametrize(
    ("identity", "admin"),
    [({"gid": 7700}, True), ({"groups": range(7000, 12000)}, True), ({"groups": [7701]}, False)],
)
@pytest.mark.root
def test_the_admin_group(serve, identity, admin):
    daemon = serve(gpu("h100"), flags=["--admin-group", 7700])
    with connect_as(daemon, ALICE, **identity) as wire:
        wire.send("pause")
        assert (wire.receive()[2] is None) == admin
    assert daemon.call("status")["paused"] == admin
