"""What the command says when asked for help, or given something wrong."""

import pathlib
import re
import subprocess

import pytest

OUR_FAILURE = 125
REFERENCE = pathlib.Path(__file__).parents[2] / "docs" / "command.md"


def test_version_is_one_line(verbena):
    result = verbena.call("--version")
    assert result.returncode == 0
    assert re.fullmatch(r"verbena \d+\.\d+\.\d+\n", result.stdout)


def test_help_and_the_reference_name_the_same_subcommands(verbena):
    result = verbena.call("--help")
    assert result.returncode == 0
    listed = re.findall(r"^  (\w+)  ", result.stdout, re.MULTILINE)
    synopsis = REFERENCE.read_text().split("```")[1]
    assert "run" in listed
    assert sorted(listed) == sorted(set(re.findall(r"^verbena (\w+)", synopsis, re.MULTILINE)))


def test_no_arguments_fail_with_the_help(verbena):
    result = verbena.call()
    assert (result.returncode, result.stderr) == (OUR_FAILURE, verbena.call("--help").stdout)


def test_help_and_the_reference_name_the_same_options(verbena):
    help_text = verbena.call("run", "--help").stdout
    flags = re.findall(r"^  (--[a-z-]+)", help_text, re.MULTILINE)
    variables = re.findall(r"VERBENA_\w+", help_text)
    documented = re.findall(r"^\| `(--[a-z-]+).*?` \| `(\w+)`", REFERENCE.read_text(), re.MULTILINE)
    assert "--fabric" in flags
    assert list(zip(flags, variables, strict=True)) == documented


@pytest.mark.parametrize("arguments, reason", [
    ("rnu -- true", 'unknown subcommand "rnu"; the nearest is run'),
    ("--verison", 'unknown option "--verison"; the nearest is --version'),
    ("run --fabirc a -- true", 'unknown option "--fabirc"; the nearest is --fabric'),
    ("run --link=ethernet true", 'unknown option "--link"; the nearest is --link-layer'),
    ("run --count 17 -- true", "--count: 17 is outside 1 to 16; the nearest is 16"),
    ("run --count -- true", "--count needs a value: --count N"),
    ("run --fabric= true", "--fabric needs a value: --fabric NAME"),
    ("run --link-layer ib true",
     '--link-layer: "ib" is not one of ethernet, infiniband; the nearest is infiniband'),
    ("run --quiet", "run needs a command, as in: verbena run -- ibv_devinfo"),
    ("demo fast", 'demo takes no argument: "fast"'),
])
def test_a_mistake_is_refused_with_its_fix(verbena, arguments, reason):
    result = verbena.call(*arguments.split())
    assert (result.returncode, result.stdout) == (OUR_FAILURE, "")
    assert result.stderr == f"verbena: {reason}\n"


def test_a_bad_variable_is_refused_before_the_program_starts(verbena):
    result = verbena.call("run", "--", "echo", "started", VERBENA_CUONT="2")
    assert (result.returncode, result.stdout) == (OUR_FAILURE, "")
    assert "the nearest is VERBENA_COUNT" in result.stderr


@pytest.mark.parametrize("command, status, reason", [
    ("/no/such\nprogram", 127, '"/no/such\\x0aprogram": No such file or directory'),
    ("/etc/passwd", 126, '"/etc/passwd": Permission denied'),
])
def test_a_program_that_cannot_start_gives_the_status_that_a_shell_would(
        verbena, command, status, reason):
    result = verbena.call("run", "--", command)
    assert (result.returncode, result.stderr) == (status, f"verbena: cannot run {reason}\n")


@pytest.mark.parametrize("subcommand", ["doctor", "env", "ps"])
def test_output_that_cannot_be_written_is_a_failure(verbena, subcommand):
    with open("/dev/full", "w") as full:
        result = subprocess.run(verbena.as_user(verbena.executable, subcommand), stdout=full,
                                stderr=subprocess.PIPE, text=True, timeout=120)
    assert result.returncode == OUR_FAILURE
    assert "cannot write the output: No space left" in result.stderr


def test_a_missing_library_stops_the_run(verbena):
    broken = verbena.copy_to(verbena.root / "broken")
    (broken.libraries / "libibverbs.so.1").unlink()
    result = broken.call("run", "--", "echo", "started")
    assert (result.returncode, result.stdout) == (OUR_FAILURE, "")
    assert "libverbena-ibverbs.so" in result.stderr


def test_a_directory_that_the_loader_cannot_search_is_refused(verbena):
    result = verbena.copy_to(verbena.root / "a:b").call("run", "--", "true")
    assert result.returncode == OUR_FAILURE
    assert "a path without ':' or ';'" in result.stderr
