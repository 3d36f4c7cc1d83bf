"""Pronk's keys for the settings of Stable-Baselines3, RL Zoo and RLlib.

An unknown key's error uses this table, and so does the manual.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple


class Translation(NamedTuple):
    key: str
    """Pronk's key."""
    sb3: str
    """The names in Stable-Baselines3, sb3-contrib and RL Zoo, separated by spaces."""
    rllib: str
    note: str = ""
    """How the meaning or the form differs."""


TRANSLATIONS = tuple(
    Translation(*row)
    for row in (
        ("env.id", "env_id", ""),
        ("env.kwargs", "env_kwargs", "env_config"),
        ("env.wrappers", "env_wrapper", ""),
        ("actors.count", "", "num_env_runners num_workers num_rollout_workers"),
        (
            "actors.envs_per_actor",
            "n_envs",
            "num_envs_per_env_runner num_envs_per_worker",
            "counted for each actor",
        ),
        ("learner.ranks", "", "num_learners"),
        ("learner.device", "device", "num_gpus num_gpus_per_learner"),
        (
            "stop.steps",
            "n_timesteps total_timesteps",
            "timesteps_total num_env_steps_sampled_lifetime",
        ),
        ("stop.return_mean", "reward_threshold", "episode_reward_mean episode_return_mean"),
        ("algo.lr", "learning_rate", "lr_schedule"),
        ("algo.unroll_steps", "n_steps", "rollout_fragment_length", "see also algo.batch_steps"),
        (
            "algo.batch_steps",
            "train_freq",
            "train_batch_size train_batch_size_per_learner",
            "over all environments",
        ),
        ("algo.minibatch_steps", "batch_size", "minibatch_size sgd_minibatch_size"),
        ("algo.epochs", "n_epochs", "num_epochs num_sgd_iter circular_buffer_iterations_per_batch"),
        ("algo.trace_lambda", "gae_lambda", "lambda lambda_"),
        ("algo.entropy_weight", "ent_coef", "entropy_coeff entropy_coeff_schedule"),
        ("algo.value_weight", "vf_coef", "vf_loss_coeff"),
        ("algo.max_grad_norm", "", "grad_clip"),
        ("algo.normalize_advantages", "normalize_advantage", ""),
        ("algo.optimizer", "optimizer_class use_rms_prop", "opt_type"),
        ("algo.rmsprop.eps", "rms_prop_eps", ""),
        ("algo.ratio_clip", "clip_range", "clip_param"),
        ("algo.value_clip", "clip_range_vf", "vf_clip_param"),
        ("algo.kl_weight", "", "kl_coeff"),
        ("algo.kl_target", "target_kl", "", "adapts a penalty, and never stops early"),
        ("algo.clip_rho", "", "vtrace_clip_rho_threshold"),
        ("algo.clip_pg_rho", "", "vtrace_clip_pg_rho_threshold"),
        ("algo.target_ratio_limit", "", "target_worker_clipping"),
        (
            "algo.target_every_updates",
            "target_update_interval",
            "target_network_update_freq",
            "in updates, not steps",
        ),
        ("algo.replay_steps", "buffer_size", "capacity"),
        ("algo.replay_start_steps", "learning_starts", "num_steps_sampled_before_learning_starts"),
        (
            "algo.replay_ratio",
            "gradient_steps",
            "training_intensity",
            "replayed steps for each new step",
        ),
        (
            "algo.epsilon",
            "exploration_initial_eps exploration_final_eps exploration_fraction",
            "",
            "a schedule",
        ),
        ("algo.double", "", "double_q"),
        ("algo.priority_exponent", "", "alpha"),
        ("algo.importance_exponent", "", "beta"),
        ("model.encoder", "policy features_extractor_class", "custom_model"),
        ("model.layers", "net_arch policy_kwargs", "fcnet_hiddens"),
        ("model.convolutions", "", "conv_filters"),
        ("model.activation", "activation_fn", "fcnet_activation"),
        ("model.shared", "share_features_extractor", "vf_share_layers"),
        ("model.core", "", "use_lstm use_attention"),
        ("model.core_size", "lstm_hidden_size", "lstm_cell_size"),
        ("model.initial_log_std", "log_std_init", ""),
        ("model.normalize_observations", "normalize norm_obs", "observation_filter"),
        ("model.observation_clip", "clip_obs", ""),
        ("connectors.batch", "norm_reward", "clip_rewards", "scale_rewards or clip_rewards"),
        ("connectors.observations", "frame_stack", "", "frame_stack"),
        ("metrics.tensorboard", "tensorboard_log", ""),
        ("metrics.return_window", "stats_window_size", "metrics_num_episodes_for_smoothing"),
        ("evaluation.every_steps", "eval_freq", "evaluation_interval", "in steps of the run"),
        ("evaluation.episodes", "n_eval_episodes", "evaluation_duration"),
    )
)

_WITHOUT_A_KEY = {
    "use_sde": "Pronk has no state-dependent exploration",
    "sde_sample_freq": "Pronk has no state-dependent exploration",
    "tau": "SAC's is algo.target_rate; other algorithms copy target networks whole, as "
    "algo.target_every_updates says",
    "ortho_init": "Pronk always initialises orthogonally",
    "use_kl_loss": "Pronk uses a KL penalty wherever algo.kl_weight is above 0",
    "verbose": "Pronk shows its progress unless `pronk.train` is given quiet=True",
    "framework": "Pronk always uses torch",
}


def translate(key: str, algorithms_with: Callable[[str], Collection[str]]) -> str:
    """Returns a hint, from its semicolon on, if part of the dotted `key` is another library's.

    `algorithms_with` gives the algorithms to choose for a key, or none if the run's own has it.
    """
    for name in reversed(key.split(".")):
        if name in _WITHOUT_A_KEY:
            return f"; {_WITHOUT_A_KEY[name]}"
        for row in TRANSLATIONS:
            if name in (sb3 := row.sb3.split()) or name in row.rllib.split():
                library = "Stable-Baselines3" if name in sb3 else "RLlib"
                hint = f"; what {library} calls {name} is {row.key} here"
                hint += f" ({row.note})" * bool(row.note)
                if names := algorithms_with(row.key):
                    hint += f", with algo.name={' or '.join(names)}"
                return hint
    return ""
