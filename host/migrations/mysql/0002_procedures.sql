-- The application adds events and timers inside its own transactions by calling the last three procedures.
-- It needs no privilege on any table. They are no functions or triggers, which need SUPER while the binary log is on.

DROP PROCEDURE IF EXISTS tickhost_refuse;
CREATE PROCEDURE tickhost_refuse(reason text)
BEGIN
    DECLARE message varchar(128) DEFAULT left(concat('tickhost: ', reason), 128);
    SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = message;
END;

-- Reads a time. It must have an offset, because a driver may have written it in any zone.
DROP PROCEDURE IF EXISTS tickhost_micros;
CREATE PROCEDURE tickhost_micros(at varchar(64) CHARSET utf8mb4, OUT micros bigint)
BEGIN
    DECLARE zone varchar(6) DEFAULT IF(right(at, 1) = 'Z', 'Z', right(at, 6));
    DECLARE CONTINUE HANDLER FOR SQLSTATE '22007' SET micros = NULL;
    SET micros = NULL;
    IF at REGEXP '^[0-9]{4}(-[0-9]{2}){2}[T ][0-9]{2}(:[0-9]{2}){2}([.][0-9]{1,6})?(Z|[+-][0-9]{2}:[0-9]{2})$' THEN
        SET micros = TIMESTAMPDIFF(MICROSECOND, '1970-01-01',
                                   CAST(replace(left(at, length(at) - length(zone)), 'T', ' ') AS DATETIME(6)));
        IF zone <> 'Z' THEN
            SET micros = micros
                - IF(left(zone, 1) = '-', -1, 1) * (substr(zone, 2, 2) * 60 + right(zone, 2)) * 60000000;
        END IF;
    END IF;
    IF (micros BETWEEN -62135596800000000 AND 253402300799999999) IS NOT TRUE THEN
        CALL tickhost_refuse('`at` must be ISO text with an offset, such as 2027-01-01T09:00:00Z');
    END IF;
END;

-- Checks a payload, and gives it as a document in which keys can be found exactly. There a number is a string of its
-- own digits, and an escape of NUL or of half a character, which the server refuses, is U+FFFF.
DROP PROCEDURE IF EXISTS tickhost_document;
CREATE PROCEDURE tickhost_document(payload longtext CHARSET utf8mb4 COLLATE utf8mb4_bin,
                                   OUT document longtext CHARSET utf8mb4 COLLATE utf8mb4_bin)
BEGIN
    IF length(payload) > 262144 THEN
        CALL tickhost_refuse('a payload may be 262144 bytes long');
    END IF;
    SET document = replace(replace(payload, '\\\\', '\\u005c'), '\\"', '\\u0022');
    IF instr(document, '\\u') THEN
        SET document = regexp_replace(document,
            '(?i)\\\\u0000|\\\\ud[89ab]..(?!\\\\ud[c-f])|(?<!\\\\ud[89ab]..)\\\\ud[c-f]..', '\\\\uffff');
    END IF;
    IF NOT json_valid(document) THEN
        CALL tickhost_refuse('a payload must be JSON');
    END IF;
END;

-- Finds an event's order key or id, by a JSON array of steps.
DROP PROCEDURE IF EXISTS tickhost_key_at;
CREATE PROCEDURE tickhost_key_at(document longtext CHARSET utf8mb4 COLLATE utf8mb4_bin,
                                 steps longtext CHARSET utf8mb4 COLLATE utf8mb4_bin, what text,
                                 OUT found varbinary(2600))
