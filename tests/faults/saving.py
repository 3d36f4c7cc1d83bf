"""Kills a learner that saves without pause, at random, until enough kills have cut a save short.

python -m tests.faults.saving --cuts 50
"""

import argparse
import random
import tempfile
import time
from contextlib import closing
from pathlib import Path

from pronk.runs.directory import RunDirectory
from tests.support.pipeline import make_config
from tests.support.processes import Processes, wait_for


def kill_while_saving(processes, cuts, seed):
    """Returns how many kills it took. After each, every committed checkpoint must load."""
    checkpoint = {"every_seconds": 1e-3, "keep": 1, "keep_every_seconds": None}
    config = make_config(checkpoint=checkpoint, model={"layers": [512, 512]})
    processes.weights(), processes.actor()
    chance, kills, batches = random.Random(seed), 0, 0

    def is_saving():
        return not (max((processes.run_dir / "checkpoints").iterdir()) / "manifest.json").exists()

    while cuts:
        learner, kills = processes.learner(config), kills + 1
        wait_for(lambda learner=learner: "saved checkpoint" in learner.output())
        time.sleep(chance.uniform(0, 0.2))
        wait_for(is_saving, pause=0.001)
        time.sleep(chance.uniform(0, 0.01))
        learner.kill()
        learner.wait()

        checkpoints = RunDirectory(processes.run_dir).checkpoints
        loaded = [checkpoints.load(name).progress.batches for name in checkpoints.names()]
        assert loaded[-1] > batches
        batches = loaded[-1]
        cuts -= checkpoints.folders()[-1] != checkpoints.names()[-1]
    return kills


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuts", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, closing(Processes(Path(folder))) as processes:
        kills = kill_while_saving(processes, args.cuts, args.seed)
        processes.shows_logs = False
    print(f"{args.cuts} of {kills} kills left a folder half written; all runs resumed")


if __name__ == "__main__":
    main()
