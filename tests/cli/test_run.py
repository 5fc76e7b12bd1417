"""`verbena run` changes which libraries a program loads, and nothing else about it."""

import re
import signal
import subprocess

import pytest

from scripts.client_server import run_alone


def environment_of(result):
    assert (result.returncode, result.stderr) == (0, "")
    return dict(entry.split("=", 1) for entry in result.stdout.split("\0") if entry)


def environment_under(verbena, *options, **variables):
    return environment_of(verbena.call("run", *options, "--", "env", "-0", **variables))


@pytest.mark.parametrize("separator", [["--"], []])
def test_arguments_arrive_untouched(verbena, separator):
    words = ["--", "--help", "--quiet", "run", "[a,b]", "", "two words", "$HOME", "*", "é\n"]
    result = verbena.call("run", "--quiet", *separator, "printf", r"%s\0", *words)
    assert result.stdout.split("\0")[:-1] == words


def test_the_exit_status_is_the_programs(verbena):
    assert verbena.call("run", "--", "sh", "-c", "exit 42").returncode == 42


def test_the_program_gets_the_process_with_its_input_and_signals(verbena):
    command = [*verbena.launcher(), "sh", "-c", 'read word; echo "$$ $word"; read never']
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as process:
        print("hello", file=process.stdin, flush=True)
        assert process.stdout.readline() == f"{process.pid} hello\n"
        process.send_signal(signal.SIGUSR1)
        assert process.wait(60) == -signal.SIGUSR1


def test_loading_the_libraries_leaves_no_trace(verbena):
    probe = ["sh", "-c", "grep -E '^(Sig[BIC]|Threads)' /proc/self/status; ls /proc/self/fd; pwd"]
    ignoring = ["env", "--ignore-signal=HUP"]
    assert (run_alone([*ignoring, *verbena.launcher(), *probe])
            == run_alone([*ignoring, *verbena.as_user(*probe)]))


def test_only_the_documented_variables_change(verbena):
    before = environment_of(subprocess.run(["env", "-0"], capture_output=True, text=True))
    after = environment_under(verbena)
    assert {name for name, _ in before.items() ^ after.items()} == {
        "LD_LIBRARY_PATH", "LD_PRELOAD", "ASAN_OPTIONS"}
    assert after["LD_LIBRARY_PATH"] == str(verbena.libraries)


def test_the_users_settings_are_kept(verbena):
    seen = environment_under(verbena, LD_LIBRARY_PATH="/a::/b c", LD_PRELOAD="libm.so.6 libdl.so.2",
                             ASAN_OPTIONS="detect_leaks=0")
    assert seen["LD_LIBRARY_PATH"] == f"{verbena.libraries}:/a::/b c"
    assert seen["LD_PRELOAD"].startswith("libm.so.6 libdl.so.2:libverbena-ibverbs.so:")
    assert seen["ASAN_OPTIONS"] == "verify_asan_link_order=0:detect_leaks=0"


def test_a_nested_run_inherits_options_and_adds_no_entries(verbena):
    variables = {"LD_LIBRARY_PATH": "/a", "LD_PRELOAD": "libm.so.6", "ASAN_OPTIONS": "verbosity=0"}
    once = environment_under(verbena, "--count=2", **variables)
    twice = environment_under(verbena, "--count=2", verbena.executable, "run", **variables)
    assert twice == once


def test_a_flag_beats_its_variable_even_a_bad_one(verbena):
    seen = environment_under(verbena, "--count", "2", "--count", "3", "--quiet=false",
                             VERBENA_COUNT="many", VERBENA_QUIET="1", VERBENA_FABRIC="kept")
    assert {name: value for name, value in seen.items() if name.startswith("VERBENA_")} == {
        "VERBENA_COUNT": "3", "VERBENA_QUIET": "false", "VERBENA_FABRIC": "kept"}


def test_the_command_works_through_a_link(verbena):
    link = verbena.root / "elsewhere"
    link.symlink_to(verbena.executable)
    assert "verbena0" in run_alone(verbena.as_user(link, "run", "ibv_devices")).stdout


def test_count_sets_the_number_of_devices(verbena):
    listing = run_alone([*verbena.launcher("--count", "3"), "ibv_devices"]).stdout
    assert re.findall(r"verbena\d+", listing) == ["verbena0", "verbena1", "verbena2"]


@pytest.mark.parametrize("options, name", [([], "Ethernet"),
                                           (["--link-layer", "infiniband"], "InfiniBand")])
def test_link_layer_reaches_the_device(verbena, options, name):
    report = run_alone([*verbena.launcher(*options), "ibv_devinfo"]).stdout
    assert re.findall(r"link_layer:\s+(\w+)", report) == [name]


@pytest.mark.parametrize("options, reasons", [([], 1), (["--quiet"], 0)])
def test_quiet_silences_reasons(verbena, options, reasons):
    no_such_port = [*verbena.launcher(*options), "ibv_rc_pingpong", "--ib-port=9"]
    result = subprocess.run(no_such_port, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert len(re.findall("^verbena: ibv_", result.stderr, re.MULTILINE)) == reasons
