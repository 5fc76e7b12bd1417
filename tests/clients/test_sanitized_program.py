"""A user's sanitizer reports the user's bugs, and nothing of Verbena's."""

import pytest

from scripts.client_server import Output, ProgramFailed, run_alone


@pytest.fixture
def program(verbena, build_dir):
    return lambda sanitizer: [
        *verbena.launcher(),
        verbena.bring(build_dir / "tests" / "clients" / f"threaded_program_{sanitizer}")]


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_a_correct_program_is_silent(program, sanitizer):
    assert run_alone(program(sanitizer)) == Output("finished\nfinished\n", "")


@pytest.mark.parametrize("sanitizer, report", [("address", "heap-use-after-free"),
                                               ("thread", "data race")])
def test_a_bug_between_verbs_is_still_reported(program, sanitizer, report):
    with pytest.raises(ProgramFailed, match=report):
        run_alone([*program(sanitizer), "--with-bugs"])
