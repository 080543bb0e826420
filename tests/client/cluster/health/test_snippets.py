"""The health checks, each run as its host program's source says that it runs them."""

import json
import os
import subprocess

import pytest
import yaml
from harness import BUILD, SOURCE, eventually
from machine import ONE_SHAPE, is_alive, verdict, worker_in
from standin import gpu, mig

HEALTH, LIBEXEC = SOURCE / "client/cluster/health", BUILD / "libexec/occd"


@pytest.fixture
def daemon(serve):
    daemon = serve(gpu("h100"))
    daemon.settle()
    return daemon


def run(command, **env):
    """Nothing of the test's environment goes along but its sanitizers' settings."""
    env |= {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
    return subprocess.run(command, env=env, capture_output=True, text=True)


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


class Slurm:
    """Stands in for scontrol. tests/system/ runs the program under a real slurmd."""

    def __init__(self, directory, daemon):
        self.directory, self.daemon = directory, daemon
        script(
            directory / "scontrol",
            f'cd {directory}; if [ "$1" = show ]; then cat record; else echo "$*" >>updates; fi',
        )

    def check(self, *arguments, reason=None, gres="gpu:h100:1(S:0)"):
        """Gives the exit status and the changes to the node."""
        record = f"NodeName=n1 Arch=x86_64\n   Gres={gres}\n   State=IDLE\n"
        record += f"   Reason={reason} [root@2026-01-01T00:00:00]\n" if reason else ""
        (self.directory / "record").write_text(record)
        (self.directory / "updates").write_text("")
        result = run(
            [LIBEXEC / "slurm-health-check", *arguments],
            SLURMD_NODENAME="n1",
            PATH=self.directory,
            OCCD_SOCKET=self.daemon.socket,
        )
        return result.returncode, (self.directory / "updates").read_text().splitlines()


@pytest.fixture
def slurm(tmp_path, daemon):
    return Slurm(tmp_path, daemon)


SHORT = "occd: found 1 GPU, expected 2"
DRAIN = f"update nodename=n1 state=drain reason={SHORT}"


def test_slurm_drains_with_the_cause_and_returns_the_node(slurm):
    assert slurm.check() == (0, [])
    assert slurm.check("--expect-gpus=2") == (1, [DRAIN])
    assert slurm.check("--expect-gpus=2", reason=SHORT) == (1, [])
    assert slurm.check("--expect-gpus=2", reason="occd: an earlier cause") == (1, [DRAIN])
    assert slurm.check(reason=SHORT) == (0, ["update nodename=n1 state=undrain"])


@pytest.mark.parametrize("reason", ["new fans", "NHC: occd: down", "occd is to be upgraded"])
def test_slurm_leaves_anothers_drain_alone(slurm, reason):
    assert slurm.check(reason=reason) == (0, [])
    assert slurm.check("--expect-gpus=2", reason=reason) == (1, [])


@pytest.mark.parametrize(
    ("gres", "drains"),
    [("(null)", 0), ("gpumem:no_consume:80G", 0), ("gpu", 1), ("nic:2,gpu:8,shard:32", 1)],
)
def test_slurm_needs_occd_only_on_nodes_with_gpus(slurm, gres, drains):
    slurm.daemon.stop()
    status, updates = slurm.check(gres=gres)
    assert (status, len(updates)) == (drains, drains)


def test_slurm_drains_nothing_for_a_mistyped_argument(slurm):
    assert slurm.check("--expect=gpus") == (2, [])


def nhc(daemon, check):
    """NHC sources its scripts under these options, and with -a its die() returns 0."""
    program = 'set -f; shopt -s extglob nullglob; die() { echo "$@"; }; . "$0"; eval "$1"'
    result = run(
        ["/bin/bash", "-c", program, HEALTH / "occd.nhc", check],
        PATH=f"{BUILD}/bin:/usr/bin:/bin",
        OCCD_SOCKET=daemon.socket,
    )
    return result.returncode, result.stdout + result.stderr


def test_nhc_gets_the_cause(daemon):
    assert nhc(daemon, "check_occd --expect-gpus 1") == (0, "")
    assert nhc(daemon, "check_occd --expect-gpus 8") == (
        1,
        "1 check_occd:  found 1 GPU, expected 8\n",
    )


def test_node_problem_detectors_rule(daemon):
    config = json.loads((HEALTH / "node-problem-detector.json").read_text())
    (rule,), (condition,), limits = config["rules"], config["conditions"], config["pluginConfig"]
    # What it requires before it starts.
    assert config["plugin"] == "custom" and os.path.exists(rule["path"])
    assert (rule["type"], rule["condition"]) == ("permanent", condition["type"])
    assert int(rule["args"][-1]) < int(limits["timeout"].removesuffix("s"))

    def invoke():
        result = run([rule["path"], *rule["args"]], PATH=BUILD / "bin", OCCD_SOCKET=daemon.socket)
        assert 0 < len(result.stdout.strip()) <= limits["max_output_length"]
        return result.returncode

    assert invoke() == 0
    daemon.stop()
    assert invoke() == 1


def hooks(daemon, *names, **env):
    """Runs those of the hooks file. Gives whether all passed."""
    listed = yaml.safe_load((HEALTH / "mig-parted-hooks.yaml").read_text())["hooks"]
    commands = [
        [BUILD / hook["command"].removeprefix("/usr/"), *hook["args"]]
        for name in names
        for hook in listed[name]
    ]
    return all(run(c, OCCD_SOCKET=daemon.socket, **env).returncode == 0 for c in commands)


def is_paused(daemon):
    return daemon.call("status")["paused"]


def test_mig_parted_finds_no_worker_and_leaves_occd_up_to_date(daemon):
    daemon.node.fault("cuModuleLoad*", "hang").write()
    with daemon.connect() as wire:
        wire.send("probe", **ONE_SHAPE)
        worker = worker_in(daemon.node, "cuModuleLoadData")
        assert hooks(daemon, "pre-apply-mode", "pre-apply-config")
        assert is_paused(daemon) and not is_alive(worker)
    daemon.node.devices = [mig("h100", ("3g.40gb", 60))]
    daemon.node.write()
    assert hooks(daemon, "apply-exit")
    assert [verdict(daemon, blocks) for blocks in (120, 121)] == ["fits", "does_not_fit"]


def test_mig_parted_keeps_an_admins_pause(daemon):
    assert hooks(daemon, "pre-apply-config", "apply-exit") and not is_paused(daemon)
    daemon.call("pause")
    assert hooks(daemon, "pre-apply-config", "apply-exit") and is_paused(daemon)


def test_mig_parted_is_not_failed_by_occd(daemon):
    daemon.node.fault("cuInit", "error", 802).write()
    assert hooks(daemon, "pre-apply-mode", "apply-exit") and not is_paused(daemon)
    daemon.stop()
    daemon.node.clear_calls()
    assert hooks(daemon, "pre-apply-mode", "apply-exit") and daemon.node.calls() == []


def test_mig_parted_ends_a_pause_that_an_earlier_run_could_not(daemon):
    assert hooks(daemon, "pre-apply-config")
    daemon.stop()
    assert hooks(daemon, "apply-exit")
    daemon.start()
    eventually(lambda: is_paused(daemon))
    assert hooks(daemon, "apply-exit") and not is_paused(daemon)


def test_mig_parted_does_not_wait_for_a_service_that_waits_for_it(daemon, tmp_path):
    script(tmp_path / "systemctl", '[ "$3" = occd.socket ]')
    assert hooks(daemon, "pre-apply-mode", PATH=tmp_path) and not is_paused(daemon)
