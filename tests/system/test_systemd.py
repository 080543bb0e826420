"""The packages under a real systemd. The tests share one machine, and follow its life in order."""

import json
import re
import shutil
from pathlib import Path

import pytest
from container import Container
from harness import KERNEL_FLAGS, eventually
from realhip import FAKE_KFD, RUNTIMES, Gpu, HipNode
from release import EXAMPLE, EXAMPLE_OUTPUT, QUESTION, bundle, packages, run
from standin import Node, gpu

SOCKET = "/run/occd/occd.sock"
# One of the shapes that are measured at start-up.
LOCAL_FIT = f"occ fit --socket {SOCKET} --threads 256 --regs 96 --blocks 264"

# Set aside for local use, so no driver is behind it: "No such device" means that open got through.
MAJOR = 60
GOT_THROUGH = "No such device or address"

NVIDIA_MODPROBE = f"""#!/bin/sh
echo "$*" >>/lab/modprobe.log
case $* in
'-u -c 0') set -- nvidia-uvm 254 ;;
'-c 255') set -- nvidiactl 255 ;;
'-c '*) set -- "nvidia$2" "$2" ;;
*) exit 0 ;;
esac
[ -e "/dev/$1" ] || mknod -m 666 "/dev/$1" c {MAJOR} "$2"
"""

# The stand-ins keep their logs in /lab. A reload also runs a script in the service's own sandbox.
DROP_IN = """[Service]
ReadWritePaths=/lab
ExecReload=-/bin/sh -c 'sh /lab/look.sh >/lab/node/seen 2>&1'
"""


class Machine(Container):
    def install(self, *names):
        self.run("dpkg --install " + " ".join(f"/lab/{name}.deb" for name in names))

    def configure(self, flags="", more=""):
        """Points the service at the stand-ins, as an admin would edit its settings."""
        lines = [f"{name}={value}" for name, value in self.node.write().items()]
        lines = [line.replace(str(self.shared), "/lab") for line in lines if "MPS" not in line]
        lines += [f'OCCD_FLAGS="--sysroot /lab/node/sysroot {flags}"', more]
        self.write("/etc/default/occd", "\n".join(lines) + "\n")

    def drop_in(self, unit, name, text):
        """Adds to a unit, or with no text takes that back."""
        path = f"/etc/systemd/system/{unit}.d/{name}.conf"
        self.write(path, text)
        self.run("systemctl daemon-reload")

    def restart(self):
        self.run("systemctl reset-failed occd.service; systemctl restart occd")

    def show(self, name, unit="occd.service"):
        return self.output(f"systemctl show --value --property={name} {unit}")

    def status(self):
        return json.loads(self.output(f"occ status --socket {SOCKET} --json", status=None))

    def fit(self):
        return json.loads(self.output(f"{LOCAL_FIT} --json", user="nobody", status=None) or "{}")

    def seen_by_service(self, script):
        (self.shared / "look.sh").write_text(script)
        self.run("systemctl reload occd")
        return (self.node.directory / "seen").read_text()

    def journal(self, options=""):
        return self.output(f"journalctl --sync; journalctl -q -o cat -u occd.service {options}")


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    assert not re.search(rf"^ *{MAJOR} ", Path("/proc/devices").read_text(), re.MULTILINE)
    runtimes = {f"/opt/hip-{release}": library.parent for release, library in RUNTIMES.items()}
    machine = Machine(tmp_path_factory.mktemp("machine"), runtimes)
    for name, path in packages().items():
        shutil.copy(path, machine.shared / f"{name}.deb")
    machine.node = Node(gpu("h100"))
    machine.node.write(machine.shared / "node")
    (machine.node.sysroot / "dev").symlink_to("/dev")
    (machine.node.directory / "seen").touch()
    (machine.node.directory / "seen").chmod(0o666)
    try:
        machine.boot()
        yield machine
    finally:
        machine.power_off()
    assert machine.node.violations() == []


@pytest.fixture(autouse=True)
def journal_for_a_failure(machine):
    yield
    print(machine.output("journalctl --lines=40"))


