"""Trains on Ray nodes that have their own network and files, while nodes fail and join.

    sudo .venv/bin/python scripts/nodes.py

Needs root, unshare (util-linux) and ip (iproute2). Everything happens inside namespaces that the
script makes, which have no route to the outside and end with it.
"""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import psutil
from drills.rig import DTD, Job, Rig, Status, report, rigged, until
from drills.taxi import WAITING, outcome

ACTORS, STEPS, MODEL_STATES = 6, 300_000, 500_000
NETWORK = "10.77.0"
HEAD = f"{NETWORK}.1:6379"
OWN_PROCESSES = ("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
USERS_FILE = """\
import gymnasium as gym
import waiting

gym.register("WaitingTaxi-v0", entry_point=lambda: waiting.Waiting())
"""


def run(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True)


class Node:
    """Number 1 is the head, in this network. The others are linked to it by a bridge."""

    def __init__(self, rig: Rig, number: int) -> None:
        self.address, self.link = f"{NETWORK}.{number}", f"node{number}"
        role, self.inside = ["--head", "--include-dashboard=false"], []
        if number > 1:
            role, self.inside = [f"--address={HEAD}"], ["ip", "netns", "exec", self.link]
            self._plug_in()
        self._command = [sys.executable, __file__, "node", self.address, *role]
        self._rig = rig

    def start(self) -> None:
        apart = [*self.inside, *OWN_PROCESSES] if self.inside else []
        job = self.job = self._rig.start(*apart, *self._command)

        def started() -> bool:
            assert job.process.poll() is None, job.output + job.errors
            return "Ray runtime started" in job.output

        until(started, f"the node at {self.address}")

    def received(self) -> int:
        return int(psutil.net_io_counters(pernic=True)[self.link].bytes_sent)

    def process(self, pid: int) -> psutil.Process:
        """The process that has this number on the node."""
        for process in psutil.Process(self.job.process.pid).children(recursive=True):
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            if any(line.startswith("NSpid") and line.split()[-1] == str(pid) for line in lines):
                return process
        raise LookupError(pid)

    def _plug_in(self) -> None:
        run("ip", "netns", "add", self.link)
        run("ip", "link", "add", self.link, "type", "veth", "peer", "eth0", "netns", self.link)
        run("ip", "link", "set", self.link, "master", "bridge0", "up")
        run(*self.inside, "ip", "address", "add", f"{self.address}/24", "dev", "eth0")
        for device in ("lo", "eth0"):
            run(*self.inside, "ip", "link", "set", device, "up")


def be_node(address: str, *role: str) -> None:
    """`ray start`, told its address, which it would otherwise take from a public route."""
    import ray.scripts.scripts
    from ray._private import ray_constants, services

    if "--head" not in role:  # hide the user's files, the run, and the head's sockets and objects
        home, temp = Path.home(), Path(os.environ["TMPDIR"])
        guard = (home / "ray_bootstrap_config.yaml").read_text()
        os.chdir("/")
        for folder in (home.parent, "/dev/shm"):
            run("mount", "-t", "tmpfs", "none", folder)
        run("mkdir", home, temp)
        (home / "ray_bootstrap_config.yaml").write_text(guard)
    ray_constants.ENABLE_RAY_CLUSTER = True
    services.node_ip_address_from_perspective = lambda *_: address
    sys.argv = ["ray", "start", "--block", "--disable-usage-stats", f"--node-ip-address={address}"]
    sys.argv += ["--num-cpus=2", "--object-store-memory=600000000", *role]
    ray.scripts.scripts.main()


def spread(status: Status) -> Counter[str]:
    return Counter(worker["node"] for worker in status["workers"])


def send_a_large_model(rig: Rig, workers: list[Node]) -> dict[str, bool]:
    import distributed_td as dtd

    model = dtd.model_of("dtd/Garnet-v0", env_args={"states": MODEL_STATES})
    size, before = model.outcomes.nbytes + model.offsets.nbytes, [n.received() for n in workers]
    rig.dtd(
        "train", "dtd/Garnet-v0", "--env-arg", f"states={MODEL_STATES}", "--no-exact",
        "--actors", 9, "--steps", 20_000, "--address", HEAD, "--out", "large",
    ).finish()  # fmt: skip
    return {
        f"{node.address} received {got / 1e6:.0f} MB for its 3 actors, of a model of "
        f"{size / 1e6:.0f} MB": size <= got < 1.5 * size
        for node, earlier in zip(workers, before, strict=True)
        if (got := node.received() - earlier)
    }


def survive(job: Job, nodes: list[Node]) -> dict[str, bool]:
    head, killed, cut, new = nodes
    status = job.working(ACTORS)
    checks = {f"actors per node: {dict(spread(status))}": set(spread(status).values()) == {2}}
    checks["the learner is beside the driver"] = status["learner"]["node"] == head.address

    def after(fault: str, act: Callable[[], object], mended: Callable[[Status], object]) -> None:
        act()
        began = time.monotonic()
        job.status_when(lambda now: len(now["workers"]) == ACTORS and mended(now), fault)
        counts = dict(spread(job.working(ACTORS)))
        print(f"{time.monotonic() - began:4.1f} s after {fault}, all deliver: {counts}")

    pid = next(worker["pid"] for worker in status["workers"] if worker["node"] == cut.address)
    after(
        "an actor on another node was stopped",
        lambda: cut.process(pid).send_signal(signal.SIGSTOP),
        lambda now: now["actor_restarts"],
    )
    after("a node was killed", killed.job.process.kill, lambda now: not spread(now)[killed.address])
    after(
        "a link was cut",
        lambda: run("ip", "link", "set", cut.link, "down"),
        lambda now: not spread(now)[cut.address],
    )
    after("a node joined", new.start, lambda now: spread(now) == {head.address: 3, new.address: 3})
    checks["the learner was never lost"] = job.answer(seconds=600)["learner_restarts"] == 0
    return checks | outcome(job.run, STEPS)


def drill() -> int:
    run("mount", "-t", "tmpfs", "none", "/run")  # where `ip netns` keeps its names
    run("ip", "link", "set", "lo", "up")
    # Left to itself, a bridge takes the lowest hardware address of its links, and so changes it.
    run("ip", "link", "add", "bridge0", "address", "02:00:00:00:00:01", "up", "type", "bridge")
    run("ip", "address", "add", f"{NETWORK}.1/24", "dev", "bridge0")
    with rigged() as rig:
        rig.guard()
        rig.environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        shutil.copy(WAITING.rpartition(":")[0], rig.work)
        (rig.work / "mine.py").write_text(USERS_FILE)
        nodes = [Node(rig, number) for number in (1, 2, 3, 4)]
        for node in nodes[:3]:
            node.start()
        train = ("train", "mine.py:WaitingTaxi-v0", "--actors", ACTORS, "--address", HEAD)
        outsider = rig.start(*nodes[3].inside, *OWN_PROCESSES, *DTD, *train, "--json")
        refusal = outsider.answer(2)["error"]
        checks = {"a machine without a node is told so": "no node of it runs" in refusal}
        checks |= send_a_large_model(rig, nodes[1:3])
        checks |= survive(rig.dtd(*train, "--steps", STEPS, "--out", "run"), nodes)
    return report(checks)


def main() -> int:
    match sys.argv[1:]:
        case ["node", *arguments] if os.environ.get("DTD_RIG"):
            be_node(*arguments)
            return 0
        case ["inside"] if os.getpid() == 1:
            return drill()
        case [] if os.geteuid() == 0 and shutil.which("ip") and shutil.which("unshare"):
            return subprocess.call([*OWN_PROCESSES, "--net", sys.executable, __file__, "inside"])
    print(__doc__, file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main())
