"""Whole suites on rxe0: the tests in the folder above, the verbs tests and rdma-core's own."""

import fnmatch
import pathlib
import re
import subprocess

import pytest

TESTS = pathlib.Path(__file__).parents[2]


def run_gtest(program, pattern, environment):
    run = subprocess.run([program, f"--gtest_filter={pattern}", "--gtest_brief=1"], env=environment,
                         stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(re.sub(r"(?m)^verbena: .*\n", "", run.stdout))  # Most are the reasons that tests provoke.
    assert run.returncode == 0
    assert re.search(r"\[  PASSED  \] [1-9]", run.stdout)


@pytest.mark.parametrize("age", ["present", "write", "legacy"])
def test_the_channel_and_the_provider(build_dir, on_rxe, age):
    folder = build_dir / "tests" / "kernel"
    if age == "present":
        run_gtest(folder / "kernel_test", "*", on_rxe)
    else:
        older = {"OLDER_KERNEL": age, "LD_PRELOAD": str(folder / "libolder_kernel.so")}
        run_gtest(folder / "kernel_test", "-KernelChannel.*", {**on_rxe, **older})


def known_differences():
    lines = (TESTS / "kernel" / "rxe-differences.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


@pytest.fixture
def verbs_test(build_dir):
    return build_dir / "tests" / "verbs" / "verbs_test"


@pytest.mark.parametrize("chosen", [
    pytest.param("Send.*/RC_*:Write.*/RC_*:Batch.*:Cq.*:Srq.*", id="some"),
    pytest.param("*", id="all", marks=pytest.mark.full)])
def test_the_verbs_suite(verbs_test, on_rxe, chosen):
    run_gtest(verbs_test, f"{chosen}-{':'.join(known_differences())}", on_rxe)


def test_each_known_difference_names_a_test(verbs_test):
    names, suite = [], ""
    for line in subprocess.check_output([verbs_test, "--gtest_list_tests"], text=True).splitlines():
        if line.startswith(" "):
            names.append(suite + line.split()[0])
        else:
            suite = line.split()[0]
    assert [pattern for pattern in known_differences() if not fnmatch.filter(names, pattern)] == []


def pyverbs_passes(launcher):
    runner = TESTS / "clients" / "pyverbs_suite.py"
    run = subprocess.run([*launcher, runner, "--dev", "rxe0", "--timeout", "180", "-v"],
                         stdout=subprocess.PIPE, text=True)
    print(run.stdout)
    return set(re.findall(r"^pass +(test_\S+)", run.stdout, re.MULTILINE))


@pytest.mark.full
def test_pyverbs_passes_what_it_passes_on_debians_library(ours):
    version = subprocess.check_output(["dpkg-query", "-Wf", "${Version}", "rdma-core"], text=True)
    recorded = TESTS / "kernel" / f"pyverbs-{version.partition('.')[0]}-passes.txt"
    theirs = set(recorded.read_text().split()) if recorded.exists() else pyverbs_passes([])
    assert theirs
    assert theirs - pyverbs_passes(ours) == set()