def test_installing_starts_the_service_on_a_node_without_a_render_group(machine):
    machine.run("groupdel render")
    machine.install(*packages())

    assert machine.output("systemctl is-active occd.socket occd.service").split() == ["active"] * 2
    assert (
        machine.output("systemctl is-enabled occd.socket occd.service").split() == ["enabled"] * 2
    )
    assert machine.output(f"stat -c %U /proc/{machine.show('MainPID')}") == "occd"
    assert {"render", "video"} <= set(machine.output("id -Gn occd").split())
    eventually(lambda: machine.status()["healthy"])
    assert "HEALTHY: 0 GPUs" in machine.output("occ status", user="nobody")
    assert machine.show("ActiveState", "occd-export.timer") == "inactive"
    assert machine.show("UnitFileState", "occd-export.timer") == "disabled"


def test_the_units_are_valid_and_hardened(machine):
    result = machine.run("systemd-analyze verify --man=no /lib/systemd/system/occd*")
    assert result.stdout + result.stderr == ""
    for unit in ("occd.service", "occd-export.service"):
        machine.run(f"systemd-analyze security --threshold=25 {unit}")


def test_any_user_can_ask_through_occ_and_the_library(machine):
    prefix = machine.root / "usr"
    library = next(prefix.glob("lib/*/liboccd.so"))
    run("cc", EXAMPLE, "-idirafter", prefix / "include", library, "-o", machine.shared / "example")
    before = machine.status()["counters"]["fits"]

    assert "FITS" in machine.output(QUESTION, user="nobody")
    assert machine.status()["counters"]["fits"] == before + 1
    assert EXAMPLE_OUTPUT in machine.output("/lab/example h100-sxm", user="nobody")


def test_the_sandboxed_worker_finds_and_measures_a_gpu(machine):
    machine.drop_in("occd.service", "lab", DROP_IN)
    machine.configure()
    machine.restart()

    eventually(lambda: machine.fit().get("basis") == "measured")
    machine.configure("--no-startup-probe")
    assert machine.fit()["verdict"] == "fits"
    assert machine.status()["healthy"]


def test_a_question_starts_a_stopped_service(machine):
    machine.run("systemctl stop occd.service")
    assert machine.show("ActiveState") == "inactive"
    assert machine.show("Result") == "success"

    assert machine.fit()["capacity"] == 264
    assert machine.show("ActiveState") == "active"


def test_the_mig_parted_hook_pauses_but_never_starts_the_service(machine):
    hook = "env -i /usr/libexec/occd/mig-parted-hook"
    machine.run(f"systemctl start occd; {hook} pause")
    assert machine.status()["paused"]
    machine.run(f"{hook} resume")
    assert not machine.status()["paused"]

    machine.run(f"systemctl stop occd.service; {hook} pause; {hook} resume")
    assert machine.show("ActiveState") == "inactive"
    assert not machine.status()["paused"]


def test_only_root_and_the_admin_group_may_rescan(machine):
    machine.run("groupadd gpu-admins; useradd --groups gpu-admins operator1")
    machine.configure("--no-startup-probe --admin-group gpu-admins")
    machine.restart()

    machine.run("occ rescan", user="nobody", status=4)
    machine.run("occ rescan", user="operator1")
    machine.run("occ rescan")
    assert not machine.works("ls /var/lib/occd", user="nobody")


def test_a_reload_looks_again_and_the_journal_has_priorities(machine):
    machine.node.fault("cuInit", "error").write()
    machine.run("systemctl reload occd")
    eventually(lambda: "nvidia: cuInit" in machine.journal("--priority=err"))
    assert "is listening" in machine.journal("--priority=info..info")
    assert "NOT HEALTHY" in machine.output("occ status", status=1)

    pid = machine.show("MainPID")
    machine.node.faults.clear()
    machine.node.write()
    machine.run("systemctl reload occd")
    eventually(lambda: machine.works("occ status"))
    assert machine.show("MainPID") == pid


