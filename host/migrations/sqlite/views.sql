-- The views through which the application adds events and timers. They hold no data, so a host makes
-- them afresh after a migration, and whenever a tool of the application's has dropped one.
--
-- They run in the application's own SQLite, which may be old, and fails to open a file whose schema
-- it cannot parse. So they use no recent syntax. Each view is one line, or drizzle-kit cannot read it, and
-- users list their names for that tool (see docs/tools.md).

DROP VIEW IF EXISTS tickhost_event;
DROP VIEW IF EXISTS tickhost_timer;
DROP VIEW IF EXISTS tickhost_request;
DROP VIEW IF EXISTS tickhost_admitted;
DROP VIEW IF EXISTS tickhost_named_trigger;

CREATE VIEW tickhost_named_trigger AS SELECT team.name AS team, plugin.name AS plugin, t.name AS "trigger", t.id, t.kind, t.order_path, t.id_path, plugin.active_version, CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000 AS now FROM tickhost_trigger t JOIN tickhost_plugin plugin ON plugin.id = t.plugin_id JOIN tickhost_team team ON team.id = plugin.team_id;

CREATE VIEW tickhost_event AS SELECT t.team, t.plugin, t."trigger", task.payload, strftime('%Y-%m-%dT%H:%M:%fZ', task.scheduled_at / 1e6, 'unixepoch') AS at FROM tickhost_task task JOIN tickhost_named_trigger t ON t.id = task.trigger_id WHERE t.kind = 'queue';

CREATE VIEW tickhost_timer AS SELECT t.team, t.plugin, t."trigger", task.key, strftime('%Y-%m-%dT%H:%M:%fZ', task.scheduled_at / 1e6, 'unixepoch') AS at, task.payload FROM tickhost_task task JOIN tickhost_named_trigger t ON t.id = task.trigger_id WHERE task.is_timer;

-- A trigger has no variables, so each step passes what it has worked out to the next through a view.
CREATE VIEW tickhost_request AS SELECT NULL AS team, NULL AS plugin, NULL AS name, NULL AS kind, NULL AS key, NULL AS at, NULL AS payload, NULL AS document, NULL AS order_path, NULL AS id_path WHERE 0;
CREATE VIEW tickhost_admitted AS SELECT NULL AS trigger_id, NULL AS is_timer, NULL AS key, NULL AS due, NULL AS now, NULL AS payload, NULL AS id WHERE 0;

-- Drivers bind bytes as a blob, which is taken as text.
CREATE TRIGGER tickhost_add_event INSTEAD OF INSERT ON tickhost_event BEGIN
    SELECT RAISE(ABORT, 'tickhost: an event must be a JSON object')
    WHERE json_type(CAST(NEW.payload AS TEXT)) IS NOT 'object';
    -- Of members that have one name the last counts, and SQLite would read the first. So the keys are read from
    -- `document`, which lacks the earlier ones on the keys' paths. Each costs a pass over the event, so there is
    -- no `document` if there are more than 16. A step that is a number names a member if it finds no array.
    INSERT INTO tickhost_request
    SELECT team, plugin, name, 'queue', NULL, CAST(NEW.at AS TEXT), CAST(NEW.payload AS TEXT), document,
           CASE WHEN json_type(document, order_path) IS NULL THEN replace(replace(order_path, '[', '."'), ']', '"')
                ELSE order_path END,
           CASE WHEN json_type(document, id_path) IS NULL THEN replace(replace(id_path, '[', '."'), ']', '"')
                ELSE id_path END
    FROM (
        SELECT given.*, t.order_path, t.id_path, (
            WITH RECURSIVE step (number, document, paths) AS (
                SELECT 0, CAST(NEW.payload AS TEXT), coalesce(t.order_path, '') || coalesce(t.id_path, '')
                UNION ALL
                SELECT number + 1, json_remove(document, (
                    SELECT fullkey FROM json_tree(document)
                    WHERE (instr(paths, json_quote(key)) OR instr(paths, '[' || key || ']'))
                      AND (instr(replace(replace(replace(paths, '"', ''), '[', '.'), ']', ''),
                                 replace(replace(replace(path, '"', ''), '[', '.'), ']', '') || '.')
                           OR instr(path, '\u'))
                    GROUP BY parent, key HAVING count(*) > 1 ORDER BY length(fullkey) LIMIT 1)), paths
                FROM step WHERE document IS NOT NULL AND paths <> '' AND number <= 16)
            SELECT CASE WHEN number <= 16 THEN document END FROM step
            WHERE document IS NOT NULL ORDER BY number DESC LIMIT 1) AS document
        FROM (SELECT CAST(NEW.team AS TEXT) AS team, CAST(NEW.plugin AS TEXT) AS plugin,
                     CAST(NEW."trigger" AS TEXT) AS name) given
        LEFT JOIN tickhost_named_trigger t
            ON t.team = coalesce(given.team, 'default') AND t.plugin = given.plugin AND t."trigger" = given.name
        -- The limit keeps `document` from being worked out once for each use.
        LIMIT 1 OFFSET 0);
