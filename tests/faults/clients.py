"""Kills clients and actors at random, and then holds what was trained on against what was played.

Each observation names its client, episode and step, and the learner writes down every step that
it trains on. A step that a client has played must be trained on exactly once, with its true reward
and ending. It may be missing only if it was the last to be sent by a client that was killed, or was
in an actor that was killed or stopped, among the few that this had not yet passed on.

python -m tests.faults.clients --minutes 5 --seed 1
"""

import argparse
import itertools
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box, Discrete

import pronk
from tests.support.processes import Processes, wait_for

UNROLL, COLUMNS, CLIENTS = 8, 4, 4
MOST_IN_AN_ACTOR = UNROLL * (3 * COLUMNS + 2 * CLIENTS)
"""A chunk on its way and two that are nearly full, and each client's column with a spare one."""


def ending(client, episode):
    """Returns an episode's length, and whether it terminates."""
    chance = random.Random(f"{client} {episode}")
    return chance.randint(1, 30), chance.random() < 0.5


def reward_of(t, action):
    return t + action / 2


def play(address, client, folder):
    """Writes down each step before it sends its result."""
    spaces = Box(0, np.inf, (3,)), Discrete(2)
    with (
        pronk.connect(address, *spaces) as policy,
        Path(folder, f"played-{client}").open("ab", 0) as log,
    ):
        for episode in itertools.count():
            length, terminates = ending(client, episode)
            action = policy.begin(np.float32([client, episode, 0]))
            for t in range(length):
                log.write(np.float64([client, episode, t, time.time()]).tobytes())
                is_over = t + 1 == length
                ends = is_over and terminates, is_over and not terminates
                action = policy.step(
                    np.float32([client, episode, t + 1]), reward_of(t, action), *ends
                )


class Witness:
    """A batch connector that appends each valid step to a file."""

    def __init__(self, config, spaces, path):
        self.path = Path(path)

    def observe(self, batch):
        seen = batch.observations["observation"]
        flags = batch.rewards, batch.actions["action"], batch.terminated, batch.truncated
        columns = [*seen[:-1].unbind(-1), *seen[1:].unbind(-1), *flags]
        rows = np.stack([x[batch.valid].double().numpy() for x in columns], axis=1)
        with self.path.open("ab") as file:
            file.write(rows.tobytes())

    def __call__(self, batch):
        return batch


def kill_clients_and_actors(processes, is_over, seed):
    """`is_over` takes the number of kills so far. Returns how the steps are accounted for."""
    from pronk.config.loading import load_config

    folder, chance, address = processes.folder, random.Random(seed), processes.ports.take()
    witness = {"name": "tests.faults.clients:Witness", "path": str(folder / "trained")}
    settings = {"env.id": "remote", "connectors.batch": [witness], "actors.envs_per_actor": COLUMNS}
    settings |= {"algo.unroll_steps": UNROLL, "algo.batch_steps": UNROLL * COLUMNS}
    settings |= {"algo.minibatch_steps": UNROLL * COLUMNS, "algo.epochs": 1, "stop.steps": None}
    learner = processes.learner(load_config("general-ppo", settings))
    processes.weights()
    numbers = itertools.count()

    def actor():
        return processes.actor(f"--serve={address}", "--share-port")

    def client():
        arguments = "--play", address, next(numbers), folder
        return processes.start("python", "-m", "tests.faults.clients", *arguments)

    running = [(start, start()) for start in [actor] * 2 + [client] * CLIENTS]
    wait_for((folder / "trained").exists)
    actor_kills = 0
    for kills in itertools.takewhile(lambda kills: not is_over(kills), itertools.count()):
        processes.wait_for_batches(chance.randint(5, 60))
        place = chance.randrange(len(running)) if kills else 0
        start, process = running[place]
        assert process.poll() is None, process.output()
        process.kill()
        process.wait()
        actor_kills += start is actor
        running[place] = start, start()
    for start, process in running:
        if start is client:
            process.kill()
    time.sleep(1)
    assert learner.poll() is None, learner.output()
    learner.terminate()
    learner.wait()
    return {"kills": kills + 1, **audit(folder, actor_kills + 2)}


def audit(folder, lost_actors):
    trained = np.fromfile(folder / "trained").reshape(-1, 10)
    played = [np.fromfile(x).reshape(-1, 4) for x in folder.glob("played-*")]
    steps = {tuple(row) for rows in played for row in rows[:, :3].astype(int).tolist()}
    books = Counter(played=len(steps))
    for *where, reward, action, terminated, truncated in trained.tolist():
        client, episode, t, *following = map(int, where)
        steps.remove((client, episode, t))  # It fails for one that is made up or repeated.
        length, terminates = ending(client, episode)
        assert terminated == (terminates and t + 1 == length), "a false termination, or a lost one"
        assert truncated or terminated or t + 1 < length, "an episode's end is lost"
        assert terminated or following == [client, episode, t + 1], "a wrong next observation"
        assert reward == reward_of(t, action)
        books["trained"] += 1
        books["cut short"] += truncated and t + 1 < length
    last_steps = {tuple(rows[-1, :3].astype(int).tolist()) for rows in played if len(rows)}
    books["a killed client's last"] = len(steps & last_steps)
    books["in actors that ended"] = lost = len(steps - last_steps)
    assert lost <= lost_actors * MOST_IN_AN_ACTOR, f"{lost} steps are missing"
    return {**books, "actors that ended": lost_actors}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    deadline = time.monotonic() + 60 * args.minutes
    with tempfile.TemporaryDirectory() as folder, closing(Processes(Path(folder))) as processes:
        books = kill_clients_and_actors(processes, lambda _: time.monotonic() > deadline, args.seed)
        processes.shows_logs = False
    for name, count in books.items():
        print(f"{name}: {count:,.0f}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--play"]:
        play(sys.argv[2], int(sys.argv[3]), sys.argv[4])
    else:
        main()
