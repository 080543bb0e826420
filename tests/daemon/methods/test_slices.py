"""Long requests let other clients through, and their replies are those of short ones."""

import random
import select
import socket

import msgpack
import pytest
from costly_requests import CROWDED, SEARCHING, SMALL, write_large, write_measured
from harness import INVALID, KERNEL, SANITIZED, eventually
from random_queries import query, write_inventory

NODES = 500 if SANITIZED else 4000
FIGURES = "blocks_per_sm", "warps_per_sm", "capacity", "capacity_max", "verdict"


def counter(wire, name):
    return wire.call("status")["counters"][name]


def others_served_during(daemon, wire):
    count = 0
    with daemon.connect() as other:
        while not select.select([wire.socket], [], [], 0)[0]:
            count += bool(other.call("hello"))
    return count


def assert_agrees_with_single_questions(wire, asked, curve, values):
    steps = curve["steps"]
    assert [step["from"] for step in steps[1:]] == [step["to"] + 1 for step in steps[:-1]]
    shapes = [{**asked, curve["over"]: value} for value in values]
    for value, answer in zip(values, wire.call("batch", shapes=shapes), strict=True):
        step = next(step for step in steps if value <= step["to"])
        assert [step.get(key) for key in FIGURES] == [answer.get(key) for key in FIGURES], asked


def test_a_sweep_of_shared_memory_leaps_over_no_change(serve, tmp_path):
    draw, compared = random.Random(2), 0
    with serve(flags=["--inventory", write_inventory(tmp_path / "n.json")]).connect() as wire:
        while compared < (5 if SANITIZED else 30):
            asked = {**query(draw), "static_smem": 0}
            asked.pop("smem_max", None)
            (alone,) = wire.call("batch", shapes=[asked])
            if (
                alone.get("arch", "sm_")[:4] not in ("sm_8", "sm_9", "sm_1")
                or "990" in alone["arch"]
            ):
                continue
            (curve,) = wire.call("sweep", **asked, over="smem")["curves"]
            # Every unit, since these architectures set shared memory aside by 128 bytes.
            units = range(0, curve["steps"][-1]["to"] + 1, 128)
            for start in range(0, len(units), 500):
                assert_agrees_with_single_questions(wire, asked, curve, units[start : start + 500])
            compared += 1


def test_a_costly_sweep(serve, tmp_path):
    daemon = serve(flags=["--inventory", write_measured(tmp_path / "inventory", 1)])
    asked = {
        "device": "measured/0",
        **SEARCHING,
        "with": SEARCHING["with"][: 1 if SANITIZED else 8],
    }
    del asked["regs_max"]
    with daemon.connect() as wire:
        wire.call("devices", inventory=True)

        def lets_others_through():
            wire.send("sweep", **asked, over="regs")
            served = others_served_during(daemon, wire)
            (curve,) = wire.result()["curves"]
            assert_agrees_with_single_questions(wire, asked, curve, range(8, 257, 8))
            return served > 2

        eventually(lets_others_through)


@pytest.fixture
def fleet(serve, tmp_path):
    folder = write_large(tmp_path / "inventory", NODES)
    daemon = serve(flags=["--inventory", folder])
    daemon.call("devices", inventory=True)
    return daemon, folder / "large.json"


def assert_places_every_gpu(result):
    assert len(result["kinds"]) == NODES
    placed = result["fits"] + result["uncertain"] + result["does_not_fit"]
    assert [each["node"] for each in placed] == [f"n{i // 8}" for i in range(8 * NODES)]
    assert all(
        result["kinds"][each["kind"]]["name"] == f"H100 {each['node'][1:]}" for each in placed
    )


def test_a_costly_place(fleet):
    daemon, _ = fleet
    hello = msgpack.packb([0, 1, "hello", []])
    with daemon.connect() as wire, daemon.connect() as other:

        def was_seen_half_done():
            seen = {counter(other, "place_evaluations")}
            wire.socket.sendall(hello + msgpack.packb([0, 1, "place", [CROWDED]]) + hello)
            assert wire.result()["name"] == "occd"
            while len(seen) < 3 and max(seen) - min(seen) < NODES:
                seen.add(counter(other, "place_evaluations"))
            assert_places_every_gpu(wire.result())
            assert wire.result()["name"] == "occd"
            return len(seen) == 3

        eventually(was_seen_half_done)
        assert wire.refusal("place", **CROWDED, sms=999).code == INVALID
        kinds = wire.call("devices", inventory=True, measurements=True)
        assert [kind["name"] for kind in kinds] == [f"H100 {number}" for number in range(NODES)]


def test_a_place_ends_on_the_inventory_that_it_began_with(fleet):
    """Replies that fill half its socket hold a client's next request between two slices."""
    daemon, path = fleet
    filler = [{"device": "h100-sxm", **KERNEL}] * 400
    with daemon.connect() as wire, daemon.connect() as leaver, daemon.connect() as other:
        leaver.send("place", **SEARCHING)
        eventually(lambda: counter(other, "place_evaluations"))
        leaver.socket.close()
        eventually(lambda: other.call("status")["connections"] == 2)
        before = counter(other, "place_evaluations")
        wire.send("batch", shapes=filler)
        wire.socket.recv(1, socket.MSG_PEEK)
        wire.send("place", **CROWDED)
        eventually(lambda: counter(other, "place_evaluations") > before)
        for nodes in 1, 2:
            write_large(path.parent, nodes)
            eventually(lambda n=nodes: other.call("status")["inventory"].get("nodes") == n)
        assert len(wire.result()) == len(filler)
        assert_places_every_gpu(wire.result())
        assert len(wire.call("place", **SMALL, blocks=1)["fits"]) == 16