END;

CREATE TRIGGER tickhost_set_timer INSTEAD OF INSERT ON tickhost_timer BEGIN
    SELECT RAISE(ABORT, 'tickhost: a timer needs an `at`, and a `key` of 1 to 512 bytes')
    WHERE NEW.at IS NULL OR coalesce(length(CAST(NEW.key AS BLOB)), 0) NOT BETWEEN 1 AND 512;
    SELECT RAISE(ABORT, 'tickhost: a timer''s names and key must not be blobs, which a DELETE would not find')
    WHERE 'blob' IN (typeof(NEW.team), typeof(NEW.plugin), typeof(NEW."trigger"), typeof(NEW.key));
    INSERT INTO tickhost_request
    VALUES (NEW.team, NEW.plugin, NEW."trigger", 'timer',
            CAST(NEW.key AS TEXT), CAST(NEW.at AS TEXT), CAST(NEW.payload AS TEXT), NULL, NULL, NULL);
END;

CREATE TRIGGER tickhost_admit INSTEAD OF INSERT ON tickhost_request BEGIN
    SELECT CASE
        WHEN t.id IS NULL THEN RAISE(ABORT, 'tickhost: no active plugin has such a trigger of that kind')
        WHEN length(CAST(NEW.payload AS BLOB)) > 262144
            THEN RAISE(ABORT, 'tickhost: a payload may be 262144 bytes long')
        -- SQLite's other JSON functions also take JSON5, and stop at a NUL.
        WHEN NEW.payload IS NOT NULL AND (NOT json_valid(NEW.payload) OR instr(NEW.payload, char(0)))
            THEN RAISE(ABORT, 'tickhost: a payload must be JSON')
        WHEN NEW.kind = 'queue' AND NEW.document IS NULL
            THEN RAISE(ABORT, 'tickhost: the members on the way to an order key or id may be repeated 16 times')
        WHEN NEW.at NOT GLOB '[0-9][0-9][0-9][0-9]-*' OR NEW.at GLOB '0000*'
          OR NEW.at IS NOT NULL AND julianday(NEW.at) IS NULL
          OR date(substr(NEW.at, 1, 10), '+0 days') <> substr(NEW.at, 1, 10)
            THEN RAISE(ABORT, 'tickhost: `at` must be ISO text, such as 2027-01-01T09:00:00Z')
        WHEN EXISTS (
            SELECT 1 FROM (SELECT NEW.order_path AS path UNION ALL SELECT NEW.id_path)
            WHERE path IS NOT NULL AND NOT coalesce(
                json_type(NEW.document, path) IN ('integer', 'real', 'text')
                AND NOT instr(replace(json_extract(NEW.document, path, path), '\\', ''), '\u0000'), 0))
            THEN RAISE(ABORT,
                'tickhost: the event needs a string or number of 1 to 512 bytes at its order key and its id')
    END
    FROM (SELECT 1) LEFT JOIN tickhost_named_trigger t
        ON t.team = coalesce(NEW.team, 'default') AND t.plugin = NEW.plugin
       AND t."trigger" = NEW.name AND t.kind = NEW.kind;

    -- A number is taken as it is spelled, which only an extract of two paths shows: `[1.50,1.50]`.
    -- The time's fraction is read apart, because SQLite's own reading keeps only milliseconds.
    INSERT INTO tickhost_admitted
    SELECT t.id, t.kind = 'timer',
           CASE WHEN NEW.order_path IS NULL THEN NEW.key
                WHEN json_type(NEW.document, NEW.order_path) = 'text' THEN json_extract(NEW.document, NEW.order_path)
                ELSE (SELECT substr(pair, 2, instr(pair, ',') - 2)
                      FROM (SELECT json_extract(NEW.document, NEW.order_path, NEW.order_path) AS pair))
           END,
           CASE WHEN NEW.at IS NULL THEN t.now
                WHEN NOT instr(NEW.at, '.') THEN strftime('%s', NEW.at) * 1000000
                ELSE strftime('%s', substr(NEW.at, 1, instr(NEW.at, '.') - 1)
                                    || ltrim(substr(NEW.at, instr(NEW.at, '.')), '.0123456789')) * 1000000
                     + CAST(round(substr(NEW.at, instr(NEW.at, '.')) * 1e6) AS INTEGER)
           END,
           t.now, NEW.payload,
           CASE WHEN NEW.id_path IS NULL THEN NULL
                WHEN json_type(NEW.document, NEW.id_path) = 'text' THEN json_extract(NEW.document, NEW.id_path)
                ELSE (SELECT substr(pair, 2, instr(pair, ',') - 2)
                      FROM (SELECT json_extract(NEW.document, NEW.id_path, NEW.id_path) AS pair))
           END
    FROM tickhost_named_trigger t
    WHERE t.team = coalesce(NEW.team, 'default') AND t.plugin = NEW.plugin AND t."trigger" = NEW.name;
