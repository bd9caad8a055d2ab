-- The PostgreSQL migration explains the tables. AUTOINCREMENT is for ids that must never be reused.

CREATE TABLE tickhost_team (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    name   TEXT NOT NULL UNIQUE,
    grants TEXT NOT NULL DEFAULT '{"tables":{}}'
);

INSERT INTO tickhost_team (name) VALUES ('default');

CREATE TABLE tickhost_token (
    name TEXT PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE
);

CREATE TABLE tickhost_plugin (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    team_id         INTEGER NOT NULL REFERENCES tickhost_team,
    name            TEXT NOT NULL,
    active_version  INTEGER,
    waiting_version INTEGER,
    UNIQUE (team_id, name)
);

CREATE TABLE tickhost_version (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    plugin_id   INTEGER NOT NULL REFERENCES tickhost_plugin,
    digest      TEXT NOT NULL,
    manifest    TEXT NOT NULL,
    uploaded_at INTEGER NOT NULL,
    component   BLOB NOT NULL,
    UNIQUE (plugin_id, digest)
);

CREATE TABLE tickhost_trigger (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    plugin_id INTEGER NOT NULL REFERENCES tickhost_plugin,
    name      TEXT NOT NULL,
    revision  INTEGER NOT NULL DEFAULT 1,
    declared  TEXT NOT NULL,
    overrides TEXT NOT NULL DEFAULT '{}',
    retired   INTEGER NOT NULL DEFAULT 0,
    cursor    INTEGER,
    UNIQUE (plugin_id, name)
);

CREATE TABLE tickhost_task (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    trigger_id   INTEGER NOT NULL,
    scheduled_at INTEGER NOT NULL,
    due_at       INTEGER,
    attempts     INTEGER NOT NULL DEFAULT 0,
    setbacks     INTEGER NOT NULL DEFAULT 0,
    batch_limit  INTEGER,
    is_timer     INTEGER NOT NULL DEFAULT 0,
    state        TEXT NOT NULL,
    key          TEXT,
    payload      TEXT,
    error        TEXT
);

CREATE INDEX tickhost_task_by_due ON tickhost_task (trigger_id, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX tickhost_task_by_key ON tickhost_task (trigger_id, state, key);
CREATE INDEX tickhost_task_delayed ON tickhost_task (trigger_id, state, due_at) WHERE state = 'delayed';
CREATE UNIQUE INDEX tickhost_task_timer ON tickhost_task (trigger_id, key) WHERE is_timer;

CREATE TABLE tickhost_lease (
    token      INTEGER PRIMARY KEY AUTOINCREMENT,
    trigger_id INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    held       TEXT NOT NULL
);

CREATE TABLE tickhost_run (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    trigger_id   INTEGER NOT NULL,
    version_id   INTEGER NOT NULL,
    scheduled_at INTEGER NOT NULL,
    started_at   INTEGER NOT NULL,
    ended_at     INTEGER NOT NULL,
    tasks        INTEGER NOT NULL,
    succeeded    INTEGER NOT NULL,
    outcome      TEXT NOT NULL,
    reason       TEXT,
    keys         TEXT NOT NULL,
    failures     TEXT NOT NULL,
    log          TEXT
);

CREATE INDEX tickhost_run_by_trigger ON tickhost_run (trigger_id);

CREATE TABLE tickhost_idempotency (
    plugin_id  INTEGER NOT NULL,
    key        TEXT NOT NULL,
    expires_at INTEGER,
    PRIMARY KEY (plugin_id, key)
) WITHOUT ROWID;
