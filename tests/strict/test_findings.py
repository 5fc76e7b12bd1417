"""--strict finds each kind of misuse, says where it is, and is silent once it is corrected."""

import pathlib
import re
import subprocess

import pytest

BUGS = pathlib.Path(__file__).parents[2] / "examples" / "bugs"
STRICT_ERRORS = 122

# The finding, and what stands on the example's line that it must point to.
EXAMPLES = {
    "send_buffer_changed": ("error send-buffer-changed", "post_send("),
    "overlapping_receives": ("warning overlapping-buffers", "bug ? 0 : 1"),
    "overlapping_reads": ("warning overlapping-buffers", "target + step"),
    "deregistered_in_use": ("error memory-deregistered", "post_send("),
    "unmapped_in_use": ("error memory-unmapped", "post_receive("),
    "stale_registration": ("error memory-remapped", "post_send("),
    "memlock_exceeded": ("warning memlock-exceeded", "map_and_register("),
    "use_after_destroy": ("error use-after-destroy", "post_send("),
    "unacknowledged_event": ("error unacknowledged-events", "close_rig("),
    "leak": ("warning leak", "ibv_create_cq("),
    "missed_wake_up": ("warning missed-wake-up", "await_event("),
    "cq_not_armed": ("error cq-not-armed", "await_event("),
    "nothing_signaled": ("error nothing-signaled", "post_send("),
    "cq_too_small": ("warning cq-too-small", "post_receive("),
    "late_receive": ("warning receive-not-posted", "if (bug) post_receive("),
    "mtu_mismatch": ("error mtu-mismatch", ", terms)"),
    "psn_mismatch": ("error psn-mismatch", ", terms)"),
    "read_depth_mismatch": ("error read-depth-mismatch", ", terms)"),
}

SCENARIOS = {
    "buffer_reused_once_the_peer_has_it": ["warning send-buffer-changed"],
    "buffer_overwritten_by_the_peer": ["warning send-buffer-changed"],
    "unsignaled_buffer_changed": ["error send-buffer-changed"],
    "buffer_changed_after_wr_complete": ["error send-buffer-changed"],
    "buffer_filled_before_wr_complete": [],
    "send_from_unmapped_memory": ["error memory-unmapped"],
    "peer_writes_to_unmapped_memory": ["error memory-unmapped"],
    "memory_taken_away_amid_traffic": ["error memory-unmapped"],
    "on_demand_memory_comes_and_goes": [],
    "peer_writes_to_remapped_memory": ["error memory-remapped"],
    "memory_remapped_amid_a_flood": ["error memory-remapped"],
    "stale_key_beside_a_fresh_one": ["error memory-remapped"],
    "fresh_key_beside_a_stale_one": [],
    "partly_registered_mapping_can_grow": [],
    "message_for_a_deregistered_receive": ["error memory-deregistered"],
    "send_with_a_dead_key": ["error memory-deregistered"],
    "receives_outlive_their_region_at_the_end": [],
    "extended_failure_has_junk": [],
    "shared_receives_overlap": ["warning overlapping-buffers"],
    "shared_receives_take_turns": [],
    "refused_receive_is_forgotten": [],
    "everything_used_after_the_close": 16 * ["error use-after-destroy"],
    "cq_overruns": ["error cq-too-small", "warning cq-too-small"],
    "send_fails_for_want_of_a_receive": ["error receive-not-posted", "warning receive-not-posted"],
    "late_receive_is_slow_to_report": ["warning receive-not-posted"],
    "ends_differ_in_what_is_never_used": [],
    "peer_sends_before_this_end_connects": ["error psn-mismatch"],
    "thread_waits_before_another_arms": [],
    "wake_up_missed_in_poll": ["warning missed-wake-up"],
    "old_connection_speaks_after_a_reset": [],
    "fenced_reads_never_overlap": ["warning read-depth-mismatch"],
    "two_arms_earn_one_event": ["error cq-not-armed"],
    "two_places_repeat_one_mistake": 2 * ["warning overlapping-buffers"],
    "objects_left_at_exit": 8 * ["warning leak"],
    "child_errs": ["error use-after-destroy"],
    "stream_arrives_intact": [],
    "list_has_a_protected_send": ["error memory-unmapped"],
    "list_meets_a_protected_receive": ["error memory-unmapped"],
    "list_meets_a_short_receive": [],
    "one_buffer_of_a_list_changes": ["error send-buffer-changed"],
    "fenced_send_carries_what_was_read": ["warning send-buffer-changed"],
    "overwritten_receives_are_forgotten": ["warning cq-too-small"],
    "overwritten_sends_are_forgotten": ["warning cq-too-small"],
}


