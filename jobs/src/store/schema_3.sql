-- Such a token reads /metrics and nothing else. It is also read_only.
ALTER TABLE tokens ADD COLUMN metrics_only INTEGER NOT NULL DEFAULT 0;
