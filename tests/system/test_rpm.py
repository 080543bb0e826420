"""The RPMs, installed by rpm under a real systemd. The tests follow one machine's life in order."""

import shutil

import pytest
from container import Container
from harness import eventually
from release import QUESTION, rpms

SOCKET = "/run/occd/occd.sock"
# rpm's database does not know this Debian's own packages.
RPM = "cd /lab; rpm --nodeps --force-debian"


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    machine = Container(tmp_path_factory.mktemp("machine"))
    for name, path in rpms().items():
        shutil.copy(path, machine.shared / f"{name}.rpm")
    try:
        machine.boot()
        yield machine
    finally:
        machine.power_off()


def daemon(machine):
    return machine.output("systemctl show --value --property=MainPID occd")


def test_installing_starts_the_service(machine):
    assert "warning" not in machine.run(f"{RPM} --install *.rpm").stderr  # as of a failed script

    for state in "active", "enabled":
        assert machine.output(f"systemctl is-{state} occd.socket occd").split() == [state] * 2
    assert machine.output(f"stat -c %U /proc/{daemon(machine)}") == "occd"
    assert "FITS" in machine.output(f"{QUESTION} --socket {SOCKET}", user="nobody")
    assert machine.output(f"{RPM} --verify {' '.join(rpms())}") == ""
    machine.run("systemctl start occd-export.service; test -s /var/lib/occd-export/gpu17.json")


def test_an_upgrade_restarts_the_daemon_and_keeps_the_settings_and_the_socket(machine):
    machine.run("echo OCCD_FLAGS=--no-startup-probe >>/etc/default/occd")
    kept = f"cat /etc/default/occd; stat -c '%i %z' {SOCKET}"
    before, pid = machine.output(kept), daemon(machine)

    machine.run(f"{RPM} --reinstall *.rpm")

    assert daemon(machine) not in (pid, "0")
    assert machine.output(kept) == before
    assert machine.output("systemctl is-enabled occd") == "enabled"
    eventually(lambda: machine.works(f"occ status --socket {SOCKET}"))


def test_erasing_stops_it_and_keeps_the_cache_and_the_settings(machine):
    machine.run(f"systemctl enable --now occd-export.timer; {RPM} --erase {' '.join(rpms())}")

    assert machine.output("systemctl list-units --plain --no-legend --state=active 'occd*'") == ""
    assert machine.output("find /etc /usr -name '*occd*'") == "/etc/default/occd.rpmsave"
    assert (machine.root / "var/lib/occd/occd.db").exists()
