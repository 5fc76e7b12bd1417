"""Faults under unmodified programs, and `verbena fault`."""

import contextlib
import os
import pathlib
import re
import signal
import socket
import uuid

import pytest

from scripts.client_server import LOOPBACK, Program, await_success, run_alone, run_pair, wait_until
from scripts.namespaces import INTERFACE


class Watcher(Program):
    """ibv_asyncwatch, started with no fault option, once it takes rules."""

    def __init__(self, verbena, stack, fabric):
        super().__init__(verbena.as_user(verbena.executable, "run", "--fabric", fabric, "--count",
                                         "2", "--", "ibv_asyncwatch", "-d", "verbena1"), stack)
        self.pid = str(self.process.pid)
        wait_until(lambda: verbena.call("fault", "--pid", self.pid).returncode == 0, self)

    def events(self):
        return re.findall(r"event_type (\w+)", self.output().stdout)

    def await_events(self, *expected):
        wait_until(lambda: len(self.events()) >= len(expected), self)
        assert self.events() == list(expected)


@pytest.fixture
def fabric():
    return uuid.uuid4().hex


@pytest.fixture
def watch(verbena, fabric):
    with contextlib.ExitStack() as stack:
        yield lambda on=fabric: Watcher(verbena, stack, on)


def rules(verbena, *arguments):
    done = verbena.call("fault", *arguments)
    assert (done.returncode, done.stderr) == (0, "")
    return [line.split() for line in done.stdout.splitlines()[1:]]


def test_a_port_goes_down_and_up_under_ibv_asyncwatch(verbena, watch):
    watcher = watch()
    pid = watcher.pid
    rules(verbena, "--pid", pid, "add", "port-down,device=verbena0")
    assert rules(verbena, "--pid", pid, "add", "port-down", "device=verbena1") == [
        [pid, "2", "1", "running", "port-down,device=verbena1"]]
    watcher.await_events("IBV_EVENT_PORT_ERR")
    rules(verbena, "--pid", pid, "clear", "2")
    watcher.await_events("IBV_EVENT_PORT_ERR", "IBV_EVENT_PORT_ACTIVE")
    assert [rule[1] for rule in rules(verbena, "--pid", pid, "list")] == ["1"]
    rules(verbena, "--pid", pid, "clear")
    assert rules(verbena, "--pid", pid) == []
    assert "verbena1: the port is up" in watcher.output().stderr


def test_a_rule_for_a_fabric_reaches_its_processes_and_no_other(verbena, watch, fabric):
    inside, outside = [watch(), watch()], watch(uuid.uuid4().hex)
    rules(verbena, "--fabric", fabric, "add", "fatal")
    for watcher in inside:
        watcher.await_events("IBV_EVENT_DEVICE_FATAL")
    assert rules(verbena, "--pid", outside.pid) == []


@pytest.mark.full
def test_a_stopped_process_takes_a_rule_when_it_continues(verbena, watch):
    watcher = watch()
    watcher.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, watcher.process.pid, os.WSTOPPED)
    done = verbena.call("fault", "--pid", watcher.pid, "add", "port-down")
    assert done.returncode == 125
    assert "when it continues" in done.stderr
    watcher.process.send_signal(signal.SIGCONT)
    watcher.await_events("IBV_EVENT_PORT_ERR")


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes two users")
def test_a_process_ignores_another_user(verbena, watch, fabric):
    watcher = watch()
    user = os.stat(f"/proc/{watcher.pid}").st_uid
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.sendto(b"add port-down", f"\0verbena/{user}/{fabric}/faults/{watcher.pid}")
    assert rules(verbena, "--pid", watcher.pid) == []
    assert "ignored a fault request: process" in watcher.output().stderr


def test_the_process_has_the_last_word_on_a_rule(verbena, watch):
    watcher = watch()
    for request, advice in [("add drop,device=verbena2", "the nearest is verbena0"),
                            ("clear 9", "no fault rule 9")]:
        done = verbena.call("fault", "--pid", watcher.pid, *request.split())
        assert done.returncode == 125
        assert advice in done.stderr


