"""Every test that docs/limits.md names, costly or not, under a cap on memory and time."""

import pathlib
import re
import subprocess

import pytest

from scripts.namespaces import INTERFACE

TESTS = pathlib.Path(__file__).parent.parent
NAMED = set(re.findall(r"`(\w+\.[A-Z]\w+)`", (TESTS.parent / "docs/limits.md").read_text()))
PROGRAMS = ["boundaries/boundary_test", "faults/fault_test", "settings/settings_test",
            "verbs/verbs_test"]
ON_TWO_HOSTS = "CostlyLimit.OnWaitingRequestsFromAnotherMachineLosesNone"
MOST_BYTES = 2 << 30
MOST_SECONDS = 600


def test_the_page_names_only_tests_that_exist():
    sources = "".join(path.read_text() for program in PROGRAMS
                      for path in (TESTS / program).parent.glob("*.cpp"))
    defined = {".".join(name) for name in re.findall(r"TEST(?:_F)?\((\w+),\s+(\w+)\)", sources)}
    assert NAMED and NAMED - defined == set()


def passes_of(command, names):
    done = subprocess.run(["prlimit", f"--as={MOST_BYTES}", *command,
                           "--gtest_filter=" + ":".join(names)],
                          capture_output=True, text=True, timeout=MOST_SECONDS)
    assert done.returncode == 0, done.stdout + done.stderr
    return set(re.findall(r"\[ +OK \] (\S+)", done.stdout))


@pytest.mark.full
def test_those_on_one_host(build_dir):
    names = NAMED - {ON_TWO_HOSTS}
    passes = [passes_of([build_dir / "tests" / program], names) for program in PROGRAMS]
    assert set.union(*passes) == names


@pytest.mark.full
def test_the_one_on_two_hosts(build_dir, make_lan):
    server, client = make_lan(2)
    command = [*server.enter, "env", f"VERBENA_NET={INTERFACE}", f"TEST_ADDRESS={server.address}",
               f"TEST_HOST_1={client.path}", build_dir / "tests" / PROGRAMS[0]]
    assert passes_of(command, [ON_TWO_HOSTS]) == {ON_TWO_HOSTS}
