-- Times are milliseconds since the Unix epoch. A job's row outlives its declaration, for its runs.
CREATE TABLE jobs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  name TEXT NOT NULL UNIQUE,
  created INTEGER NOT NULL,
  schedule TEXT NOT NULL,
  -- Every time of the schedule up to this has been dealt with.
  served_until INTEGER NOT NULL
);

CREATE TABLE runs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  job_id INTEGER NOT NULL REFERENCES jobs,
  status TEXT NOT NULL,
  launch_type TEXT NOT NULL,
  launched_by TEXT NOT NULL,
  launch TEXT NOT NULL,
  created INTEGER NOT NULL,
  started INTEGER,
  finished INTEGER,
  exit_code INTEGER,
  explanation TEXT NOT NULL DEFAULT '',
  revision TEXT NOT NULL DEFAULT '',
  hosts INTEGER NOT NULL DEFAULT 0,
  changed_hosts INTEGER NOT NULL DEFAULT 0,
  failed_hosts INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX runs_by_job ON runs (job_id);
CREATE INDEX runs_by_status ON runs (status);
CREATE INDEX runs_by_both ON runs (job_id, status);
CREATE INDEX runs_by_start ON runs (started);
CREATE INDEX runs_by_end ON runs (finished);

-- So that a list's count does not read every run.
CREATE TABLE counts (
  job_id INTEGER NOT NULL,
  status TEXT NOT NULL,
  launch_type TEXT NOT NULL,
  runs INTEGER NOT NULL,
  PRIMARY KEY (job_id, status, launch_type)
) WITHOUT ROWID;
CREATE TRIGGER count_new AFTER INSERT ON runs BEGIN
  INSERT INTO counts VALUES (new.job_id, new.status, new.launch_type, 1) ON CONFLICT DO UPDATE SET runs = runs + 1;
END;
CREATE TRIGGER count_changed AFTER UPDATE OF status ON runs BEGIN
  UPDATE counts SET runs = runs - 1 WHERE (job_id, status, launch_type) = (old.job_id, old.status, old.launch_type);
  INSERT INTO counts VALUES (new.job_id, new.status, new.launch_type, 1) ON CONFLICT DO UPDATE SET runs = runs + 1;
END;
CREATE TRIGGER count_gone AFTER DELETE ON runs BEGIN
  UPDATE counts SET runs = runs - 1 WHERE (job_id, status, launch_type) = (old.job_id, old.status, old.launch_type);
END;

-- A row with a parent is a login's session, and goes with that token.
CREATE TABLE tokens (
  hash BLOB PRIMARY KEY,
  parent BLOB REFERENCES tokens ON DELETE CASCADE,
  name TEXT NOT NULL,
  read_only INTEGER NOT NULL,
  created INTEGER NOT NULL,
  expires INTEGER
) WITHOUT ROWID;
CREATE UNIQUE INDEX tokens_by_name ON tokens (name) WHERE parent IS NULL;
