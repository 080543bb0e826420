"""The wire, C, Python and occ offer the same keys, and each names a key in its own way."""

import json
import pickle
import socket
import subprocess
import threading

import msgpack
import occd
import pytest
from harness import BUILD, KERNEL, KERNEL_FLAGS, PATIENCE, occ, occ_json

LINES = subprocess.check_output(BUILD / "tests/bin/wire_keys", text=True).splitlines()
WIRE = {key: json.loads(value) for key, value in map(str.split, LINES)}
# The library reads `environment` from the variables, and `over` is an argument of a sweep.
KEYS = {key: WIRE[key] for key in WIRE.keys() - {"environment", "over", "with"}}
# These become figures before a query is sent.
BUILD_KEYS = "file", "kernel", "exclude", "as_shown"
H100 = {"device": "h100-sxm", **KERNEL}


@pytest.fixture
def daemon(serve, monkeypatch):
    daemon = serve()
    monkeypatch.setenv("OCCD_SOCKET", str(daemon.socket))
    return daemon


@pytest.fixture
def sent(daemon, short_dir, monkeypatch):
    """The arguments of each request that reaches the daemon."""
    requests = []

    def relay(listener):
        with daemon.connect() as wire:
            while True:
                try:
                    client, _ = listener.accept()
                except OSError:
                    return
                with client, client.makefile("rb", buffering=0) as stream:
                    for request in msgpack.Unpacker(stream):
                        requests.append(request[3][0])
                        wire.socket.sendall(msgpack.packb(request))
                        client.sendall(msgpack.packb(wire.receive()))

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(short_dir / "relay"))
        listener.listen()
        monkeypatch.setenv("OCCD_SOCKET", str(short_dir / "relay"))
        thread = threading.Thread(target=relay, args=[listener], daemon=True)
        thread.start()
        yield requests
        occd._shared.close()
        listener.shutdown(socket.SHUT_RDWR)
        thread.join(PATIENCE)


def option(key, value):
    if key == "grid_per_sm":
        return f"--blocks {value}/sm"
    if key == "threads_z":
        return f"--threads 1x1x{value}"
    return f"--{key.replace('_', '-')}" + ("" if value is True else f" {value}")


def test_python_annotates_the_wires_keys_and_no_others():
    assert {*occd.Query.__annotations__} == {*KEYS, *BUILD_KEYS, "programs", "with_"}


def test_each_keyword_goes_through_c_to_its_key(sent):
    for key, value in KEYS.items():
        query = {"device": "t4", key: value}
        with pytest.raises(occd.InvalidQuery):
            occd.fit(**query)
        assert sent[-1] == query


def test_each_key_has_its_option(sent):
    for key, value in KEYS.items():
        if key == "brief":  # it saves a microsecond, which a process would not notice
            continue
        query = f"--device t4 --threads 64 --regs 64 {option(key, value)}"
        occ(f"occupancy --json {query}", status=None)
        assert sent[-1].get(key) == value, key


def test_another_kernel_has_the_same_keys_everywhere(daemon, sent):
    with daemon.connect() as wire:
        errors = {key: wire.refusal("fit", **{"with": [{key: KEYS[key]}]}) for key in KEYS}
    other = {key: KEYS[key] for key in KEYS if "unknown key" not in errors[key].message}
    assert {*occd.Kernel.__annotations__} == {*other, *BUILD_KEYS}
    listed = ",".join(f"{key}={int(value)}" for key, value in other.items())
    occ(f"occupancy --device h100-sxm {KERNEL_FLAGS} --with {listed}", status=2)
    assert sent[-1]["with"] == [other]
    sent.clear()
    with pytest.raises(occd.InvalidQuery):
        occd.occupancy(**H100, with_=[other])
    assert sent[-1]["with"] == [other]


