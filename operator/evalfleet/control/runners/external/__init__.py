"""External jobs, which outlive their submitter: Slurm, DLC, VOLC and RJOB jobs, and a bridge's processes.

A job's folder, on a file system that both sides see, holds all that a restart needs:

    job.json   written before the submission, and again with the id and the ending
    job.sh     what the scheduler runs
    headers.sh the values of an endpoint's headers, until the job starts
    started/   made by the script so that only one copy runs, or by the runner so that none does
    revoked    marks that the runner made started/
    cancel     the script stops its task when this appears, whether or not the scheduler obeys
    exit       the task's exit code

The `formatVersion` of job.json covers all of these files.
"""