@pytest.mark.parametrize("arguments, advice", [
    ("run --fault dorp -- true", "the nearest is drop"),
    ("run --seed x -- true", "--seed"),
    ("fault ad drop", "the nearest is add"),
    ("fault add drop", "--pid or --fabric"),
    ("fault --pid 1 add drop,chnace=1%", "the nearest is chance"),
    ("fault --pid x", "--pid"),
    (f"fault --pid {os.getpid()}", "no process of yours"),
])
def test_a_mistake_is_refused_with_advice(verbena, arguments, advice):
    done = verbena.call(*arguments.split())
    assert done.returncode == 125
    assert advice in done.stderr


def test_the_help_lists_the_language(verbena):
    text = verbena.call("fault", "--help").stdout
    assert "tear-write[=TIME]" in text and "chance=P%" in text


def test_two_rails_fail_over_and_back_with_no_message_lost(verbena, build_dir):
    rule = "port-down,device=verbena0,nth=300,for=20ms,gid-index=3"
    output = run_alone([*verbena.launcher("--count", "2", "--fault", rule),
                        verbena.bring(build_dir / "examples" / "two_rails")])
    assert re.fullmatch(r"verbena0 is connected, with GID 1\n"
                        r"verbena1 is connected, with GID 1\n"
                        r"message \d+ failed; going on with verbena1\n"
                        r"verbena0 is connected, with GID 3\n"
                        r"all \d+ messages arrived in order, the last on verbena0\n", output.stdout)


def test_pingpong_data_survives_a_bad_link(verbena):
    faults = ["repeat,chance=5%", "reorder,chance=5%", "delay=100us,chance=5%"]
    launcher = verbena.launcher(*(f"--fault={rule}" for rule in faults))
    for output in run_pair([*launcher, *"ibv_rc_pingpong -g 1 -c -s 8192 -n 50".split()]):
        assert "invalid data" not in output.stdout
        assert all(word in output.stderr for word in ("repeated", "reordered", "delayed"))


def rping(launchers, address, count):
    """Return what the server and the client print. -V has the client check every byte."""
    options = f"-a {address} -V -C {count} -S 20000".split()
    fabric = launchers[0][launchers[0].index("--fabric") + 1]
    with contextlib.ExitStack() as stack:
        server = Program([*launchers[0], "rping", "-s", *options], stack)
        sockets = pathlib.Path(f"/proc/{server.process.pid}/net/unix")
        wait_until(lambda: f"/{fabric}/c" in sockets.read_text(errors="replace"), server)
        client = Program([*launchers[1], "rping", "-c", "-v", *options], stack)
        await_success([server, client], 600)
        assert f"rdma-ping-{count - 1}: " in client.output().stdout, client
        outputs = server.output(), client.output()
    return outputs


# If its last ACK is lost, rping's server must read DISCONNECTED before that send fails.
AS_ON_AN_ADAPTER = "--fault=silent-death"


@pytest.mark.parametrize("count", [8, pytest.param(100, marks=pytest.mark.full)])
def test_rping_survives_five_percent_loss(verbena, count):
    launcher = verbena.launcher("--fault=drop,chance=5%", AS_ON_AN_ADAPTER)
    for output in rping([launcher] * 2, LOOPBACK, count):
        assert "dropped a packet" in output.stderr


def test_rping_survives_the_loss_of_its_last_ack(verbena):
    # For a ping the server sends two ACKs, and the client three.
    launcher = verbena.launcher("--fault=drop,op=ack,after=2", AS_ON_AN_ADAPTER)
    server, client = rping([launcher] * 2, LOOPBACK, 1)
    assert "dropped a packet: ack" in client.stderr
    assert "RETRY_EXC_ERR" not in server.stderr


def test_rping_survives_every_fault_of_packets_between_machines(verbena, make_lan):
    hosts = make_lan()
    faults = [f"--fault={fault},chance=3%"
              for fault in ("drop", "corrupt", "repeat", "reorder", "delay=200us")]
    launchers = [[*host.enter, *verbena.launcher("--net", INTERFACE, *faults)] for host in hosts]
    for output in rping(launchers, hosts[0].address, 30):
        for word in ("dropped a packet: ", "corrupted", "wrong ICRC", "repeated", "reordered",
                     "delayed"):
            assert word in output.stderr
