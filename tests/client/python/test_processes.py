"""The service and the private daemon, threads and forks."""

import gc
import os
import pickle
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import occd
import pytest
from harness import BUILD, KERNEL, KERNEL_FLAGS, eventually, occ, occ_json
from standin import Node, gpu

H100 = {"device": "h100-sxm", **KERNEL}


def children():
    """This process's private daemons, dead or alive."""
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            pid, name, _, parent = path.read_text().split()[:4]
        except OSError:
            continue
        if name == "(occd)" and parent == str(os.getpid()):
            found.append(int(pid))
    return found


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


@pytest.fixture(params=["service", "private"])
def either_daemon(request, serve, monkeypatch):
    if request.param == "service":
        monkeypatch.setenv("OCCD_SOCKET", str(serve().socket))


def test_one_private_daemon_serves_until_it_is_closed():
    with occd.Client() as client:
        assert children() == []
        assert client.fit(**H100, blocks=264)
        [daemon] = children()
        assert not client.fit(**H100, blocks=265)
        assert children() == [daemon]
        assert os.getpgid(daemon) != os.getpgid(0)
    assert children() == []
    assert client.fit(**H100, blocks=264)
    del client
    gc.collect()
    assert children() == []


def test_an_open_process_learns_of_a_probe_with_its_next_answer(tmp_path, monkeypatch):
    node = Node(gpu("h100", lost_blocks_per_sm=1))
    for name, value in node.write(tmp_path / "node").items():
        monkeypatch.setenv(name, value)
    assert occd.fit(**KERNEL, blocks=264)
    [daemon] = children()
    occ(f"probe capacity {KERNEL_FLAGS}", status=1)
    answer = occd.fit(**KERNEL, blocks=264)
    assert not answer and answer.capacity == 132 and children() == [daemon]
    assert occ_json(f"fit {KERNEL_FLAGS} --blocks 264", status=None)["capacity"] == 132


def test_the_private_daemon_holds_none_of_the_jobs_files():
    reading, writing = os.pipe()
    os.set_inheritable(writing, True)
    assert occd.fit(**H100, blocks=1)
    os.close(writing)
    os.set_blocking(reading, False)
    assert os.read(reading, 1) == b""
    os.close(reading)


def test_a_private_daemon_that_died_is_replaced():
    assert occd.fit(**H100, blocks=1)
    [first] = children()
    os.kill(first, signal.SIGKILL)
    assert occd.fit(**H100, blocks=1)
    [second] = children()
    assert second != first


@pytest.mark.root
def test_the_service_is_used_where_there_is_one(serve, python):
    run = f"mount -t tmpfs none /run && mkdir /run/occd && ln -s {serve(gpu('h20')).socket} "
    before = "unshare", "--mount", "sh", "-c", run + '/run/occd/occd.sock && exec "$@"', "sh"
    assert python("print(occd.occupancy(threads=256, regs=96).capacity)", before=before) == "156\n"


def test_a_named_socket_that_is_absent_is_an_error(short_dir, monkeypatch):
    client = pickle.loads(pickle.dumps(occd.Client(short_dir / "named")))
    with pytest.raises(occd.Unavailable, match="named"):
        client.devices(catalog=True)
    monkeypatch.setenv("OCCD_SOCKET", str(short_dir / "variable"))
    with pytest.raises(occd.Unavailable, match="variable"):
        occd.devices(catalog=True)
    assert children() == []


def test_a_missing_program_is_named(python, tmp_path):
    (tmp_path / "lib/occd").mkdir(parents=True)
    for name in "liboccd.so.0", "liboccd-inspect.so.0", "occd/occd_python.abi3.so":
        shutil.copy(BUILD / "lib" / name, tmp_path / "lib" / name)
    code = """
        try:
            occd.devices(catalog=True)
        except occd.Unavailable as error:
            print(error)
    """
    env = {"PATH": str(tmp_path), "LD_LIBRARY_PATH": str(tmp_path / "lib")}
    assert "occd cannot be started" in python(code, env=env)


def test_a_frozen_service_times_out(serve):
    daemon = serve()
    daemon.process.send_signal(signal.SIGSTOP)
    with occd.Client(daemon.socket, timeout=0.05) as client, pytest.raises(TimeoutError):
        client.fit(**H100, blocks=1)