END;

CREATE TRIGGER tickhost_store INSTEAD OF INSERT ON tickhost_admitted
WHEN NOT EXISTS (SELECT 1 FROM tickhost_idempotency
                 WHERE scope = 'event' AND owner_id = NEW.trigger_id AND key = NEW.id AND expires_at > NEW.now)
BEGIN
    -- GLOB reads half a character as U+FFFD, and instr does not.
    SELECT RAISE(ABORT, 'tickhost: an order key, an id and a timer''s key must be text of 1 to 512 bytes, without NUL')
    FROM (SELECT NEW.key AS key UNION ALL SELECT NEW.id)
    WHERE length(CAST(key AS BLOB)) NOT BETWEEN 1 AND 512 OR instr(key, char(0))
       OR key GLOB '*' || char(65533) || '*' AND NOT instr(key, char(65533));

    DELETE FROM tickhost_idempotency WHERE scope = 'event' AND owner_id = NEW.trigger_id AND key = NEW.id;
    INSERT INTO tickhost_idempotency (scope, owner_id, key, expires_at)
    SELECT 'event', NEW.trigger_id, NEW.id, NEW.now + 604800000000 WHERE NEW.id IS NOT NULL;
    DELETE FROM tickhost_task WHERE NEW.is_timer AND trigger_id = NEW.trigger_id AND is_timer AND key = NEW.key;

    -- An event follows its key's delayed events whose time has come (see store/work/queue.rs).
    INSERT INTO tickhost_task (trigger_id, is_timer, key, scheduled_at, payload, due_at, planned_at, state)
    SELECT NEW.trigger_id, NEW.is_timer, NEW.key, NEW.due, NEW.payload, due_at,
           CASE NEW.due WHEN NEW.now THEN NEW.now END,
           CASE WHEN NEW.is_timer OR NEW.key IS NULL THEN 'pending' WHEN due_at IS NULL THEN 'queued' ELSE 'delayed' END
    FROM (SELECT CASE WHEN NEW.is_timer OR NEW.key IS NULL OR NEW.due > NEW.now THEN NEW.due ELSE (
              SELECT max(due_at) FROM tickhost_task
              WHERE trigger_id = NEW.trigger_id AND state = 'delayed' AND key = NEW.key AND due_at <= NEW.now)
          END AS due_at);
    UPDATE tickhost_bell SET rings = rings + 1;
END;

CREATE TRIGGER tickhost_cancel_timer INSTEAD OF DELETE ON tickhost_timer BEGIN
    INSERT INTO tickhost_run (trigger_id, version_id, scheduled_at, due_at, started_at, ended_at,
                              tasks, succeeded, outcome, reason, keys, failures)
    SELECT t.id, t.active_version, task.scheduled_at, task.scheduled_at, t.now, t.now,
           1, 0, 'cancelled', 'the timer was cancelled', json_array(task.key), '[]'
    FROM tickhost_named_trigger t
    JOIN tickhost_task task ON task.trigger_id = t.id AND task.is_timer AND task.key = OLD.key
    WHERE t.team = OLD.team AND t.plugin = OLD.plugin AND t."trigger" = OLD."trigger";
    DELETE FROM tickhost_task WHERE is_timer AND key = OLD.key
        AND trigger_id = (SELECT id FROM tickhost_named_trigger
                          WHERE team = OLD.team AND plugin = OLD.plugin AND "trigger" = OLD."trigger");
END;
