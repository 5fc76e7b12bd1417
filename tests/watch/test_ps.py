"""`verbena ps` and `verbena top` on programs that are stuck, stopped, busy or lying."""

import json
import os
import pathlib
import re
import signal
import subprocess
import sys

import pytest

CAUSES = ["no_receive", "peer_not_ready", "peer_mismatch", "no_peer", "cq_never_polled",
          "cq_not_polled", "unsignaled", "error", "peer_stopped"]


def listing(verbena, *arguments):
    result = verbena.call("ps", "--json", *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["processes"]


def causes(process, numbers):
    by_number = {qp["number"]: [each["cause"] for each in qp["stuck"]] for qp in process["qps"]}
    return {role: by_number[number] for role, number in numbers.items()}


@pytest.fixture(scope="module")
def stuck(scenes, verbena):
    """The scene, once its own thread has taken all its packets, and then stopped."""
    with scenes.hold("Stuck") as (process, numbers):
        for _ in range(100):
            running = causes(listing(verbena, process.pid)[0], numbers)
            if not any(found in (["waiting"], []) for found in map(running.get, CAUSES)):
                break
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        try:
            yield process.pid, numbers, running, listing(verbena, process.pid)[0]
        finally:
            process.send_signal(signal.SIGCONT)


def test_each_way_to_be_stuck_is_named(stuck):
    _, _, running, _ = stuck
    assert running == {"healthy": [], **{cause: [cause] for cause in CAUSES}}


def test_a_stopped_process_shows_its_queues_peers_and_errors(stuck):
    pid, numbers, running, process = stuck
    assert (process["pid"], process["command"], process["stopped"]) == (pid, "watch_scenes", True)
    assert causes(process, numbers) == running
    qps = {qp["number"]: qp for qp in process["qps"]}
    healthy, starved, failed = (qps[numbers[role]] for role in ("healthy", "no_receive", "error"))
    assert (healthy["type"], healthy["state"], healthy["device"]) == ("RC", "RTS", "verbena0")
    assert (healthy["receives_waiting"], healthy["receive_capacity"]) == (3, 64)
    assert healthy["counters"]["send"]["served_bytes"] == 8
    assert healthy["peer"]["pid"] == pid
    assert qps[healthy["peer"]["qp"]]["peer"]["qp"] == healthy["number"]
    cqs = {cq["id"]: cq for cq in process["cqs"]}
    unpolled = cqs[qps[numbers["cq_never_polled"]]["send_cq"]]
    assert (unpolled["completions"], unpolled["polled"]) == (1, 0)
    assert starved["sends_outstanding"] == 2 and starved["counters"]["errors"]["rnr_naks"] > 0
    assert failed["state"] == "ERR" and "IBV_WC_REM_ACCESS_ERR" in failed["last_error"]


def test_the_text_puts_the_reason_under_its_qp(verbena, stuck):
    pid, numbers, _, _ = stuck
    assert re.search(rf"^  {numbers['no_receive']:#x} +verbena0 +RC +RTS +0x\w+ in {pid} +2/64 .*\n"
                     r"    stuck: its peer qp 0x\w+ has no receive posted",
                     verbena.call("ps", pid).stdout, re.MULTILINE)


def test_a_fabric_selects_its_processes(verbena, stuck):
    pid, _, _, process = stuck
    pids = [each["pid"] for each in listing(verbena, "--fabric", process["fabric"])]
    assert len(pids) == 2 and pid in pids


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes a second user")
def test_another_users_process_is_not_shown(verbena, stuck):
    result = subprocess.run([verbena.executable, "ps", str(stuck[0])], capture_output=True,
                            text=True)
    assert (result.returncode, result.stdout) == (125, "")
    assert f"no process {stuck[0]} of yours" in result.stderr


def is_child(pid, parent):
    try:
        return f"\nPPid:\t{parent.pid}\n" in pathlib.Path(f"/proc/{pid}/status").read_text()
    except OSError:  # Another test's, which has ended.
        return False


def test_top_shows_rates_and_the_parent_is_no_process(verbena, scenes):
    with scenes.hold("Stream", "--summary") as (parent, numbers):
        everyone = [process["pid"] for process in listing(verbena)]
        assert parent.pid not in everyone
        [pid] = [pid for pid in everyone if is_child(pid, parent)]
        frames = verbena.call("top", pid, "--interval-ms=200", "--frames=3").stdout
    assert frames.count("ISSUED/s") == 3
    rates = re.findall(rf"{numbers['writer']:#x} RC RTS +(\S+) +(\S+) +0 +0", frames)
    operations, size = (float(cell.replace("k", "e3").replace("M", "e6").replace("G", "e9"))
                        for cell in rates[0])
    assert size / operations == pytest.approx(20000, rel=0.15)  # Both are rounded.


# Statistics of random bytes, in which every record claims to be of some kind.
LIAR = """
import os, random, struct, sys
noise = bytearray(random.Random(1).randbytes(12288 + 300 * 256))
noise[:20] = struct.pack("=QIiI", 0x7374617473_6e6276, int(sys.argv[1]), os.getpid(), 2**32 - 1)
for slot in range(300):
    struct.pack_into("=I", noise, 12288 + slot * 256, slot % 5)
os.write(os.memfd_create("verbena-stats"), noise)
print(flush=True)
sys.stdin.read()
"""


def test_nothing_that_a_process_publishes_is_trusted(verbena):
    with subprocess.Popen(verbena.as_user(sys.executable, "-c", LIAR, 1), stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as liar:
        liar.stdout.readline()
        assert len(listing(verbena, liar.pid)[0]["qps"]) == 60
        for arguments in (["ps"], ["top", "--interval-ms=1", "--frames=1"]):
            result = verbena.call(*arguments, liar.pid)
            assert result.returncode == 0 and re.fullmatch(r"[ -~\n]+", result.stdout)


def test_another_versions_statistics_are_named_and_not_read(verbena):
    with subprocess.Popen(verbena.as_user(sys.executable, "-c", LIAR, 999), stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as liar:
        liar.stdout.readline()
        result = verbena.call("ps", liar.pid)
    assert result.returncode == 125
    assert f"process {liar.pid}: its statistics have layout 999" in result.stderr