def test_a_private_daemon_that_times_out_is_ended(tmp_path, monkeypatch):
    node = Node(gpu("h100")).fault("cuInit", "hang")
    for name, value in node.write(tmp_path / "node").items():
        monkeypatch.setenv(name, value)
    with pytest.raises(occd.Timeout):
        occd.Client(timeout=0.3).devices()
    assert children() == []


def test_the_job_never_loads_a_gpu_library(python, tmp_path):
    node = Node(gpu("h100"), gpu("mi300x"))
    code = """
        import os
        assert [device.sms for device in occd.devices()] == [132, 304]
        with open("/proc/self/maps") as maps:
            assert not [line for line in maps if "libcuda" in line or "libamdhip" in line]
        print(os.getpid())
    """
    job = int(python(code, env=node.write(tmp_path / "node")))
    callers = {pid for pid, _ in node.log()}
    assert callers and job not in callers


@pytest.mark.parametrize("ending", ["pass", "os._exit(0)"])
def test_the_private_daemon_ends_with_the_job(python, ending):
    code = f"""
        import os
        from pathlib import Path
        occd.devices(catalog=True)
        print(Path(f"/proc/self/task/{{os.getpid()}}/children").read_text(), flush=True)
        {ending}
    """
    daemon = int(python(code))
    eventually(lambda: not is_running(daemon))


def test_threads_get_their_own_answers(either_daemon):
    def ask(sms):
        return {occd.occupancy(**H100, sms=sms).capacity for _ in range(50)}

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(ask, range(1, 33))) == [{2 * sms} for sms in range(1, 33)]


def test_forks_among_busy_threads_get_their_own_answers(either_daemon, python):
    code = """
        import os, threading

        def ask(sms, times):
            for _ in range(times):
                answer = occd.occupancy(device="h200", threads=256, regs=96, sms=sms)
                assert answer.capacity == 2 * sms

        def keep_asking(sms):
            while not done:
                ask(sms, 1)

        done = False
        threads = [threading.Thread(target=keep_asking, args=[sms]) for sms in (100, 101)]
        for thread in threads:
            thread.start()
        children = []
        for sms in range(1, 9):
            ask(102, 5)
            children.append(os.fork())
            if children[-1] == 0:
                ask(sms, 50)
                os._exit(0)
        done = True
        for thread in threads:
            thread.join()
        print(*(os.waitpid(child, 0)[1] for child in children))
    """
    assert python(code).split() == ["0"] * 8


def test_a_child_that_exits_leaves_its_parents_daemon(python):
    code = """
        import os, sys
        from pathlib import Path

        def daemon():
            occd.devices(catalog=True)
            return int(Path(f"/proc/self/task/{os.getpid()}/children").read_text())

        before = daemon()
        if (child := os.fork()) == 0:
            sys.exit(daemon() == before)
        print(os.waitpid(child, 0)[1], daemon() == before)
    """
    assert python(code).split() == ["0", "True"]


def test_a_closed_standard_stream_is_not_reused(python):
    code = """
        import os
        os.close(0)
        answer = occd.fit(device="h20", threads=256, regs=96, blocks=156)
        print(answer.verdict, os.path.exists("/proc/self/fd/0"))
    """
    assert python(code).split() == ["fits", "False"]


def test_the_private_daemon_uses_the_rocm_of_pip(python, tmp_path):
    node = Node(gpu("mi210"))
    env = node.write(tmp_path / "node")
    (tmp_path / "site/_rocm_sdk_core").mkdir(parents=True)
    (tmp_path / "site/_rocm_sdk_core/__init__.py").write_text("raise ImportError")
    (tmp_path / "node/lib").rename(tmp_path / "site/_rocm_sdk_core/lib")
    code = "import sys; sys.path.append(sys.argv[1]); print(occd.devices()[0].arch)"
    assert python(code, tmp_path / "site", env=env) == "gfx90a\n"


def test_an_ordinal_of_a_missing_gpu_is_an_error(serve):
    daemon = serve(gpu("h100", unlisted=True), gpu("h100"))
    kernel = {"threads": 256, "regs": 96, "blocks": 1}
    with occd.Client(daemon.socket) as client:
        assert client.fit(device=1, **kernel).device == daemon.node.devices[1].uuid
        with pytest.raises(occd.NoGPU, match="is missing"):
            client.fit(**kernel)