@pytest.fixture
def skip_unless_findable(verbena, scenarios, has_thread_sanitizer):
    def skip(kinds):
        needing_one_thread = {"error unacknowledged-events", "error cq-not-armed"}
        if has_thread_sanitizer and needing_one_thread.intersection(kinds):
            pytest.skip("ThreadSanitizer has a thread of its own")
        if "error memory-remapped" in kinds and subprocess.run(
                [*verbena.launcher(), scenarios, "can_mark_mappings"]).returncode != 0:
            pytest.skip("mbind is not allowed here")

    return skip


def status_for(kinds):
    return STRICT_ERRORS if any(kind.startswith("error") for kind in kinds) else 0


def test_every_example_is_tested():
    assert {path.stem for path in BUGS.glob("*.c")} == {*EXAMPLES, "opcode_of_failure", "rig"}


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_bug_is_reported_at_its_line(run_strictly, example, skip_unless_findable, name):
    kind, culprit = EXAMPLES[name]
    skip_unless_findable([kind])
    run = run_strictly(example(name), "bug")
    # One read outstanding is not yet too many, and is first heard of as a warning.
    assert [each for each in run.kinds if each != "warning read-depth-mismatch"] == [kind]
    assert run.status == status_for([kind])
    severity, check = kind.split()
    assert f"verbena: {severity} [{check}]" in run.stderr

    main = run.findings[-1]["calls"][0]["stack"][-1]
    assert (main["function"], pathlib.Path(main["file"]).name) == ("main", f"{name}.c")
    assert culprit in (BUGS / f"{name}.c").read_text().splitlines()[main["line"] - 1]
    assert f"main at {main['file']}:{main['line']}\n" in run.stderr


@pytest.mark.parametrize("name", [*EXAMPLES, "opcode_of_failure"])
def test_a_corrected_twin_is_silent(run_strictly, example, name):
    run = run_strictly(example(name), "fixed")
    assert (run.status, run.findings, run.stderr) == (0, [], "")


def test_a_finding_names_the_qp_the_request_and_its_bytes(run_strictly, example):
    run = run_strictly(example("unmapped_in_use"), "bug")
    [finding] = run.findings
    # The device's own explanation of the failed receive is a second witness.
    witness = re.search(r"verbena: qp (\w+): .* wr_id (\w+) .* the (\d+) bytes at (\w+)",
                        run.stderr)
    assert witness.groups() == (hex(finding["qp"]), finding["wr_id"], str(finding["length"]),
                                finding["address"])
    assert [call["role"] for call in finding["calls"]] == ["posted", "registered"]
    assert run.stdout == "the receive ended in local protection error\n"


def test_junk_fails_a_program_that_trusts_a_failures_opcode(verbena, run_strictly, example):
    program = example("opcode_of_failure")
    assert subprocess.run([*verbena.launcher(), program, "bug"]).returncode == 0
    assert run_strictly(program, "bug").status == 1


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_scenario_has_exactly_its_findings(run_strictly, scenarios, skip_unless_findable,
                                             monkeypatch, name):
    skip_unless_findable(SCENARIOS[name])
    if name == "child_errs":  # A forked child abandons its parent's links, and this one calls exit.
        monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    run = run_strictly(scenarios, name)
    assert (run.kinds, run.status) == (SCENARIOS[name], status_for(SCENARIOS[name])), run.stderr
