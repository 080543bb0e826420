"""A real slurmctld with a slurmd and an occd for each node, in private namespaces."""

import os
import shlex
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from harness import BUILD, PATIENCE, Daemon, eventually

USER = 65534
# One for each release that is to be tested, oldest first. The slower tests may take only the last.
ROOTS = [Path(root) for root in os.environ["OCCD_SLURM_ROOTS"].split(":")]
THOROUGH = "OCCD_SLURM_THOROUGH" in os.environ
SLOW_ROOTS = ROOTS if THOROUGH else ROOTS[-1:]
REQUEUE_DELAY = 5  # the least that Slurm takes, in seconds
REPORT = "echo RAN $SLURMD_NODENAME ${CUDA_VISIBLE_DEVICES:--} ${OCCD_MAX_GRID:--}"

# The first process of the namespaces. When its input closes, all others end with it.
HOLDER = """
hostname lab
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # with 127.0.0.1 alone, getaddrinfo resolves nothing
mount -t overlay -o "lowerdir=$1/usr:/usr" overlay /usr  # Slurm, with the libraries of its suite
mount -t tmpfs -o mode=755 none /run
sed 's|^\\(nobody:.*\\):.*:.*|\\1:/:/bin/sh|' /etc/passwd >/run/passwd  # --export=NONE logs in
mount --bind /run/passwd /etc/passwd
mount -t tmpfs -o mode=755 none /dev
mkdir /dev/dri
for name in null nvidia{0..7} dri/renderD{128,129}; do mknod -m 666 /dev/$name c 1 3; done
mknod -m 666 /dev/urandom c 1 9
echo ready
read -r
"""

SLURM_CONF = """
ClusterName=lab
SlurmctldHost=lab(127.0.0.1)
SlurmUser=root
AuthInfo=socket={top}/munge.socket,cred_expire={delay}
StateSaveLocation={top}/state
SlurmdSpoolDir={top}/spool-%n
SlurmctldPidFile={top}/slurmctld.pid
SlurmdPidFile={top}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
MessageTimeout=60
GresTypes=gpu,mps,shard
JobSubmitPlugins=lua
PlugStackConfig={top}/plugstack.conf
"""


def fit(blocks):
    """An SM has 65,536 registers, and so holds two of these blocks."""
    return f"--occd-fit=threads=256,regs=96,smem=48K,blocks={blocks}"


def reports(output):
    return sorted(line[4:] for line in output.splitlines() if line.startswith("RAN "))


def suite_of(root):
    return root.parent.name


@contextmanager
def running(nodes, partitions, **options):
    with tempfile.TemporaryDirectory(prefix="occd-") as name:
        os.chmod(name, 0o755)
        cluster = Cluster(Path(name), nodes, partitions, **options)
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()


def detected_gpus(node):
    """Slurm's fake_gpus.conf, with what its NVML plugin would find. Only instances get a UUID."""
    found = []
    for card in node.devices:
        name = card.name.lower().replace(" ", "_")
        found += [] if card.mig else [(name, "(null)", "")]
        found += [
            (f"{name.split('-')[0]}_{part.name.split()[-1]}", part.uuid, ",env_uuid")
            for part in card.instances
        ]
    return "".join(
        f"{name}|4|0-3|(null)|/dev/nvidia{i}|{uuid}|nvidia_gpu_env{flag}\n"
        for i, (name, uuid, flag) in enumerate(found)
    )


