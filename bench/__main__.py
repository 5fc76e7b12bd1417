"""Measure Verbena beside UCX's shared memory and the machine's own limits.

Each round takes every row once, so that a slow spell of the machine falls on all of them alike.
The exit status is 1 if a row could not be measured; a missed target only shows in the table.
"""

import argparse
import difflib
import fnmatch
import sys
from collections.abc import Sequence
from pathlib import Path

from bench import report
from bench.rows import ROWS, Row
from scripts.client_server import ProgramFailed
from scripts.models import Unavailable


def row_names(pattern: str) -> list[str]:
    known = [row.name for row in ROWS]
    names = fnmatch.filter(known, pattern) + fnmatch.filter(known, f"{pattern}.*")
    if not names:
        [nearest] = difflib.get_close_matches(pattern, known, n=1, cutoff=0)
        raise argparse.ArgumentTypeError(f"no row matches {pattern!r}; the nearest is {nearest}")
    return names


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__,
                                     epilog=f"rows: {' '.join(row.name for row in ROWS)}")
    parser.add_argument("rows", metavar="ROW", nargs="*", type=row_names,
                        help="send.lat, send or '*.bw'; a row brings the one that it is compared "
                             "with (default: all)")
    parser.add_argument("--rounds", metavar="N", type=int, default=5, help="(default: 5)")
    parser.add_argument("--build-dir", metavar="DIR", type=Path, default="build",
                        help="(default: build)")
    parser.add_argument("--json", metavar="FILE", type=Path,
                        help="where to write every sample (default: DIR/bench.json)")
    arguments = parser.parse_args()
    arguments.json = arguments.json or arguments.build_dir / "bench.json"
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not (arguments.build_dir / "bench" / "bench-verbs").exists():
        parser.error(f"the programs are not built in {arguments.build_dir}; use make bench")
    if not arguments.json.parent.is_dir() or arguments.json.is_dir():
        parser.error(f"--json cannot be written to {arguments.json}")
    return arguments


def with_baselines(names: set[str]) -> list[Row]:
    baselines = {row.beside for row in ROWS if row.name in names}
    return [row for row in ROWS if not names or row.name in names | baselines]


def take_samples(rows: Sequence[Row], rounds: int, build: Path) -> dict[str, list[float]]:
    """A row that fails is left with no samples, and is not tried again.

    One that this machine cannot measure is left out.
    """
    samples: dict[str, list[float]] = {row.name: [] for row in rows}
    working = list(rows)
    for number in range(1, rounds + 1):
        print(f"round {number} of {rounds}", file=sys.stderr)
        for row in list(working):
            try:
                samples[row.name].append(row.measure.take(build))
            except ProgramFailed as failure:
                print(f"{row.name}: {failure}", file=sys.stderr)
                samples[row.name].clear()
                working.remove(row)
            except Unavailable as reason:
                print(f"{row.name}: skipped: {reason}", file=sys.stderr)
                del samples[row.name]
                working.remove(row)
    return samples


def main() -> int:
    arguments = parse_arguments()
    rows = with_baselines(set().union(*arguments.rows))
    samples = take_samples(rows, arguments.rounds, arguments.build_dir.resolve())
    results = report.summarise([row for row in rows if row.name in samples], samples)
    print(report.describe_machine(), report.as_table(results), sep="\n\n")
    arguments.json.write_text(report.as_json(results))
    return 0 if all(samples.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
