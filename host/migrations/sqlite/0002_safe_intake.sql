-- The PostgreSQL migration explains the tables.

CREATE TABLE tickhost_deployment (
    id           TEXT PRIMARY KEY,
    upgraded_at  INTEGER NOT NULL,
    last_trigger INTEGER NOT NULL,
    last_task    INTEGER NOT NULL
);

INSERT INTO tickhost_deployment
VALUES (lower(hex(randomblob(16))), CAST(unixepoch('subsec') * 1000000 AS INTEGER),
        (SELECT coalesce(max(id), 0) FROM tickhost_trigger), (SELECT coalesce(max(id), 0) FROM tickhost_task));

CREATE TABLE tickhost_removed (
    kind TEXT NOT NULL,
    id   INTEGER NOT NULL,
    PRIMARY KEY (kind, id)
);

CREATE TABLE tickhost_component_part (
    version_id INTEGER NOT NULL,
    place      INTEGER NOT NULL,
    bytes      BLOB NOT NULL,
    PRIMARY KEY (version_id, place)
);

ALTER TABLE tickhost_lease ADD log TEXT;
ALTER TABLE tickhost_trigger ADD old_rows INTEGER;
ALTER TABLE tickhost_task ADD planned_at INTEGER;

CREATE INDEX tickhost_task_delayed_by_key ON tickhost_task (trigger_id, key, due_at) WHERE state = 'delayed';

INSERT INTO tickhost_audit (at, actor, action, subject, detail)
SELECT upgraded_at, '(host)', 'task.orphan', 'removed trigger ' || trigger_id,
       json_object('task', task.id, 'key', key, 'scheduled-at', scheduled_at, 'payload', CAST(payload AS TEXT))
FROM tickhost_task task, tickhost_deployment WHERE trigger_id NOT IN (SELECT id FROM tickhost_trigger) ORDER BY task.id;
DELETE FROM tickhost_task WHERE trigger_id NOT IN (SELECT id FROM tickhost_trigger);

DELETE FROM tickhost_sign_in WHERE token_hash NOT IN (SELECT hash FROM tickhost_token);
