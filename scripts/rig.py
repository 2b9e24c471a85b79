"""What scripts/trino and scripts/emulator share: install once, start servers, run a command, stop them."""

import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

CACHE = Path(os.environ.get("LOADSTONE_RIGS") or Path(__file__).resolve().parents[1] / ".cache").resolve()
SECONDS_TO_START = 600


def installed(name: str, *commands: list[str]) -> Path:
    """The folder `name` of the cache, which `commands` fill unless the same ones already have."""
    folder, recipe = CACHE / name, repr(commands)
    receipt = folder / "installed-by"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if receipt.exists() and receipt.read_text() == recipe:
            return folder
        for command in commands:
            if not shutil.which(command[0]):
                sys.exit(f"{command[0]} is needed to install {name}, and is not on the PATH.")
            if subprocess.run(command, cwd=CACHE, stdout=sys.stderr).returncode:
                sys.exit(f"{command[0]} could not install {name} in {folder}.")
        receipt.write_text(recipe)
    return folder


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class Rig:
    """Servers and a temporary folder, which last as long as `stack`."""

    def __init__(self, name: str, stack: ExitStack):
        self.stack, self.logs = stack, {}
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=f"{name}-")))

    def start(self, name: str, command: list, **variables: str) -> None:
        log = self.folder / f"{name}.log"
        with log.open("w") as output:
            server = subprocess.Popen(
                command, cwd=self.folder, env=os.environ | variables, stdout=output, stderr=output
            )
        self.stack.callback(server.wait)
        self.stack.callback(server.kill)
        self.logs[server] = log

    def wait_until(self, ready) -> None:
        deadline = time.monotonic() + SECONDS_TO_START
        while True:
            with suppress(OSError):
                if ready():
                    return
            for server, log in self.logs.items():
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{log.read_text()[-6000:]}\nThe {log.stem} did not start. Its log ends as above.")
            time.sleep(0.2)

    def run(self, command: list[str], **variables: str) -> None:
        """Exits with the command's status."""
        child = subprocess.Popen(command, env=os.environ | variables)
        self.stack.callback(child.wait)
        self.stack.callback(child.terminate)
        status = child.wait()
        sys.exit(status if status >= 0 else 128 - status)


@contextmanager
def rig(name: str, command: list[str]):
    if not shutil.which(command[0]):
        sys.exit(f"There is no command {command[0]}.")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with ExitStack() as stack:
        yield Rig(name, stack)