BEGIN
    DECLARE part longtext CHARSET utf8mb4 COLLATE utf8mb4_bin;
    DECLARE path longtext CHARSET utf8mb4 COLLATE utf8mb4_bin;
    DECLARE step longtext CHARSET utf8mb4 COLLATE utf8mb4_bin;
    DECLARE place integer DEFAULT 0;
    SET found = NULL;
    IF steps IS NOT NULL THEN
        SET part = regexp_replace(document, '"([^"]*)"|(-?[0-9][0-9.eE+-]*)',
                                  IF(version() LIKE '%MariaDB%', '"\\1\\2"', '"$1$2"'));
        WHILE place < json_length(steps) AND part IS NOT NULL DO
            SET step = json_unquote(json_extract(steps, concat('$[', place, ']')));
            IF json_type(part) = 'OBJECT' THEN
                -- MariaDB finds a member only by its own spelling, which may have escapes.
                SET path = concat('$.', json_extract(json_keys(part), concat('$[', (
                    SELECT max(number) - 1 FROM JSON_TABLE(json_keys(part), '$[*]' COLUMNS (
                        number FOR ORDINALITY, name longtext CHARSET utf8mb4 COLLATE utf8mb4_bin PATH '$')) AS members
                    WHERE CAST(name AS BINARY) = CAST(step AS BINARY)), ']')));
                -- Of members that have one name the last counts, and MariaDB would read the first.
                WHILE json_contains_path(json_remove(part, path), 'one', path) DO
                    SET part = json_remove(part, path);
                END WHILE;
                SET part = json_extract(part, path);
            ELSEIF json_type(part) = 'ARRAY' AND step REGEXP '^[+]?[0-9]{1,9}$' THEN
                SET part = json_extract(part, concat('$[', step + 0, ']'));
            ELSE
                SET part = NULL;
            END IF;
            SET place = place + 1;
        END WHILE;
        SET part = IF(json_type(part) = 'STRING', json_unquote(part), NULL);
        IF (length(part) BETWEEN 1 AND 512 AND NOT instr(part, _utf8mb4 x'efbfbf')) IS NOT TRUE THEN
            CALL tickhost_refuse(concat('the event needs a string or number of 1 to 512 bytes at its ', what));
        END IF;
        SET found = part;
    END IF;
END;

-- Finds a trigger, and keeps it from being removed until the transaction ends. `target` is null if there is none.
DROP PROCEDURE IF EXISTS tickhost_find;
CREATE PROCEDURE tickhost_find(team_name varchar(255) CHARSET utf8mb4, plugin_name varchar(255) CHARSET utf8mb4,
                               trigger_name varchar(255) CHARSET utf8mb4, wanted varbinary(16), OUT target bigint,
                               OUT version bigint, OUT order_steps longtext CHARSET utf8mb4 COLLATE utf8mb4_bin,
                               OUT id_steps longtext CHARSET utf8mb4 COLLATE utf8mb4_bin)
BEGIN
    DECLARE named bigint;
    DECLARE CONTINUE HANDLER FOR NOT FOUND SET target = NULL;
    SELECT t.id, p.active_version, t.order_path, t.id_path INTO named, version, order_steps, id_steps
    FROM tickhost_trigger t JOIN tickhost_plugin p ON p.id = t.plugin_id JOIN tickhost_team team ON team.id = p.team_id
    WHERE team.name = coalesce(team_name, 'default') AND p.name = plugin_name AND t.name = trigger_name
      AND t.kind = wanted;
    SELECT id INTO target FROM tickhost_trigger FORCE INDEX (guard) WHERE id = named LIMIT 1 LOCK IN SHARE MODE;
END;

-- `team` and `at` may be null.
DROP PROCEDURE IF EXISTS tickhost_add_event;
CREATE PROCEDURE tickhost_add_event(team varchar(255) CHARSET utf8mb4, plugin varchar(255) CHARSET utf8mb4,
                                    queue varchar(255) CHARSET utf8mb4,
                                    event longtext CHARSET utf8mb4 COLLATE utf8mb4_bin,
                                    at varchar(64) CHARSET utf8mb4)
adding: BEGIN
    DECLARE target, version, scheduled, joins_at bigint;
    DECLARE now bigint DEFAULT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6));
    DECLARE order_steps, id_steps, document longtext CHARSET utf8mb4 COLLATE utf8mb4_bin;
    DECLARE order_key, event_id varbinary(2600);
    DECLARE is_repeat boolean DEFAULT false;

    CALL tickhost_find(team, plugin, queue, 'queue', target, version, order_steps, id_steps);
    IF target IS NULL THEN
        CALL tickhost_refuse(concat_ws('', 'no active plugin `', plugin, '` has a queue trigger `', queue, '`'));
    END IF;
    CALL tickhost_document(event, document);
    IF (json_type(document) = 'OBJECT') IS NOT TRUE THEN
        CALL tickhost_refuse('an event must be a JSON object');
    END IF;
    SET scheduled = now;
    IF at IS NOT NULL THEN
        CALL tickhost_micros(at, scheduled);
    END IF;
    CALL tickhost_key_at(document, order_steps, 'order key', order_key);
    CALL tickhost_key_at(document, id_steps, 'id', event_id);

    IF event_id IS NOT NULL THEN
        BEGIN
            DECLARE CONTINUE HANDLER FOR 1062 SET is_repeat = true;
            INSERT INTO tickhost_idempotency (scope, owner_id, `key`, expires_at)
            VALUES ('event', target, event_id, now + 604800000000);
        END;
        IF is_repeat THEN
            UPDATE tickhost_idempotency SET expires_at = now + 604800000000
            WHERE scope = 'event' AND owner_id = target AND `key` = event_id AND expires_at <= now;
            IF row_count() = 0 THEN
                LEAVE adding;
            END IF;
        END IF;
    END IF;

    IF order_key IS NULL OR scheduled > now THEN
        SET joins_at = scheduled;
    ELSE
        -- The event follows its key's delayed events whose time has come (see store/work/queue.rs).
        SELECT max(due_at) INTO joins_at FROM tickhost_task
        WHERE trigger_id = target AND state = 'delayed' AND `key` = order_key AND due_at <= now;
    END IF;
    INSERT INTO tickhost_task (trigger_id, scheduled_at, due_at, planned_at, state, `key`, payload)
    VALUES (target, scheduled, joins_at, IF(at IS NULL, now, NULL),
            CASE WHEN order_key IS NULL THEN 'pending' WHEN joins_at IS NULL THEN 'queued' ELSE 'delayed' END,
            order_key, event);
    INSERT INTO tickhost_wake_up VALUES ();
