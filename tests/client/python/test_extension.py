"""What C makes behaves as what Python makes: answers, batches, references and signals."""

import copy
import dataclasses
import gc
import os
import pickle
import signal
import subprocess
import sys
from collections import ChainMap

import occd
import pytest
from harness import KERNEL, PATIENCE, SOURCE

H100 = {"device": "h100-sxm", **KERNEL}
LOG = b"""
ptxas info    : Compiling entry function 'scan' for 'sm_90'
ptxas info    : Used 96 registers, used 1 barriers
"""


def test_an_answer_is_as_if_its_constructor_had_made_it():
    for answer in (occd.fit(**H100, blocks=265), *occd.fit_many([H100], blocks=264)):
        names = [field.name for field in dataclasses.fields(answer)]
        made = occd.Answer(**{name: getattr(answer, name) for name in names})
        assert type(answer) is occd.Answer and answer == made and repr(answer) == repr(made)
        assert vars(answer) == vars(made)
        assert dataclasses.asdict(answer) == dataclasses.asdict(made)
        assert pickle.loads(pickle.dumps(answer)) == made
        assert copy.copy(answer) == copy.deepcopy(answer) == made
        assert dataclasses.replace(answer, capacity=1) == dataclasses.replace(made, capacity=1)
        with pytest.raises(TypeError, match="unhashable type: 'dict'"):
            hash(answer)


def test_answers_share_nothing_that_can_change():
    answers = [*occd.fit_many([H100, H100], blocks=1), occd.fit(**H100, blocks=1)]
    members = [
        v for answer in answers for v in vars(answer).values() if isinstance(v, (dict, list))
    ]
    assert len(set(map(id, members))) == len(members) == 3 * 6


@pytest.mark.parametrize("kernel", [KERNEL, dict(file=LOG, threads=(8, 8, 4), as_shown=True)])
def test_a_brief_answer_has_the_verdict_and_the_capacities(kernel):
    query = dict(kernel, device="h100-sxm", blocks=265)
    briefs = [occd.fit(**query, brief=True), *occd.fit_many([query], brief=True)]
    for brief in briefs:
        given = {
            key: value for key, value in vars(brief).items() if value not in (None, "", {}, [])
        }
        assert given == dict(
            verdict="does_not_fit", capacity=264, capacity_max=264, capacity_programs=264
        )
        assert not brief and brief == briefs[0]
    assert occd.fit_many([{"brief": False}], **query, brief=True) == [occd.fit(**query)]


def test_every_kind_of_candidate_keeps_its_place():
    candidates = [
        {},
        {"smem": -1},
        {"threads": (8, 8, 4), "blocks": (5, 53)},
        {"regs": None, "file": LOG, "as_shown": True},
        {"device": "a100", "cluster": 2},
        ChainMap({"sms": 100}),
        {"blocks": None},
        {"blocks": None, "programs": 3, "cluster": 2},
        {"device": occd.device("h20"), "launch": "cooperative", "doubt": "größer?"},
    ]

    def alone(candidate):
        try:
            return occd.fit(**{**H100, "blocks": 264, **candidate})
        except occd.InvalidQuery as error:
            return error.key

    results = occd.fit_many(candidates, strict=False, **H100, blocks=264)
    results = [one.error.key if isinstance(one, occd.Refusal) else one for one in results]
    assert results == list(map(alone, candidates))
    assert [one for one in results if isinstance(one, str)] == ["smem", "cluster", "blocks"]
    assert "größer?" in results[-1].notes


def test_a_shared_value_that_no_candidate_uses_is_not_checked():
    assert all(
        occd.fit_many([{"blocks": 1}, {"blocks": None, "grid_per_sm": 1}], **H100, blocks=-1)
    )


def test_a_generator_may_reuse_its_dict():
    def candidates():
        candidate = {"blocks": 1}
        for candidate["device"] in ("h20", "h200"):
            yield candidate

    assert [answer.capacity for answer in occd.fit_many(candidates(), **KERNEL)] == [156, 264]


def test_a_value_may_empty_its_dict(python):
    code = """
        class Regs:
            def __index__(self):
                candidate.clear()
                return 96

        candidate = dict(device="h" + str(200), regs=Regs())
        print(occd.fit_many([candidate], threads=256, blocks=1)[0].capacity)
    """
    assert python(code) == "264\n"


@pytest.mark.parametrize("switch", [gc.disable, gc.enable])
def test_a_batch_leaves_the_collector_as_it_was(switch):
    switch()
    try:
        occd.fit_many([H100], blocks=1)
        assert gc.isenabled() == (switch is gc.enable)
    finally:
        gc.enable()


def test_no_reference_is_leaked_or_lost(python):
    code = """
        import gc, sys

        def ask():
            kernel = dict(device="mi300x", threads=256, regs=96, blocks=1 << 20, doubt="new")
            changes = [{}, {"smem": -1}, {"cluster": 2}, {"threads": (1, 1, 1)}, {"doubt": "\\0"}]
            occd.fit_many(changes, strict=False, **kernel)
            occd.limiter(**kernel)
            occd.sweep("regs", **kernel, with_=[dict(threads=64, regs=32, blocks=1)])
            listed = occd.kernels(sys.argv[1].encode(), device="h20")[0]
            occd.fit(kernel=listed, device=occd.device("h20"), threads=64, blocks=1)
            occd.fit(**kernel, brief=True)

        def counts(times):
            for _ in range(times):
                ask()
            gc.collect()
            sys._clear_type_cache()  # which holds names, and None in each empty slot
            shared = None, 1 << 20, occd.Answer, occd.Verdict.DOES_NOT_FIT, "registers", "device"
            return sys.getallocatedblocks(), *map(sys.getrefcount, shared)

        print(max(abs(a - b) for a, b in zip(counts(100), counts(400))))
    """
    assert int(python(code, LOG.decode(), env={"CUDA_VISIBLE_DEVICES": "0"})) < 100


@pytest.mark.parametrize(
    "call", ["fit(**query)", "fit_many([query])", "kernels(pipe)", "fit(**query, file=pipe)"]
)
@pytest.mark.parametrize("interrupt", ["os.kill(os.getpid(), signal.SIGINT)", "interrupt_main()"])
def test_ctrl_c_ends_a_call_that_would_never_end(serve, python, tmp_path, call, interrupt):
    """The daemon is frozen, and nothing is written to the pipe."""
    daemon = serve()
    daemon.process.send_signal(signal.SIGSTOP)
    os.mkfifo(tmp_path / "pipe")
    code = f"""
        import os, signal, sys, threading
        from _thread import interrupt_main

        signal.signal(signal.SIGINT, signal.default_int_handler)
        query, pipe = dict(device="h200", threads=256, regs=96, blocks=1), sys.argv[1]
        client = occd.Client(timeout=None)
        try:
            threading.Timer(0.2, lambda: {interrupt}).start()
            client.{call}
        except KeyboardInterrupt:
            os.kill({daemon.process.pid}, signal.SIGCONT)
            print(client.fit(**query).capacity)
    """
    assert python(code, tmp_path / "pipe", env={"OCCD_SOCKET": str(daemon.socket)}) == "264\n"


def test_a_missing_extension_is_named(tmp_path):
    env = {"PYTHONPATH": SOURCE / "client/python", "PATH": tmp_path}
    command = [sys.executable, "-c", "import occd"]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)
    last = result.stderr.splitlines()[-1]
    assert last.startswith("ImportError: ") and "occd/occd_python.abi3.so" in last
