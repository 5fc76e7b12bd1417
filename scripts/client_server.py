"""Run a server and its client, for the tests and the benchmarks."""

import contextlib
import dataclasses
import os
import select
import shlex
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

LOOPBACK = "127.0.0.1"
TCP_LISTEN = "0A"
# The kernel has no notice for a port that starts to listen, so we look this often.
LISTEN_CHECK_SECONDS = 0.002


class ProgramFailed(Exception):
    """A program failed or hung. The message holds what each program printed."""


@dataclasses.dataclass(frozen=True)
class Output:
    stdout: str
    stderr: str


@contextlib.contextmanager
def reserved_port() -> Iterator[int]:
    """Yield a TCP port that the kernel gives to nobody else, yet a server can listen on.

    A bound socket that never listens shares its port with any that also sets SO_REUSEADDR.
    """
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
        yield holder.getsockname()[1]


def is_listening(port: int, pid: int) -> bool:
    """Ask in that process's namespace, and without connecting: these servers take one client."""
    try:
        tables = [table.read_text() for table in Path(f"/proc/{pid}/net").glob("tcp*")]
    except OSError:  # It has ended.
        return False
    rows = (line.split() for table in tables for line in table.splitlines())
    return any(row[1].endswith(f":{port:04X}") and row[3] == TCP_LISTEN for row in rows)


class Program:
    """A running command, which is killed when `stack` closes."""

    def __init__(self, command: Sequence[str], stack: contextlib.ExitStack) -> None:
        self.command = command
        self._streams = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(2)]
        self.process = stack.enter_context(subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=self._streams[0], stderr=self._streams[1]))
        stack.callback(self.process.kill)
        self._exit_event = os.pidfd_open(self.process.pid)
        stack.callback(os.close, self._exit_event)

    def fileno(self) -> int:
        """Becomes readable when the program ends."""
        return self._exit_event

    def output(self) -> Output:
        return Output(*(
            os.pread(stream.fileno(), os.fstat(stream.fileno()).st_size, 0).decode(errors="replace")
            for stream in self._streams))

    def __str__(self) -> str:
        status, output = self.process.poll(), self.output()
        ending = "still running" if status is None else f"exit status {status}"
        return f"$ {shlex.join(self.command)}\n{output.stdout}{output.stderr}[{ending}]"


def failure(what: str, programs: Sequence[Program]) -> ProgramFailed:
    return ProgramFailed("\n".join([what, *map(str, programs)]))


def wait_until(condition: Callable[[], object], program: Program, timeout: float = 60) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if program.process.poll() is not None or time.monotonic() > deadline:
            raise failure("what was waited for never happened", [program])
        time.sleep(0.005)


def await_success(programs: Sequence[Program], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    running = list(programs)
    while running:
        ended = select.select(running, [], [], max(0, deadline - time.monotonic()))[0]
        if not ended:
            raise failure(f"not finished after {timeout:g} s", programs)
        for program in ended:
            running.remove(program)
            if program.process.wait() != 0:
                raise failure("a program failed", programs)


def await_listening(server: Program, port: int, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while not is_listening(port, server.process.pid):
        if select.select([server], [], [], LISTEN_CHECK_SECONDS)[0] or time.monotonic() > deadline:
            raise failure(f"the server never listened on port {port}", [server])


def run_alone(command: Sequence[str], timeout: float = 120) -> Output:
    with contextlib.ExitStack() as stack:
        program = Program(command, stack)
        await_success([program], timeout)
        output = program.output()
    return output


def run_pair(command: Sequence[str], timeout: float = 120,
             launchers: Sequence[Sequence[str]] = ((), ()),
             address: str = LOOPBACK) -> tuple[Output, Output]:
    """Return the outputs of the server `command -p PORT` and the client `command -p PORT HOST`.

    perftest, ucx_perftest and the ibv_*_pingpong programs all follow that convention.
    `launchers` are words to put before the server's command and before the client's.
    """
    with contextlib.ExitStack() as stack:
        port = stack.enter_context(reserved_port())
        server = Program([*launchers[0], *command, "-p", str(port)], stack)
        await_listening(server, port, timeout)
        client = Program([*launchers[1], *command, "-p", str(port), address], stack)
        await_success([server, client], timeout)
        outputs = server.output(), client.output()
    return outputs
