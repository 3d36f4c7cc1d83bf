import subprocess
import sys

SIGNALLED_AS_IT_EXITS = """
import atexit, signal
from pronk.runtime.program import host_environments, run_service

def clean_up():
    signal.raise_signal(signal.SIGTERM)
    print("cleaned up")

def main():
    host_environments()
    atexit.register(clean_up)

run_service("service", main)
"""


def test_a_stop_signal_does_not_interrupt_a_program_that_is_exiting():
    command = [sys.executable, "-c", SIGNALLED_AS_IT_EXITS]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "cleaned up\n", "")
