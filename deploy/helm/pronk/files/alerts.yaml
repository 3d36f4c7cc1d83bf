# Prometheus can load this file as it is, for all runs. The chart narrows each selector to its own.
groups:
  - name: pronk
    rules:
      - alert: PronkLearnerStalled
        expr: >-
          sum by (namespace, run) (rate(pronk_learner_trained_steps_total{run!=""}[5m])) == 0
          and sum by (namespace, run) (pronk_learner_actors{run!=""}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.run }} has actors, but trains on nothing."
          description: Look in the actors' logs for a hung environment or a missing weight store.

      - alert: PronkNoActors
        expr: sum by (namespace, run) (pronk_learner_actors{run!=""}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.run }} has no actors, and its learner is idle."
          description: See whether the actors' pods are pending or crashing.

      # The weight store stays for as long as the run does, or longer if there is no sweeper.
      - alert: PronkLearnerAbsent
        expr: >-
          count by (namespace, run) (pronk_weights_batches{run!=""})
          unless count by (namespace, run) (pronk_learner_actors{run!=""})
          unless max by (namespace, run) (pronk_actor_run_finished{run!=""}) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.run }} has not finished, and has no learner."
          description: See whether the learner's pod is pending or crashing, or its node has died.

      # Steps with too much lag are dropped, so dropped steps are a sign of high lag too.
      - alert: PronkHighLag
        expr: >-
          max by (namespace, run) (pronk_learner_policy_lag_mean{run!=""}) > 16
          or sum by (namespace, run) (rate(pronk_learner_dropped_steps_total{run!="", reason="stale"}[5m]))
          / sum by (namespace, run) (rate(pronk_learner_env_steps_total{run!=""}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.run }} gets steps that were made with old weights."
          description: Set a lower algo.max_lag if the lag is high; look for erratic actors if steps are dropped.

      # A fall of half the range that the run has covered, and of a quarter of its best, so that
      # neither noise on a plateau nor a small dip counts.
      - alert: PronkReturnFalling
        expr: >-
          max by (namespace, run) (max_over_time(avg_over_time(pronk_learner_return_mean{run!=""}[10m])[6h:5m]))
          - max by (namespace, run) (pronk_learner_return_mean{run!=""})
          > 0.5 * (
          max by (namespace, run) (max_over_time(pronk_learner_return_mean{run!=""}[6h]))
          - min by (namespace, run) (min_over_time(pronk_learner_return_mean{run!=""}[6h])))
          > 0.25 * abs(max by (namespace, run) (max_over_time(pronk_learner_return_mean{run!=""}[6h])))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The return of {{ $labels.run }} has fallen far below its best."
          description: The best checkpoint is kept. A lower algo.lr often helps.

      - alert: PronkEntropyCollapsed
        expr: >-
          max by (namespace, run) (pronk_learner_entropy{run!=""})
          < max by (namespace, run) (pronk_learner_collapsed_entropy_threshold{run!=""})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The policy of {{ $labels.run }} no longer explores."
          description: Unless it has solved its task, raise algo.entropy_weight.

      - alert: PronkNonFiniteUpdates
        expr: sum by (namespace, run) (increase(pronk_learner_skipped_updates_total{run!=""}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.run }} has skipped updates that were not finite."
          description: Lower algo.lr, or scale the rewards and observations.

      - alert: PronkCheckpointOld
        expr: >-
          time() - max by (namespace, run) (pronk_learner_last_checkpoint_timestamp_seconds{run!=""})
          > 300 + 3 * max by (namespace, run) (pronk_learner_checkpoint_period_seconds{run!=""})
          and sum by (namespace, run) (rate(pronk_learner_trained_steps_total{run!=""}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.run }} trains, but its checkpoints aren't being written."
          description: Look at its volume or object store.
