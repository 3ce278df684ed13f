"""The private Ray keeps to itself, and gets along with the user's."""

import re
import shutil
import sys
from pathlib import Path

PROGRAM = Path(__file__).with_name("users_program.py")
UV = Path(sys.executable).with_name("uv")


def test_a_private_ray_stays_on_loopback_and_leaves_no_trace(rig, tmp_path):
    (rig.work / ".env").write_text("SECRET=1")
    trace, command = tmp_path / "trace", [sys.executable, PROGRAM, "on_a_private_ray"]
    if UV.exists():
        command = [UV, "run", "--offline", "--no-project", "--python", sys.executable, *command]
    if shutil.which("strace"):
        calls = "trace=bind,connect,sendto,sendmmsg"
        command = ["strace", "-f", "--seccomp-bpf", "-s0", "-e", calls, "-o", trace, *command]
    job = rig.start(*command, UV_CACHE_DIR=str(tmp_path / "uv"))

    assert job.answer() == {
        "action": 1,
        "uploaded": {},
        "with the token": True,
        "without it": False,
        "addresses": ["127.0.0.1"],
        "changed": "",
    }
    assert [line for line in job.errors.splitlines() if "Compiling" not in line] == []
    assert [path for path in rig.leftovers() if "/uv-" not in path] == []
    assert [*rig.home.iterdir(), *rig.work.iterdir()] == [rig.work / ".env"]
    if trace.exists():
        named = re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"(.+?)"', trace.read_text())
        assert named and set(named) <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_the_user_can_start_a_ray_after_ours_which_is_then_used_and_left_running(rig):
    rig.guard()
    job = rig.start(sys.executable, PROGRAM, "on_my_own_ray")
    assert job.answer() == {"steps": 200, "still there": True}


def test_a_second_thread_is_told_how_to_share_a_ray(rig):
    answer = rig.start(sys.executable, PROGRAM, "beside_another_thread").answer()
    assert "with dtd.ray_cluster()" in answer["refusal"] and answer["steps"] == 200
