# For `promtool test rules`. Each case has runs that should alert, and like ones that shouldn't.
rule_files:
  - ../../deploy/helm/pronk/files/alerts.yaml
tests:
  - interval: 1m
    input_series:
      - series: pronk_learner_trained_steps_total{run="bad"}
        values: 0+100x5 500x20
      - series: pronk_learner_trained_steps_total{run="good"}
        values: 0+100x25
      - series: pronk_learner_trained_steps_total{run="empty"}
        values: 500x25
      - series: pronk_learner_actors{run="bad"}
        values: 2x25
      - series: pronk_learner_actors{run="good"}
        values: 2x25
      - series: pronk_learner_actors{run="empty"}
        values: 0x25
    alert_rule_test:
      - alertname: PronkLearnerStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {run: bad, severity: critical}
            exp_annotations:
              summary: bad has actors, but trains on nothing.
              description: Look in the actors' logs for a hung environment or a missing weight store.

  - interval: 1m
    input_series:
      - series: pronk_learner_actors{run="bad"}
        values: 2 2 0x10
      - series: pronk_learner_actors{run="good"}
        values: 2x12
      - series: pronk_learner_actors{run="blip"}
        values: 2x7 0x4
    alert_rule_test:
      - alertname: PronkNoActors
        eval_time: 10m
        exp_alerts:
          - exp_labels: {run: bad, severity: critical}
            exp_annotations:
              summary: bad has no actors, and its learner is idle.
              description: See whether the actors' pods are pending or crashing.

  - interval: 1m
    input_series:
      - series: pronk_learner_policy_lag_mean{run="bad"}
        values: 30x25
      - series: pronk_learner_policy_lag_mean{run="good"}
        values: 4x25
      - series: pronk_learner_policy_lag_mean{run="erratic"}
        values: 1x25
      - series: pronk_learner_dropped_steps_total{run="good", reason="stale"}
        values: 0+1x25
      - series: pronk_learner_dropped_steps_total{run="erratic", reason="stale"}
        values: 0+30x25
      - series: pronk_learner_env_steps_total{run="good"}
        values: 0+100x25
      - series: pronk_learner_env_steps_total{run="erratic"}
        values: 0+100x25
    alert_rule_test:
      - alertname: PronkHighLag
        eval_time: 20m
        exp_alerts:
          - exp_labels: {run: bad, severity: warning}
            exp_annotations:
              summary: bad gets steps that were made with old weights.
              description: Set a lower algo.max_lag if the lag is high; look for erratic actors if steps are dropped.
          - exp_labels: {run: erratic, severity: warning}
            exp_annotations:
              summary: erratic gets steps that were made with old weights.
              description: Set a lower algo.max_lag if the lag is high; look for erratic actors if steps are dropped.

  - interval: 1m
    input_series:
      - series: pronk_learner_return_mean{run="bad"}
        values: -21+1x39 18x25 -15x30
      - series: pronk_learner_return_mean{run="rising"}
        values: -21+0.4x95
      - series: pronk_learner_return_mean{run="dip"}
        values: -21+1x39 18x25 12x30
      - series: pronk_learner_return_mean{run="plateau"}
        values: -20.2x60 -21x35
    alert_rule_test:
      - alertname: PronkReturnFalling
        eval_time: 90m
        exp_alerts:
          - exp_labels: {run: bad, severity: warning}
            exp_annotations:
              summary: The return of bad has fallen far below its best.
              description: The best checkpoint is kept. A lower algo.lr often helps.

  - interval: 1m
    input_series:
      - series: pronk_learner_entropy{run="bad"}
        values: 0.6 0.001x25
      - series: pronk_learner_entropy{run="good"}
        values: 0.3x25
      - series: pronk_learner_entropy{run="continuous"}
        values: -1x25
      - series: pronk_learner_collapsed_entropy_threshold{run="bad"}
        values: 0.008x25
      - series: pronk_learner_collapsed_entropy_threshold{run="good"}
        values: 0.008x25
      - series: pronk_learner_collapsed_entropy_threshold{run="continuous"}
        values: -3.2x25
    alert_rule_test:
      - alertname: PronkEntropyCollapsed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {run: bad, severity: warning}
            exp_annotations:
              summary: The policy of bad no longer explores.
              description: Unless it has solved its task, raise algo.entropy_weight.

  - interval: 1m
    input_series:
      - series: pronk_learner_skipped_updates_total{run="bad"}
        values: 0x15 1x10
      - series: pronk_learner_skipped_updates_total{run="good"}
        values: 0x25
      - series: pronk_learner_skipped_updates_total{run="long-ago"}
        values: 0 1x25
    alert_rule_test:
      - alertname: PronkNonFiniteUpdates
        eval_time: 20m
        exp_alerts:
          - exp_labels: {run: bad, severity: warning}
            exp_annotations:
              summary: bad has skipped updates that were not finite.
              description: Lower algo.lr, or scale the rewards and observations.

  - interval: 1m
    input_series:
      - series: pronk_learner_last_checkpoint_timestamp_seconds{run="bad"}
        values: 0x25
      - series: pronk_learner_last_checkpoint_timestamp_seconds{run="good"}
        values: 0+60x25
      - series: pronk_learner_last_checkpoint_timestamp_seconds{run="hourly"}
        values: 0x25
      - series: pronk_learner_last_checkpoint_timestamp_seconds{run="idle"}
        values: 0x25
      - series: pronk_learner_checkpoint_period_seconds{run="bad"}
        values: 60x25
      - series: pronk_learner_checkpoint_period_seconds{run="good"}
        values: 60x25
      - series: pronk_learner_checkpoint_period_seconds{run="hourly"}
        values: 3600x25
      - series: pronk_learner_checkpoint_period_seconds{run="idle"}
        values: 60x25
      - series: pronk_learner_trained_steps_total{run="bad"}
        values: 0+100x25
      - series: pronk_learner_trained_steps_total{run="good"}
        values: 0+100x25
      - series: pronk_learner_trained_steps_total{run="hourly"}
        values: 0+100x25
      - series: pronk_learner_trained_steps_total{run="idle"}
        values: 0x25
    alert_rule_test:
      - alertname: PronkCheckpointOld
        eval_time: 20m
        exp_alerts:
          - exp_labels: {run: bad, severity: critical}
            exp_annotations:
              summary: bad trains, but its checkpoints aren't being written.
              description: Look at its volume or object store.

  - interval: 1m
    input_series:
      - series: pronk_weights_batches{run="bad"}
        values: 7x30
      - series: pronk_learner_actors{run="bad"}
        values: 2x5 stale
      - series: pronk_actor_run_finished{run="bad"}
        values: 0x30
      - series: pronk_weights_batches{run="good"}
        values: 7x30
      - series: pronk_learner_actors{run="good"}
        values: 2x30
      - series: pronk_weights_batches{run="finished"}
        values: 7x30
      - series: pronk_learner_actors{run="finished"}
        values: 2x5 stale
      - series: pronk_actor_run_finished{run="finished"}
        values: 0x5 1x25
    alert_rule_test:
      - alertname: PronkLearnerAbsent
        eval_time: 25m
        exp_alerts:
          - exp_labels: {run: bad, severity: critical}
            exp_annotations:
              summary: bad has not finished, and has no learner.
              description: See whether the learner's pod is pending or crashing, or its node has died.
