-- So that a list by job or status, in the order of a time, reads only its page.
CREATE INDEX runs_by_job_and_start ON runs (job_id, started);
CREATE INDEX runs_by_job_and_end ON runs (job_id, finished);
CREATE INDEX runs_by_status_and_start ON runs (status, started);
CREATE INDEX runs_by_status_and_end ON runs (status, finished);
CREATE INDEX runs_by_both_and_start ON runs (job_id, status, started);
CREATE INDEX runs_by_both_and_end ON runs (job_id, status, finished);