def test_the_querys_as_shown_does_not_vouch_for_another_kernel(sent):
    log = b"ptxas info    : Compiling entry function 'scan' for 'sm_90'\n"
    log += b"ptxas info    : Used 32 registers, used 1 barriers\n"
    scan = {"file": log, "threads": 32, "blocks": 1}
    for as_shown in (True, None):
        occd.fit(**scan, device="h20", as_shown=True, with_=[{**scan, "as_shown": as_shown}])
        assert ("smem_max" in sent[-1]["with"][0]) == (not as_shown)


def test_what_a_binary_told_decides_the_verdict(daemon):
    doubted = occd.fit(**H100, blocks=1, doubt="not linked yet")
    assert doubted.verdict == "uncertain" and "not linked yet" in doubted.notes
    assert occd.fit(**H100, blocks=1, cannot_load="built for sm_80").verdict == "does_not_fit"
    assert occd.fit(**H100, blocks=1, threads_z=64)
    assert occd.fit(**H100, blocks=1, threads_z=128).verdict == "does_not_fit"


@pytest.mark.parametrize(
    ("keywords", "key"),
    [
        ({"sm_margin": 132}, "sm_margin"),
        ({"sm_margin": -1}, "sm_margin"),
        ({"static_smem": 1 << 40}, "static_smem"),
        ({"cu_mode": True}, "cu_mode"),
        ({"device": "mi300x", "mps_percent": 50}, "mps_percent"),
        ({"device": "a100", "cluster": 2, "blocks": 2}, "cluster"),
        ({"device": "h900"}, "device"),
        ({"launch": "eager"}, "launch"),
        ({"doubt": "x" * 256}, "doubt"),
        ({"with_": [{"threads": 0}]}, "with"),
        ({"with_": [{"threads": -1}]}, "with"),
        ({"regs": None}, "regs"),
    ],
)
def test_an_exception_has_its_key(daemon, keywords, key):
    query = {**H100, "blocks": 1, **keywords}
    for ask in (lambda: occd.fit(**query), lambda: occd.fit_many([query])):
        with pytest.raises(occd.Error) as raised:
            ask()
        assert raised.value.key == pickle.loads(pickle.dumps(raised.value)).key == key
        assert key in str(raised.value) and "`" not in str(raised.value)


def test_a_failure_that_is_no_keys_has_none(short_dir):
    with pytest.raises(occd.Unavailable) as raised:
        occd.Client(short_dir / "absent").devices()
    assert raised.value.key is None


def test_each_front_end_spells_an_error(daemon):
    rest = " must be from 0 to 65536, not 70000"
    with daemon.connect() as wire:
        wire.send("fit", **H100, blocks=1, sm_margin=70000)
        assert wire.receive()[2:] == [[1, "`sm_margin`" + rest], None]
    with pytest.raises(occd.InvalidQuery, match=f"^sm_margin{rest}$"):
        occd.fit(**H100, blocks=1, sm_margin=70000)
    assert occ("fit --sm-margin 70000", status=2).stderr == f"occ: --sm-margin{rest}\n"
    assert occ("slurm check sm_margin=70000", status=2).stderr == f"occ: sm-margin{rest}\n"


def test_each_front_end_spells_a_note(daemon):
    (note,) = occd.occupancy(device="mi300x", threads=64, regs=32).notes
    assert "give sgprs," in note
    line = "occupancy --device mi300x --threads 64 --regs 32"
    assert occ_json(line)["notes"] == [note.replace("sgprs", "--sgprs")]
    assert "give --sgprs," in occ(line).stdout


def test_a_users_text_is_no_key(daemon):
    name = "my `sms` card"
    with pytest.raises(occd.UnknownDevice, match=f"'{name}'"):
        occd.device(name)
    assert f"'{name}'" in occ(f"occupancy {KERNEL_FLAGS} --device", name, status=2).stderr


def test_a_name_of_several_cards_has_a_range(daemon):
    assert occd.device("h100").sms < occd.device("h100").sms_max == 132
    assert occd.device("h100-sxm").sms_max is None