def test_udev_asks_for_device_nodes_when_the_nvidia_module_is_loaded(machine):
    # A container gets no events, so udev is asked what it would do with a made-up module.
    script = """mount -t tmpfs tmpfs /sys; mkdir -p /sys/module/$0; touch /sys/module/$0/uevent
        SYSTEMD_DEVICE_VERIFY_SYSFS=0 udevadm test --action=add /sys/module/$0"""
    wanted = "SYSTEMD_WANTS=occd-devices.service"

    assert wanted in machine.output(f"unshare --mount sh -ec '{script}' nvidia")
    assert wanted not in machine.output(f"unshare --mount sh -ec '{script}' nvidia_uvm")


def test_a_driver_that_comes_after_the_service_is_found_and_its_nodes_open(machine):
    machine.write("/usr/bin/nvidia-modprobe", NVIDIA_MODPROBE, 0o755)
    machine.run("mount -t tmpfs tmpfs /proc/driver")
    machine.node.fault("cuInit", "error", 100).write()  # no device, as without /dev/nvidiactl
    machine.restart()
    eventually(lambda: any("/dev/nvidia0" in problem for problem in machine.status()["problems"]))
    assert machine.fit().get("verdict") != "fits"
    assert not (machine.shared / "modprobe.log").exists()
    pid = machine.show("MainPID")

    machine.node.faults.clear()
    machine.node.write()
    instance = "/proc/driver/nvidia/capabilities/gpu0/mig/gi1"
    machine.run(f"""cp -r /lab/node/sysroot/proc/driver/nvidia /proc/driver
        mkdir -p {instance}/ci0; touch {instance}/access {instance}/ci0/access
        systemctl start occd-devices.service; umount /proc/driver
        mknod -m 660 /dev/kfd c {MAJOR} 200; chgrp render /dev/kfd""")

    eventually(lambda: machine.fit().get("verdict") == "fits")
    assert (machine.shared / "modprobe.log").read_text().splitlines() == [
        *("-c 0", f"-f {instance}/access", f"-f {instance}/ci0/access", "-c 255", "-u -c 0")
    ]
    opening = "for node in nvidia0 nvidiactl nvidia-uvm kfd; do true <>/dev/$node; done"
    assert machine.seen_by_service(opening).count(GOT_THROUGH) == 4
    assert machine.show("MainPID") == pid

    # The same check does notice a sandbox that shuts the nodes out.
    machine.drop_in("occd.service", "closed", "[Service]\nPrivateDevices=yes\n")
    machine.restart()
    seen = machine.seen_by_service(opening)
    assert "/dev/kfd" in seen and GOT_THROUGH not in seen
    machine.drop_in("occd.service", "closed", "")
    machine.restart()


def test_no_device_node_is_made_where_occd_is_off(machine):
    (machine.shared / "modprobe.log").unlink()
    machine.run("""systemctl stop occd.socket; mount -t tmpfs tmpfs /proc/driver
        cp -r /lab/node/sysroot/proc/driver/nvidia /proc/driver
        systemctl start occd-devices.service; umount /proc/driver""")
    assert machine.show("ConditionResult", "occd-devices.service") == "yes"
    assert not (machine.shared / "modprobe.log").exists()
    machine.run("systemctl start occd")


def test_the_sandbox_shows_what_drivers_read_and_no_more(machine):
    machine.run(
        "mkdir -m 777 /tmp/nvidia-mps /home/somebody /srv/open; mkfifo /tmp/nvidia-mps/control"
    )
    checks = {
        "test -e /tmp/nvidia-mps/control": True,
        "cat /proc/devices": True,
        "ls /proc/driver /sys/class /sys/bus": True,
        "echo worker >/proc/self/comm": True,
        "touch /var/lib/occd/file && rm /var/lib/occd/file": True,
        "mktemp -d | xargs rmdir": True,
        "touch /tmp/file": False,
        "touch /srv/open/file": False,
        "ls /home/somebody": False,
        "cat /proc/1/status": False,
        "unshare --user true": False,
    }
    script = "".join(f"({check}) >/dev/null 2>&1; echo $?\n" for check in checks)
    results = [status == "0" for status in machine.seen_by_service(script).split()]
    machine.run("rm -r /tmp/nvidia-mps")

    assert dict(zip(checks, results, strict=True)) == checks
    networks = machine.output(f"readlink /proc/1/ns/net /proc/{machine.show('MainPID')}/ns/net")
    assert len(set(networks.split())) == 2


