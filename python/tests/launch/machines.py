"""Three Slurm nodes and three SSH hosts, all real and all on loopback."""

import contextlib
import ctypes
import os
import shutil
import socket
import subprocess
from pathlib import Path

from harness import run, wait_until

NODES = ["n1", "n2", "n3"]
HOSTS = ["alpha", "beta", "gamma"]
NAMESPACES = {"net": 0x40000000, "uts": 0x04000000}

SLURM_CONF = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={here}/munge.socket
StateSaveLocation={here}/state
SlurmdSpoolDir={here}/spool-%n
SlurmctldPidFile={here}/controller.pid
SlurmdPidFile={here}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
MessageTimeout=60
ReturnToService=2
DefMemPerCPU=1536
GresTypes=gpu
NodeName=n[1-3] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[6821-6823] CPUs=3 RealMemory=6000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES State=UP
"""

SSHD_CONF = """
ListenAddress 127.0.0.1:{port}
HostKey {here}/key
AuthorizedKeysFile {here}/key.pub
AcceptEnv XDG_CACHE_HOME TEST_HOST
StrictModes no
UsePAM no
PidFile none
"""

SSH_CONF = """
Host *
    HostName 127.0.0.1
    Port 2222
    IdentityFile {here}/key
    IdentityAgent none
    UserKnownHostsFile {here}/known_hosts
    StrictHostKeyChecking accept-new
"""


@contextlib.contextmanager
def own_network():
    """Gives this thread and its children a network with nothing but loopback, since `srun` listens on every address."""
    libc = ctypes.CDLL(None, use_errno=True)
    with contextlib.ExitStack() as stack:
        for name, flag in NAMESPACES.items():
            original = stack.enter_context(open(f"/proc/thread-self/ns/{name}"))
            assert libc.unshare(flag) == 0, os.strerror(ctypes.get_errno())
            stack.callback(libc.setns, original.fileno(), flag)
        run("ip", "link", "set", "lo", "up")
        # With no address but 127.0.0.1, the C library resolves none, not even that one.
        run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
        socket.sethostname("localhost")
        yield


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Daemons(contextlib.ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.here = directory
        directory.mkdir()

    def start(self, name, *command, **variables):
        log = self.enter_context((self.here / f"{name}.log").open("a"))
        process = subprocess.Popen(
            [*map(str, command)], stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=os.environ | variables
        )
        self.callback(process.wait)
        self.callback(process.kill)
        return process


class Slurm(Daemons):
    def boot(self, monkeypatch):
        here = self.here
        (here / "slurm.conf").write_text(SLURM_CONF.format(here=here))
        # Slurm counts any two devices as GPUs.
        (here / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
        (here / "munge.key").write_bytes(os.urandom(128))
        (here / "munge.key").chmod(0o600)
        monkeypatch.setenv("SLURM_CONF", str(here / "slurm.conf"))
        files = [f"--{name}-file={here}/munge.{name}" for name in ("key", "pid", "seed")]
        self.start("munged", "munged", "--foreground", "--force", f"--socket={here}/munge.socket", *files)
        wait_until((here / "munge.pid").exists)
        self.start("slurmctld", "slurmctld", "-D", "-i")
        wait_until(lambda: is_listening(6817))
        for node in NODES:
            self.start(node, "slurmd", "-D", "-N", node)
        wait_until(lambda: run("sinfo", "--noheader", "--format=%D %t").stdout == "3 idle\n")
        self.callback(self.cancel_all)
        return self

    def jobs(self, states="all"):
        """The state of each job, by its id."""
        listing = run("squeue", "--noheader", f"--states={states}", "--format=%A %T").stdout
        return dict(line.split() for line in listing.splitlines())

    def active_jobs(self):
        return list(self.jobs("pending,running,completing"))

    def sbatch(self, options, command):
        return run("sbatch", "--parsable", *options.split(), f"--wrap={command}").stdout.strip()

    def wait(self, job):
        """Returns the job's last state, and its log."""
        wait_until(lambda: job not in self.active_jobs(), seconds=240)
        return self.jobs()[job], Path(f"slurm-{job}.out").read_text()

    def cancel_all(self):
        run("scancel", "--me")
        wait_until(lambda: not self.active_jobs())


class Ssh(Daemons):
    """Each host has a cache of its own. `down` refuses connections, and `closed` refuses tunnels."""

    def boot(self, monkeypatch):
        here = self.here
        Path("/run/sshd").mkdir(exist_ok=True)
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", here / "key")
        for port, more in {2222: "", 2223: "AllowTcpForwarding no\n"}.items():
            (here / f"sshd-{port}").write_text(SSHD_CONF.format(here=here, port=port) + more)
            self.start("sshd", shutil.which("sshd"), "-D", "-e", "-f", here / f"sshd-{port}")
            wait_until(lambda port=port: is_listening(port))
        hosts = ["Host down\n    Port 1\nHost closed\n    Port 2223\n"]
        for host in [*HOSTS, "closed"]:
            self.cache(host).mkdir()
            hosts.append(f'Host {host}\n    SetEnv XDG_CACHE_HOME="{self.cache(host)}" TEST_HOST={host}\n')
        self.config = here / "config"
        self.config.write_text("".join(hosts) + SSH_CONF.format(here=here))
        # `ssh` finds its settings by the password database, whatever HOME says.
        (here / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {self.config} "$@"\n')
        (here / "ssh").chmod(0o755)
        monkeypatch.setenv("PATH", f"{here}:{os.environ['PATH']}")
        return self

    def cache(self, host):
        return self.here / f"cache of {host}"


def processes_here():
    """The command line of each process in this test's network, by its id."""
    own, found = os.readlink("/proc/thread-self/ns/net"), {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.readlink(process / "ns/net") == own:
                found[int(process.name)] = (process / "cmdline").read_text().replace("\0", " ")
    return found
