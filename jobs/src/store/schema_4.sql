-- What a job was declared to do at some time, as JSON without its secrets. Runs share these rows.
CREATE TABLE definitions (
  id INTEGER PRIMARY KEY,
  content TEXT NOT NULL UNIQUE
);
ALTER TABLE runs ADD COLUMN definition_id INTEGER REFERENCES definitions;
CREATE INDEX runs_without_definition ON runs (job_id) WHERE definition_id IS NULL;

-- The token whose launch led to the run, also through follow-ups. It may not approve the run.
ALTER TABLE runs ADD COLUMN requester TEXT NOT NULL DEFAULT '';
UPDATE runs SET requester = launched_by WHERE launch_type IN ('manual', 'relaunch');
ALTER TABLE runs ADD COLUMN canceled_by TEXT NOT NULL DEFAULT '';

-- These are null for a run that needs no approval. The plan is the run that checks it first.
ALTER TABLE runs ADD COLUMN approval TEXT;
ALTER TABLE runs ADD COLUMN plan_id INTEGER;
ALTER TABLE runs ADD COLUMN approval_expires INTEGER;
ALTER TABLE runs ADD COLUMN decided_by TEXT;
ALTER TABLE runs ADD COLUMN decided INTEGER;
CREATE INDEX runs_with_approval ON runs (id) WHERE approval IS NOT NULL;

-- The Idempotency-Key of each launch that had one, with a digest of its request.
CREATE TABLE launch_keys (
  token_name TEXT NOT NULL,
  key TEXT NOT NULL,
  request TEXT NOT NULL,
  run_id INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
  PRIMARY KEY (token_name, key)
) WITHOUT ROWID;
CREATE INDEX launch_keys_by_run ON launch_keys (run_id);

-- A token may launch unless it is read_only. `jobs` is a JSON list of patterns, and empty for all jobs.
ALTER TABLE tokens ADD COLUMN may_approve INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tokens ADD COLUMN jobs TEXT NOT NULL DEFAULT '[]';
