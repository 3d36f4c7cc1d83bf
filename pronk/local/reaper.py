"""A program that ends its process group once its parent has gone, even by SIGKILL.

Its standard input is a pipe that only the parent holds open. Its arguments are the descriptor of a
pipe that only the services hold open, and the seconds that they get to stop by themselves.
"""

import os
import select
import signal
import sys


def reap(services_pipe: int, grace_seconds: float) -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    sys.stdin.read()
    os.killpg(0, signal.SIGTERM)
    os.killpg(0, signal.SIGCONT)
    select.select([services_pipe], [], [], grace_seconds)
    os.killpg(0, signal.SIGKILL)  # Itself too, and whatever the environments have started.


if __name__ == "__main__":
    reap(int(sys.argv[1]), float(sys.argv[2]))
