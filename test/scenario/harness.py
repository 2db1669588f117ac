"""Real pqrelay processes for scenario tests. conftest.py gives each test a Site."""

import contextlib
import hashlib
import json
import os
import random
import signal
import socket
import subprocess
import time
from pathlib import Path

SOURCE = Path(os.environ.get("PQRELAY_SOURCE", Path(__file__).resolve().parents[2]))
BUILD = Path(os.environ.get("PQRELAY_BUILD", SOURCE / "build"))
PQRELAY = BUILD / "pqrelay"
PATIENCE = 90  # seconds; only a failing test waits this long
SANITIZER_REPORTS = ("ERROR: AddressSanitizer", "ERROR: LeakSanitizer", "WARNING: ThreadSanitizer")
# For LD_PRELOAD and faketime. Without the second option ASan's allocator reads the clock, and may
# deadlock with libfaketime, which allocates as it starts.
PRELOADING = {"ASAN_OPTIONS": "verify_asan_link_order=0:allocator_release_to_os_interval_ms=-1"}


def until(condition, what=None, patience=PATIENCE):
    """Waits for condition() to be true, and returns its value."""
    deadline = time.monotonic() + patience
    pause = 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value


def tree(folder):
    """The SHA-256 of each regular file below a folder, by relative path, less any .pqrelay."""
    found = {}
    for path in (Path(at, name) for at, _, names in os.walk(folder) for name in names):
        with contextlib.suppress(FileNotFoundError):
            if path.is_file() and not path.is_symlink() and path.name != ".pqrelay":
                found[str(path.relative_to(folder))] = hashlib.sha256(path.read_bytes()).hexdigest()
    return found


def listing(archive):
    """The names at an archive's top, less its dot file."""
    return sorted(set(os.listdir(archive)) - {".pqrelay"})


def worker_of(relay, kind):
    """The status of a relay's one worker of this kind, such as "watch"."""
    (worker,) = (w for w in relay.status()["workers"] if w["name"].split()[0] == kind)
    return worker


def assert_no_sanitizer_report(text):
    assert not any(report in text for report in (*SANITIZER_REPORTS, "runtime error:")), text


class Relay:
    """`pqrelay run` in a folder of its own, with NAME and QUEUE filled in."""

    def __init__(self, site, name, lines, queue="size=16M", program=PQRELAY):
        self.site, self.name, self.program = site, name, program
        self.folder = site.folder / name
        self.folder.mkdir(exist_ok=True)
        self.config = self.folder / f"{name}.conf"
        self.queue = self.folder / "queue"
        self.log_file = self.folder / "log"
        self.queue_options = queue
        self.process = None
        self.configure(lines)

    def configure(self, lines):
        body = "".join(line.strip() + "\n" for line in lines.splitlines())
        self.config.write_text(f"NAME {self.name}\nQUEUE queue {self.queue_options}\n{body}")

    def start(self, wait=True, **popen):
        seen = len(self.log())
        with self.log_file.open("ab") as log:
            popen.setdefault("program", self.program)
            self.process = self.site.spawn("run", self.config, stdout=log, stderr=log, **popen)
        if wait:
            until(
                lambda: " ready\n" in self.log()[seen:] or self.process.poll() is not None,
                f"{self.name} to be ready",
            )
            assert self.process.poll() is None, self.log()
        return self

    def signal(self, number):
        """Signals the supervisor and its workers."""
        os.killpg(self.process.pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log()

    def reload(self, lines):
        self.configure(lines)
        self.process.send_signal(signal.SIGHUP)

    def log(self):
        return self.log_file.read_text(errors="replace") if self.log_file.exists() else ""

    def wait_for_log(self, text):
        until(lambda: text in self.log(), f"{text!r} in the log of {self.name}")

    def json_lines(self, *words):
        return self.site.json_lines(*words, "--json", program=self.program)

    def insert(self, product_id, content=b"x", *flags):
        words = ("insert", "-q", self.queue, "-p", product_id, *flags, "-")
        self.site.run(*words, input=content, program=self.program)

    def products(self, *flags):
        return self.json_lines("list", "-q", self.queue, *flags)

    def ids(self):
        return [product["id"] for product in self.products()]

    def stat(self):
        return self.json_lines("stat", "-q", self.queue)[0]

    def gaps(self):
        return self.json_lines("gaps", "-q", self.queue)

    def status(self):
        return self.json_lines("status", self.config)[0]


class Site:
    """One test's folder, ports and processes."""

    def __init__(self, folder):
        self.folder = folder
        self.relays, self.processes, self.claims = [], [], []

    def run(self, *words, status=0, program=PQRELAY, **options):
        """Runs a command to its end. Its stdout is bytes (.out is the text); stderr is text."""
        options.setdefault("cwd", self.folder)
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        command = [str(word) for word in (program, *words)]
        done = subprocess.run(command, capture_output=True, timeout=PATIENCE, **options)
        done.out = done.stdout.decode(errors="replace")
        done.stderr = done.stderr.decode(errors="replace")
        assert_no_sanitizer_report(done.stderr)
        assert status is None or done.returncode == status, done.stderr
        return done

    def make(self, *words):
        """Runs make in the build, apart from any make that is running the tests."""
        alone = {key: value for key, value in os.environ.items() if not key.startswith("MAKE")}
        self.run("-C", BUILD, *words, program="make", env=alone)

    def json_lines(self, *words, **options):
        return [json.loads(line) for line in self.run(*words, **options).stdout.splitlines()]

    def spawn(self, *words, program=PQRELAY, **popen):
        """Starts a process in a group of its own, which is killed when the test ends."""
        popen.setdefault("cwd", self.folder)
        popen.setdefault("stdin", subprocess.DEVNULL)
        command = [str(word) for word in (program, *words)]
        self.processes.append(subprocess.Popen(command, start_new_session=True, **popen))
        return self.processes[-1]

    def relay(self, name, lines="", **options):
        self.relays.append(Relay(self, name, lines, **options))
        return self.relays[-1]

    def port(self):
        """A free loopback port, which no other test will pick while this one runs."""
        while True:
            port = random.SystemRandom().randrange(12000, 32000)
            claim = socket.socket(socket.AF_UNIX)
            try:
                claim.bind(f"\0pqrelay-test-{port}")
                with socket.socket() as trial:
                    trial.bind(("127.0.0.1", port))
            except OSError:
                claim.close()
                continue
            self.claims.append(claim)
            return port

    def print_logs(self):
        for relay in self.relays:
            print(f"--- log of {relay.name}\n{relay.log()[-6000:]}")

    def close(self, quiet=False):
        for process in self.processes:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        for claim in self.claims:
            claim.close()
        if not quiet:
            self.print_logs()
        for relay in self.relays:
            assert_no_sanitizer_report(relay.log())
