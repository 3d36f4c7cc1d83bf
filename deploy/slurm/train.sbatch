#!/usr/bin/env bash
# Trains on Slurm, with the learner on the job's first node and an actor in each other task.
#
#   sbatch --ntasks=34 --time=4:00:00 train.sbatch WHAT [KEY=VALUE ...]
#
# RUN_DIR names the run directory, which is runs/slurm-JOB_ID by default. LEARNER_TASKS is how many
# tasks' CPUs are left to the learner, 2 by default. Three minutes before its time limit, the job
# saves a checkpoint and goes back into the queue, to resume from there.
#
#SBATCH --job-name=pronk
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail

fail() { echo "train.sbatch: $1" >&2; exit 2; }
export LEARNER_TASKS=${LEARNER_TASKS:-2}
cpus=${SLURM_CPUS_PER_TASK:-1}
[ -n "${SLURM_JOB_ID:-}" ] || fail "submit this script with sbatch"
[ $# -gt 0 ] || fail "say what to train, as in: sbatch --ntasks=8 train.sbatch cartpole"
[ "${SLURM_NTASKS:-1}" -gt "$LEARNER_TASKS" ] ||
  fail "give sbatch --ntasks above $LEARNER_TASKS, since the learner takes that many"
command -v pronk >/dev/null || fail "pronk is not on the PATH; activate its environment first"
[[ " $*" != *" --run-dir"* ]] || fail "name the run directory in RUN_DIR, and not with --run-dir"
[[ $(scontrol show job "$SLURM_JOB_ID") != *TimeLimit=00:0[0-4]:* ]] ||
  fail "give sbatch a --time of 5 minutes or more, or the job would requeue before it had trained"
[[ ! -d $1 && $1 != *://* ]] || RUN_DIR=${RUN_DIR:-$1}

PRONK_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export PRONK_TOKEN
host=$(scontrol show node "$SLURMD_NODENAME" | grep -oP 'NodeAddr=\K\S+')
address=$(mktemp)
trap 'rm -f "$address"' EXIT

pronk train "$1" actors.count=0 learner.threads=$((LEARNER_TASKS * cpus)) "${@:2}" \
  --run-dir "${RUN_DIR:-runs/slurm-$SLURM_JOB_ID}" \
  --total-actors $((SLURM_NTASKS - LEARNER_TASKS)) \
  --listen 0.0.0.0:0 --advertise "$host" --address-file "$address" &
training=$!
is_training() { kill -0 "$training" 2>/dev/null; }
stop_training() { kill "$training" 2>/dev/null; }

is_out_of_time=
trap 'is_out_of_time=1; stop_training' USR1
trap stop_training TERM
while is_training && [ ! -s "$address" ]; do sleep 0.2; done

# The first tasks are on the learner's node, and leave their CPUs to it. An actor that dies is
# replaced, unless its exit status says that its input is bad.
actor='
  [ "$SLURM_PROCID" -ge "$LEARNER_TASKS" ] || exit 0
  until pronk-actor --log-level warning "$@"; do [ $? != 2 ] || exit 2; sleep 1; done'
actors=
if is_training; then
  srun --distribution=block --cpus-per-task="$cpus" --gres=none --wait=0 --kill-on-bad-exit=1 \
    bash -c "$actor" actor --learner "$(cat "$address")" --threads "$cpus" &
  actors=$!
fi

while is_training; do
  if [ -n "$actors" ] && ! kill -0 "$actors" 2>/dev/null; then
    wait "$actors" || { failure=$?; stop_training; }
    actors=
  fi
  sleep 0.5
done
wait "$training"
status=$?
[ -z "$actors" ] || kill "$actors" 2>/dev/null

if [ -n "$is_out_of_time" ] && [ "$status" = 143 ]; then
  echo "The time limit is near, so the job goes back into the queue."
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "${failure:-$status}"
