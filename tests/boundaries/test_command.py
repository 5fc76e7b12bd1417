"""`verbena` beside other users and other builds, which these tests play by hand."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import uuid

import pytest

from scripts.client_server import Program, wait_until

PATIENCE_SECONDS = 60
STRANGER = ["setpriv", "--reuid=65533", "--regid=65533", "--clear-groups"]
two_users = pytest.mark.skipif(os.geteuid() != 0, reason="it takes two users")


def run(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True,
                          timeout=PATIENCE_SECONDS)


@pytest.fixture
def start_watcher(verbena):
    """Starts ibv_asyncwatch with those options, and returns its id once it takes rules."""
    with contextlib.ExitStack() as stack:
        def start(*options):
            watcher = Program([*verbena.launcher(*options), "ibv_asyncwatch"], stack)
            pid = watcher.process.pid
            wait_until(lambda: verbena.call("fault", "--pid", pid).returncode == 0, watcher)
            return pid

        yield start


@two_users
def test_another_user_sees_nothing_and_adds_no_fault(verbena, start_watcher):
    pid = start_watcher()
    [process] = json.loads(verbena.call("ps", "--json", pid).stdout)["processes"]
    for words in (["ps", pid], ["top", "--frames=1", pid], ["fault", "--pid", pid, "add", "fatal"],
                  ["fault", "--fabric", process["fabric"], "add", "fatal"]):
        done = run(*STRANGER, verbena.executable, *words)
        assert (done.returncode, done.stdout) == (125, "")
        assert "of yours" in done.stderr
    rules = verbena.call("fault", "--pid", pid)
    assert (rules.returncode, rules.stdout) == (0, "")

    # Root may not read these links in a container.
    memory = run(*verbena.as_user("find", f"/proc/{pid}/fd", "-lname", "*memfd:verbena*"))
    memory = memory.stdout.split()
    assert memory
    for path in memory:
        assert run(*verbena.as_user("head", "-c0", path)).returncode == 0
        assert "Permission denied" in run(*STRANGER, "head", "-c0", path).stderr


def answer_to_the_command(verbena, command_prefix, user, answer):
    """What `verbena fault` makes of this process, which gives that answer under `user`'s name."""
    fabric = uuid.uuid4().hex
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as mock:
        mock.bind(f"\0verbena/{user}/{fabric}/faults/{os.getpid()}")
        mock.settimeout(PATIENCE_SECONDS)
        with subprocess.Popen([*command_prefix, verbena.executable, "fault", "--fabric", fabric],
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as command:
            mock.sendto(answer, mock.recvfrom(1024)[1])
            output, errors = command.communicate()
    assert (command.returncode, output) == (125, "")
    return errors


@two_users
def test_another_users_answer_is_not_believed(verbena):
    errors = answer_to_the_command(verbena, STRANGER, 65533, b"ok\n1\t0\trunning\tdrop\n")
    assert "belongs to user 0" in errors


@pytest.mark.parametrize("answer, words", [
    (b"no 9.9.9\nit is unknown", "it is unknown (the process has Verbena 9.9.9, and this is {})"),
    (b"\x02\x1b[2J", "Verbena {} cannot read its answer"),
])
def test_another_builds_answer_names_the_versions(verbena, answer, words):
    version = verbena.call("--version").stdout.split()[1]
    assert words.format(version) in answer_to_the_command(verbena, [], os.geteuid(), answer)


# Hands `verbena run` statistics of another layout, with the run's secret or with another.
REPORTER = """
import os, socket, struct, sys
line = os.environ["_VERBENA_SUPERVISORS"]
memory = os.memfd_create("verbena-stats")
os.write(memory, struct.pack("=QI", 0x7374617473_6e6276, 999).ljust(12288, bytes(1)))
with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
    sender.connect(line[32:])
    socket.send_fds(sender, [(sys.argv[1] or line[:32]).encode()], [memory])
"""


def test_a_summary_names_another_builds_layout_and_takes_nothing_without_the_secret(verbena):
    def summary_with(secret):
        done = run(*verbena.launcher("--summary"), sys.executable, "-c", REPORTER, secret)
        assert done.returncode == 0, done.stderr
        return done.stderr

    assert "have layout 999, but this verbena reads " in summary_with("")
    assert "layout" not in summary_with(32 * "x")


def test_the_most_rules_of_the_greatest_length_can_be_listed(verbena, start_watcher):
    rule = "drop,process=".ljust(256, "a")
    pid = start_watcher(*256 * ["--fault", rule])
    assert verbena.call("fault", "--pid", pid).stdout.count(rule) == 256
    done = verbena.call("fault", "--pid", pid, "add", "drop")
    assert done.returncode == 125 and "256" in done.stderr


@pytest.mark.parametrize("limit, line, words", [
    (200, lambda count: "#" + count * ".", "more than 200 dots"),
    (256, lambda count: f"profile.gids = {count * ['ipv4 v2']}", "a list of 1 to 256"),
], ids=["dots", "gids"])
def test_a_limit_of_the_configuration_file(verbena, limit, line, words):
    path = verbena.root / f"{uuid.uuid4().hex}.toml"
    results = []
    for count in (limit, limit + 1):
        path.write_text(line(count))
        path.chmod(0o644)
        results.append(run("prlimit", f"--as={2 << 30}", *verbena.launcher("--config", path),
                           "ibv_devinfo"))
    assert [done.returncode for done in results] == [0, 125], results
    assert words in results[1].stderr
