"""A brief answer is a part of the full one."""

import random
from collections import Counter

import pytest
from harness import INVALID, KERNEL
from random_queries import query, write_inventory

KEPT = "verdict", "capacity", "capacity_max"
H100 = {"device": "h100-sxm", **KERNEL}


@pytest.fixture
def wire(serve, tmp_path):
    with serve(flags=["--inventory", write_inventory(tmp_path / "n.json")]).connect() as wire:
        yield wire


def test_it_always_equals_the_full_answer(wire):
    draw, verdicts = random.Random(1), Counter()
    for _ in range(5):
        shapes = [query(draw) for _ in range(2000)]
        whole = wire.call("batch", shapes=shapes)
        expected = [a if "error" in a else {k: a[k] for k in KEPT if k in a} for a in whole]
        assert wire.call("batch", shapes=shapes, brief=True) == expected
        assert wire.call("batch", shapes=[{**s, "brief": True} for s in shapes]) == expected
        verdicts.update(answer.get("verdict") for answer in whole)
    assert min(verdicts[name] for name in ("fits", "uncertain", "does_not_fit")) > 500


@pytest.mark.parametrize("method", ["fit", "occupancy", "limiter"])
def test_each_question_takes_it(wire, method):
    answer = wire.call(method, **H100, blocks=265, brief=True)
    assert answer == {"verdict": "does_not_fit", "capacity": 264, "capacity_max": 264}
    assert "advice" in wire.call("fit", **H100, blocks=265, brief=False)


def test_sweep_and_place_refuse_it(wire):
    for method, arguments in (
        ("sweep", {**H100, "brief": True}),
        ("place", {**KERNEL, "blocks": 1, "brief": True}),
        ("place", {"by_target": [{**KERNEL, "device": "sm_90", "blocks": 1, "brief": True}]}),
    ):
        refusal = wire.refusal(method, **arguments)
        assert (refusal.code, refusal.message) == (INVALID, f"`brief` is not for {method}")