END;

-- `team` and `content` may be null.
DROP PROCEDURE IF EXISTS tickhost_set_timer;
CREATE PROCEDURE tickhost_set_timer(team varchar(255) CHARSET utf8mb4, plugin varchar(255) CHARSET utf8mb4,
                                    timer varchar(255) CHARSET utf8mb4,
                                    timer_key longtext CHARSET utf8mb4 COLLATE utf8mb4_bin,
                                    at varchar(64) CHARSET utf8mb4,
                                    content longtext CHARSET utf8mb4 COLLATE utf8mb4_bin)
BEGIN
    DECLARE target, version, due bigint;
    DECLARE order_steps, id_steps, document longtext CHARSET utf8mb4 COLLATE utf8mb4_bin;
    DECLARE exact_key varbinary(512);

    CALL tickhost_find(team, plugin, timer, 'timer', target, version, order_steps, id_steps);
    IF target IS NULL THEN
        CALL tickhost_refuse(concat_ws('', 'no active plugin `', plugin, '` has a timer trigger `', timer, '`'));
    ELSEIF at IS NULL OR (length(timer_key) BETWEEN 1 AND 512 AND NOT instr(timer_key, '\0')) IS NOT TRUE THEN
        CALL tickhost_refuse('a timer needs an `at`, and a `key` of 1 to 512 bytes');
    END IF;
    CALL tickhost_micros(at, due);
    CALL tickhost_document(content, document);
    SET exact_key = timer_key;

    -- A moved timer gets a new id (see store/work/timer.rs).
    REPLACE INTO tickhost_task (trigger_id, is_timer, `key`, scheduled_at, due_at, state, payload)
    VALUES (target, true, exact_key, due, due, 'pending', content);
    INSERT INTO tickhost_wake_up VALUES ();
END;

-- Does nothing if there is no such timer.
DROP PROCEDURE IF EXISTS tickhost_cancel_timer;
CREATE PROCEDURE tickhost_cancel_timer(team varchar(255) CHARSET utf8mb4, plugin varchar(255) CHARSET utf8mb4,
                                       timer varchar(255) CHARSET utf8mb4,
                                       timer_key longtext CHARSET utf8mb4 COLLATE utf8mb4_bin)
BEGIN
    DECLARE target, version, task, due bigint;
    DECLARE now bigint DEFAULT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6));
    DECLARE order_steps, id_steps longtext CHARSET utf8mb4 COLLATE utf8mb4_bin;
    DECLARE CONTINUE HANDLER FOR NOT FOUND SET task = NULL;

    CALL tickhost_find(team, plugin, timer, 'timer', target, version, order_steps, id_steps);
    SELECT id, scheduled_at INTO task, due FROM tickhost_task
    WHERE trigger_id = target AND is_timer = true AND `key` = CAST(timer_key AS BINARY) FOR UPDATE;
    IF task IS NOT NULL THEN
        DELETE FROM tickhost_task WHERE id = task;
        INSERT INTO tickhost_run (trigger_id, version_id, scheduled_at, due_at, started_at, ended_at, tasks, succeeded,
                                  outcome, reason, `keys`, failures)
        VALUES (target, version, due, due, now, now, 1, 0,
                'cancelled', 'the timer was cancelled', json_array(timer_key), '[]');
    END IF;
END;

