"""Sample Factory's APPO, with one pass over each batch."""

import json
import sys
from typing import Any

import gymnasium
from sample_factory.algo.runners.runner import AlgoObserver
from sample_factory.cfg.arguments import parse_full_cfg, parse_sf_args
from sample_factory.envs.env_utils import register_env
from sample_factory.train import make_runner


class Progress(AlgoObserver):  # type: ignore[misc]
    def on_training_step(self, runner: Any, training_iteration_since_resume: int) -> None:
        print(f"<trained {512 * training_iteration_since_resume}>", flush=True)


def cartpole(*_: object, **__: object) -> Any:
    return gymnasium.make("CartPole-v1")


def main(work: str, **settings: object) -> None:
    given = {"env": "atari_pong" if work == "pong" else "cartpole", "device": "cpu", **settings}
    given |= {"batch_size": 512, "rollout": 16, "num_epochs": 1, "num_batches_per_epoch": 1}
    given |= {"worker_num_splits": 2}
    given |= {"async_rl": True, "normalize_input": False, "use_rnn": False, "train_dir": "."}
    flags = [f"--{key}={value}" for key, value in given.items()]
    if work != "pong":
        flags += ["--nonlinearity=tanh", "--encoder_mlp_layers", "256", "256"]
    parser, _ = parse_sf_args(flags)
    if work == "pong":
        from sf_examples.atari.atari_params import atari_override_defaults
        from sf_examples.atari.atari_utils import make_atari_env

        atari_override_defaults("atari_pong", parser)
        register_env("atari_pong", make_atari_env)
    register_env("cartpole", cartpole)
    _, runner = make_runner(parse_full_cfg(parser, flags))
    runner.register_observer(Progress())
    runner.init()
    runner.run()


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