@pytest.fixture(params=RUNTIMES)
def real_hip(machine, request):
    """Runs the unit as it is shipped, on a release of AMD's own runtime. Gives that release."""
    release, libraries = request.param, f"/opt/hip-{request.param}"
    settings = HipNode(release, Gpu("gfx90a", 104)).write(machine.shared / "hip")
    del settings["HOME"], settings["TMPDIR"]  # these are the unit's to give
    settings["LD_PRELOAD"] = shutil.copy(FAKE_KFD, machine.shared)
    settings["LD_LIBRARY_PATH"] = libraries
    settings["OCCD_FLAGS"] = "--sysroot /lab/hip/sysroot --no-startup-probe --db /var/lib/occd/hip"
    lines = "".join(f'{name}="{value}"\n' for name, value in settings.items())
    machine.write("/etc/default/occd", lines.replace(str(machine.shared), "/lab"))
    # Debian's runtimes lie beside a glibc, which needs its own loader.
    loaders = "".join(
        f"BindReadOnlyPaths={libraries}/{loader.name}:{loader}\n"
        for loader in RUNTIMES[release].parent.glob("ld-linux*")
    )
    machine.drop_in("occd.service", "lab", f"[Service]\n{loaders}")
    machine.restart()
    yield release
    machine.drop_in("occd.service", "lab", DROP_IN)
    machine.configure("--no-startup-probe")
    machine.restart()


def test_a_probe_gets_through_every_call_of_the_real_hip(machine, real_hip):
    """No kernel runs, so the census counts nothing and the sum is 0."""
    assert f"HIP {real_hip}." in machine.output("occ devices --json", user="nobody")
    census = machine.run("occ probe capacity --force", status=1).stderr
    assert re.search(r"count makes no sense: 0 of \d+ blocks ran", census)

    result = machine.run("occ probe reduce --force --n 100000 --json", status=None)
    if real_hip == "5.2":
        assert "a cooperative launch from a module needs HIP 5.5" in result.stderr
    else:
        reduction = json.loads(result.stdout)["reduce"]
        assert (reduction["blocks"], reduction["sum"]) == (8 * 104, 0)
        assert reduction["copy_gbps"] > 0  # the probe's last step
    assert machine.output("find /run/occd-tmp /var/lib/occd -mindepth 1 -type d") == ""


def test_a_client_waits_out_a_crash(machine):
    pid = machine.show("MainPID")
    machine.run(f"kill -KILL {pid}")
    eventually(lambda: machine.show("MainPID") != pid)

    assert machine.fit()["basis"] == "measured"
    assert machine.show("NRestarts") == "1"


def test_the_watchdog_ends_a_freeze(machine):
    assert machine.show("WatchdogUSec") == "30s"
    machine.drop_in("occd.service", "watchdog", "[Service]\nWatchdogSec=3\n")
    machine.restart()
    first_sign = machine.show("WatchdogTimestampMonotonic")
    eventually(lambda: machine.show("WatchdogTimestampMonotonic") != first_sign)

    pid = machine.show("MainPID")
    machine.run(f"kill -STOP {pid}")
    machine.drop_in("occd.service", "watchdog", "")
    eventually(lambda: machine.show("MainPID") not in (pid, "0"))
    assert "Watchdog timeout" in machine.journal()
    assert machine.fit()["verdict"] == "fits"


def test_a_bad_flag_is_named_and_can_be_mended(machine):
    machine.configure("--no-such-flag")
    machine.run("systemctl reset-failed occd.service; systemctl restart occd", status=1)
    assert machine.show("ActiveState") == "failed"
    assert "unknown option '--no-such-flag'" in machine.journal()

    # A client starts it again and again, until systemd closes the socket.
    machine.run(LOCAL_FIT, status=4)
    eventually(lambda: machine.show("ActiveState", "occd.socket") == "failed")
    machine.configure("--no-startup-probe")
    machine.run("systemctl reset-failed 'occd.*'; systemctl restart occd")
    assert machine.fit()["verdict"] == "fits"


