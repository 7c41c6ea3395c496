"""The number of workers that a user asks for."""

from searchtrace.model.errors import UsageError

MOST_JOBS = 1024


def checked_jobs(jobs: int | None) -> int | None:
    if jobs is not None and not (isinstance(jobs, int) and 1 <= jobs <= MOST_JOBS):
        raise UsageError(f"The number of jobs is {jobs!r}. Give 1 to {MOST_JOBS}, or none for one a core.")
    return jobs
