#!/bin/bash
# A Slurm job that keeps its report when it runs out of time:   sbatch batch-job.sh ./app [ARGUMENTS...]
#SBATCH --nodes=2
#SBATCH --exclusive
#SBATCH --time=00:30:00
#SBATCH --signal=B:USR1@120

# At the limit Slurm kills everything. So two minutes before it, this script ends its step, which leaves jobmeter
# the time to merge. On scancel, the script must outlive its SIGTERM for the same reason.
# shellcheck disable=SC2317  # the trap calls it
end_steps() {
    squeue --noheader --steps --jobs="$SLURM_JOB_ID" --format=%i | grep '\.[0-9]*$' | xargs -r scancel --signal=TERM
}
trap end_steps USR1
trap : TERM

# In the background, since a shell runs no trap while it waits for a foreground command.
jobmeter run -o "jobmeter-$SLURM_JOB_ID" -- srun "$@" &
job=$!
while wait "$job"; status=$?; kill -0 "$job" 2>/dev/null; do :; done
exit "$status"