def test_the_timer_writes_an_export_that_anyone_can_place_on(machine):
    machine.drop_in("occd-export.timer", "prompt", "[Timer]\nRandomizedDelaySec=0\n")
    machine.run("systemctl enable --now occd-export.timer")
    path = machine.root / "var/lib/occd-export/gpu17.json"
    eventually(path.exists)
    export = json.loads(path.read_text())
    assert export["expires"] - export["time"] == 15 * 60
    eventually(lambda: "4min" in machine.output("systemctl list-timers occd-export.timer"))

    place = f"occ place --inventory /var/lib/occd-export {KERNEL_FLAGS} --blocks 264 --json"
    assert [f["node"] for f in json.loads(machine.output(place, user="nobody"))["fits"]] == [
        "gpu17"
    ]


def test_the_export_follows_its_settings_and_lapses_with_the_service(machine):
    machine.run("install -d -o occd '/srv/our inventory'")
    settings = (
        'OCCD_EXPORT_DIR="/srv/our inventory"\nOCCD_EXPORT_TTL=2h\nOCCD_EXPORT_FLAGS=--node n1'
    )
    machine.configure("--no-startup-probe", settings)
    machine.run("systemctl start occd-export.service")
    path = machine.root / "srv/our inventory/gpu17.json"
    text = path.read_text()
    export = json.loads(text)
    assert (export["node"], export["expires"] - export["time"]) == ("n1", 2 * 3600)

    machine.run("systemctl stop occd.socket")
    machine.run("systemctl start occd-export.service", status=1)
    assert path.read_text() == text
    machine.run("systemctl reset-failed; systemctl start occd")


def test_an_upgrade_keeps_the_cache_the_settings_and_the_socket(machine):
    machine.run("""cd /lab; dpkg-deb --raw-extract occd.deb newer
        sed -i 's/^Version: .*/&.1/' newer/DEBIAN/control; dpkg-deb -Znone --build newer""")
    kept = f"occ probe history --json; cat /etc/default/occd; stat -c '%i %z' {SOCKET}"
    machine.run("occ rescan")
    before, pid = machine.output(kept), machine.show("MainPID")

    machine.install("newer")

    assert machine.show("MainPID") not in (pid, "0")
    eventually(lambda: machine.output(kept) == before)
    eventually(lambda: machine.fit()["basis"] == "measured")
    assert machine.show("UnitFileState", "occd-export.timer") == "enabled"


def test_it_starts_at_boot_and_a_pause_outlasts_a_power_cut(machine):
    machine.run("occ pause")
    machine.power_off()
    machine.node.clear_calls()
    machine.boot()

    assert machine.show("ActiveState") == "active"
    assert "PAUSED" in machine.output("occ status", status=1)
    assert machine.node.calls() == []
    machine.run("occ resume")
    assert machine.fit()["basis"] == "measured"


def test_removal_keeps_the_cache_and_purging_leaves_nothing(machine):
    machine.run("dpkg --remove occd")
    assert machine.output("systemctl list-units --plain --no-legend --state=active 'occd*'") == ""
    assert not machine.works("grep -qsx occd /proc/[0-9]*/comm")
    assert not machine.works(f"test -e {SOCKET}")
    assert (machine.root / "var/lib/occd/occd.db").exists()

    machine.run("rm -r /etc/systemd/system/occd*.d; dpkg --purge " + " ".join(packages()))
    assert machine.output("find /etc /usr /var/lib -name '*occd*'") == ""


def test_the_bundle_is_a_service_too_when_unpacked_in_usr_local(machine):
    shutil.copy(bundle(), machine.shared / "bundle.tar.gz")
    machine.configure("--no-startup-probe")
    machine.run("""userdel occd
        tar -C /usr/local --strip-components=1 --no-overwrite-dir -xf /lab/bundle.tar.gz
        systemd-sysusers; systemctl daemon-reload
        systemctl enable --now occd.socket occd.service""")

    assert machine.output(f"readlink /proc/{machine.show('MainPID')}/exe") == "/usr/local/bin/occd"
    assert machine.fit()["verdict"] == "fits"