class Cluster:
    """`nodes` gives each name a standin.Node, its features, and a shared GRES such as mps:200 or
    occ's option --shards=4.

    `settings` are more lines for slurm.conf, with {top} for the cluster's folder, and `gres_lines`
    for gres.conf. `gres` gives nodes another Gres= than occ exports. `programs` are scripts for
    the folder, by name.
    """

    def __init__(
        self,
        top,
        nodes,
        partitions,
        settings="",
        gres=None,
        gres_lines="",
        programs=None,
        root=ROOTS[0],
    ):
        self.top, self.nodes, self.partitions = top, nodes, partitions
        self.settings, self.gres, self.root = settings, gres or {}, root
        for name, text in (programs or {}).items():
            (top / name).write_text(text)
            (top / name).chmod(0o755)
        self.gres_lines = gres_lines
        self.plugin = top / "occd/lib/occd/spank_occd.so"
        self.inventory, self.home = top / "inventory", top / "home"
        self.daemons, self.servers, self.holder = {}, [], None
        self.env = {
            "PATH": "/usr/bin:/usr/sbin",
            "SLURM_CONF": f"{top}/slurm.conf",
            "HOME": str(self.home),
        }

    def start(self):
        self._install()
        for name, (node, _, _) in self.nodes.items():
            node.write(self.top / name / "node")
            self.daemons[name] = Daemon(self.top / name, node).start()
            self.export(name)
        self._configure()
        self._enter_namespaces()
        self.build_plugin()
        self.set_plugin()
        self._start_slurm()

    def stop(self):
        if self.holder:
            self.holder.communicate("\n", timeout=PATIENCE)
        for server in self.servers:
            server.wait(PATIENCE)
        for daemon in self.daemons.values():
            daemon.stop()

    def tidy(self):
        """Undoes a test. Whatever its jobs did, every node must be left in service."""
        self.set_plugin()
        self.run(f"scancel -u {USER}")
        for name, daemon in self.daemons.items():
            if not daemon.process:
                daemon.start()
            self.export(name)
        assert self.run("sinfo -hR") == ""
        eventually(lambda: self.idle_nodes() == set(self.nodes) and not self.run("squeue -h"))

    def export(self, name):
        self.daemons[name].occ(f"export --node {name} --output {self.inventory}/{name}.json")

    def build_plugin(self, *options, **more):
        return self.run(f"{self.top}/occd/share/occd/slurm/build-plugin", *options, user=0, **more)

    def set_plugin(self, more="", need="optional", plugin=None):
        (self.top / "plugstack.conf").write_text(
            f"{need} {plugin or self.plugin} "
            f"inventory={self.inventory} socket={self.top}/%n/s wait=0 {more}\n"
        )

    def run(self, line, *more, status=0, user=USER, env=None):
        """Runs a command in the user's home, and returns all that it printed."""
        result = subprocess.run(
            [*self._nsenter(user), *shlex.split(line), *map(str, more)],
            env={**self.env, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=2 * PATIENCE,
        )
        assert status in (None, result.returncode), (result.returncode, result.stdout)
        return result.stdout

    def submit(self, options, script, **more):
        """Returns the job's id."""
        return self.run(f"sbatch --parsable {options} --wrap", script, **more).split()[-1]

    def srun(self, options, **more):
        return reports(self.run(f"srun {options} sh -c", REPORT, **more))

    def refusal(self, options):
        output = self.run(f"sbatch {options} --wrap true", status=1)
        assert self.run("squeue -h") == ""
        return output

    def release(self):
        """Such as (24, 11)."""
        return tuple(map(int, self.run("sinfo --version").split()[-1].split(".")[:2]))

    @contextmanager
    def closed(self, device_file):
        """As ConstrainDevices closes a GPU to the jobs that do not have it."""
        self.run(f"chmod 600 {device_file}", user=0)
        try:
            yield
        finally:
            self.run(f"chmod 666 {device_file}", user=0)

    def job(self, job):
        words = self.run(f"scontrol -o show job {job}").split()
        return dict(word.split("=", 1) for word in words if "=" in word)

    def outcome(self, job):
        """Waits for a batch job, and returns its state and its output."""
        eventually(lambda: not self.run(f"squeue -h -j {job}"))
        return self.job(job)["JobState"], (self.home / f"slurm-{job}.out").read_text()

    def idle_nodes(self):
        return set(self.run("sinfo -hr -N -t idle -o %N", status=None).split())

    def _install(self):
        """Where any user can reach it. The prefix is moved, as a site may move it."""
        # Installing also writes to the build, which other clusters share.
        command = ["flock", BUILD, "cmake", "--install", BUILD, "--component", "runtime"]
        subprocess.run(
            [*command, "--prefix", self.top / "first"], check=True, stdout=subprocess.PIPE
        )
        (self.top / "first").rename(self.top / "occd")
        shutil.copy(self.top / "occd/share/occd/slurm/job_submit.lua", self.top)
        self.inventory.mkdir()
        self.home.mkdir()
        os.chown(self.home, USER, USER)

    def _configure(self):
        slurm, gres = [(SLURM_CONF + self.settings).format(top=self.top, delay=REQUEUE_DELAY)], []
        for port, (name, (node, features, shared)) in enumerate(self.nodes.items(), 7001):
            option, shared = (shared, "") if shared.startswith("--") else ("", shared)
            lines = self.daemons[name].occ(f"export --format slurm --node {name} {option}").stdout
            node_line, gres_lines = lines.split("# gres.conf")
            if name in self.gres:
                node_line = f"NodeName={name} Gres={self.gres[name]}"
            slurm.append(
                f"{node_line.strip()}{shared and ',' + shared} Features={features} CPUs=4 "
                f"NodeHostname=lab NodeAddr=127.0.0.1 Port={port}"
            )
            # Each slurmd has its own folder, since Slurm looks for fake_gpus.conf by no other path.
            for file in ("slurm.conf", "gres.conf", "cgroup.conf"):
                (self.top / name / file).symlink_to(self.top / file)
            if "AutoDetect=nvml" in gres_lines:
                (self.top / name / "fake_gpus.conf").write_text(detected_gpus(node))
            else:
                gres.append(gres_lines)
            if shared:
                gres.append(f"NodeName={name} Name={shared.replace(':', ' Count=')}")
        slurm += [f"PartitionName={partition}" for partition in self.partitions]
        (self.top / "slurm.conf").write_text("\n".join(slurm) + "\n")
        (self.top / "gres.conf").write_text("\n".join(gres) + "\n" + self.gres_lines)
        # Slurm 22.05 needs no cgroups as it is, and does not know this value.
        has_switch = suite_of(self.root) != "slurm-bookworm"
        (self.top / "cgroup.conf").write_text("CgroupPlugin=disabled\n" if has_switch else "")

    def _enter_namespaces(self):
        namespaces = ["--net", "--uts", "--mount", "--pid", "--fork", "--mount-proc"]
        self.holder = subprocess.Popen(
            ["unshare", *namespaces, "--kill-child", "bash", "-ec", HOLDER, "holder", self.root],
            env=self.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self.holder.stdout.readline() == "ready\n"

    def _nsenter(self, user):
        pid = self.holder.pid
        return [
            *f"nsenter -t {pid} --net --uts --mount --pid=/proc/{pid}/ns/pid_for_children".split(),
            *f"-S {user} -G {user} env -C {self.home}".split(),
        ]

    def _serve(self, log, line):
        with (self.top / f"{log}.log").open("w") as output:
            command = [*self._nsenter(0), *line.split()]
            self.servers.append(
                subprocess.Popen(command, env=self.env, stdout=output, stderr=output)
            )

    def _start_slurm(self):
        top = self.top
        self.run(f"mungekey -c -k {top}/munge.key", user=0)
        self._serve(
            "munged",
            f"munged -F --origin=127.0.0.1 --key-file={top}/munge.key --socket={top}/munge.socket "
            f"--pid-file={top}/munge.pid --seed-file={top}/munge.seed",
        )
        eventually((top / "munge.socket").exists)
        self._serve("slurmctld", "slurmctld -D -c -i")
        for name in self.nodes:
            (top / f"spool-{name}").mkdir()
            self._serve(name, f"slurmd -D -N {name} -f {top}/{name}/slurm.conf")

        def ready():
            logs = [log.read_text() for log in top.glob("*.log")]
            assert all(server.poll() is None for server in self.servers), logs
            return self.idle_nodes() == set(self.nodes)

        eventually(ready)
