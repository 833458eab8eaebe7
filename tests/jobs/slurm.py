"""A one-node Slurm of the tests' own, on the loopback of a network namespace of its own."""
import contextlib
import os
import socket
import subprocess

import pytest

from harness import ENVIRONMENT, SCRATCH, need, need_root, run, wait_until


def in_cgroup_of(step):
    """The words before a command that is to find itself in such a cgroup, where no Slurm runs."""
    return ["unshare", "--mount", "sh", "-ec", 'echo "0::/slurmstepd.scope/job_7/$0/user/task_0" > "cgroup.$$"; '
            'mount --bind "cgroup.$$" /proc/$$/cgroup; exec "$@"', step]


class Slurm:
    def __init__(self, holder, configuration):
        self.prefix = ["nsenter", f"--net=/proc/{holder.pid}/ns/net", "env", f"SLURM_CONF={configuration}"]

    def state_of(self, job):
        return run([*self.prefix, "squeue", "-h", "-t", "all", "-o", "%T", "-j", job]).stdout.strip()


@contextlib.contextmanager
def started_slurm(with_cgroups=False):
    """With cgroups, Slurm kills all that a step has started, as soon as its tasks have ended."""
    need_root()
    need("slurmctld", "slurmd", "munged", "ip")
    home, node = SCRATCH / f"slurm-{int(with_cgroups)}", socket.gethostname().split(".")[0]
    for folder in ("state", "spool", "cgroups/freezer", "hierarchy"):
        (home / folder).mkdir(parents=True)
    (home / "key").write_bytes(os.urandom(128))
    (home / "key").chmod(0o400)
    settings = {"ClusterName": "test", "SlurmctldHost": f"{node}(127.0.0.1)", "SlurmUser": "root",
                "AuthInfo": f"socket={home}/munge.socket", "StateSaveLocation": home / "state",
                "SlurmdSpoolDir": home / "spool", "SlurmctldPidFile": home / "controller.pid",
                "SlurmdPidFile": home / "node.pid", "KillWait": 10,
                "ProctrackType": "proctrack/cgroup" if with_cgroups else "proctrack/linuxproc",
                "SelectType": "select/cons_tres", "SlurmdParameters": "config_overrides",
                "SchedulerParameters": "batch_sched_delay=0",
                "NodeName": f"{node} NodeAddr=127.0.0.1 CPUs=2", "PartitionName": f"all Nodes={node} Default=YES"}
    (home / "slurm.conf").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    (home / "cgroup.conf").write_text(f"CgroupPlugin=cgroup/v1\nCgroupMountpoint={home}/cgroups\n")

    with contextlib.ExitStack() as daemons:
        def serve(*command):
            process = subprocess.Popen(list(map(str, command)), env=ENVIRONMENT, cwd=home, stdin=subprocess.DEVNULL,
                                       stdout=subprocess.DEVNULL)
            daemons.callback(process.wait)
            daemons.callback(process.terminate)
            return process

        # Neither Slurm nor Open MPI in an allocation starts on a host with nothing but its loopback.
        network = """ip link set lo up; ip link add near type veth peer name far; ip address add 10.77.0.1/24 dev near
            ip link set near up; ip link set far up; exec "$@" """
        munge = serve("unshare", "--net", "sh", "-ec", network, "sh", "munged", "-F", "-f",
                      f"--key-file={home}/key", f"--socket={home}/munge.socket", f"--pid-file={home}/munge.pid",
                      f"--log-file={home}/munge.log", f"--seed-file={home}/seed")
        wait_until((home / "munge.socket").exists)
        slurm = Slurm(munge, home / "slurm.conf")
        serve(*slurm.prefix, "slurmctld", "-D", "-c")
        own_group = []
        if with_cgroups:
            # A child group of the freezer's stands in for its root, and only slurmd sees it mounted.
            in_hierarchy = ["unshare", "--mount", "sh", "-ec"]
            mount, group = f"mount -t cgroup -o freezer none {home}/hierarchy", f"{home}/hierarchy/{SCRATCH.name}"
            if run([*in_hierarchy, f"{mount}; mkdir {group}"], status=None).returncode:
                pytest.skip("needs the freezer of cgroup v1")
            daemons.callback(run, [*in_hierarchy, f"{mount}; find {group} -depth -type d -delete"], status=None)
            own_group = [*in_hierarchy, f'{mount}; mount --bind {group} {home}/cgroups/freezer; exec "$@"', "sh"]
        serve(*slurm.prefix, *own_group, "slurmd", "-D")
        wait_until(lambda: run([*slurm.prefix, "sinfo", "-h", "-o", "%T"], status=None).stdout.strip() == "idle")
        yield slurm
