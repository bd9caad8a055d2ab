-- The application adds events and timers inside its own transactions by calling `tickhost_add_event`,
-- `tickhost_set_timer` and `tickhost_cancel_timer`.
-- It needs no privilege on any table. They are no functions or triggers, which need SUPER while the binary log is on.
-- Callers may be at REPEATABLE READ, where a locking read that finds nothing locks a gap and holds up other callers.
-- So a row is added, if need be, before it is locked.
-- Each start of a host creates those that are missing.

CREATE PROCEDURE tickhost_refuse(reason text)
BEGIN
    DECLARE message varchar(128) DEFAULT left(concat('tickhost: ', reason), 128);
    SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = message;
END;

-- An SQL trigger may not call a procedure that has these statements, so they are kept apart.
CREATE PROCEDURE tickhost_transaction(command varchar(8))
BEGIN
    CASE command
        WHEN 'start' THEN START TRANSACTION;
        WHEN 'commit' THEN COMMIT AND NO CHAIN NO RELEASE;
        WHEN 'rollback' THEN ROLLBACK AND NO CHAIN NO RELEASE;
    END CASE;
END;

-- With `tickhost_end`, makes a call take effect whole or not at all. Outside a transaction each statement would commit
-- by itself, and there a savepoint is not kept.
CREATE PROCEDURE tickhost_begin(OUT owns_transaction boolean)
BEGIN
    DECLARE CONTINUE HANDLER FOR 1305 SET owns_transaction = true;
    SET owns_transaction = false;
    SAVEPOINT tickhost;
    RELEASE SAVEPOINT tickhost;
    IF owns_transaction THEN
        CALL tickhost_transaction('start');
    ELSE
        SAVEPOINT tickhost;
    END IF;
END;

CREATE PROCEDURE tickhost_end(owns_transaction boolean, has_succeeded boolean, callers_id bigint unsigned)
BEGIN
    -- A deadlock has rolled everything back already.
    DECLARE CONTINUE HANDLER FOR 1305 BEGIN END;
    IF owns_transaction THEN
        CALL tickhost_transaction(IF(has_succeeded, 'commit', 'rollback'));
    ELSEIF NOT has_succeeded THEN
        ROLLBACK TO SAVEPOINT tickhost;
    END IF;
    -- The caller's `last_insert_id()` stays its own.
    DO last_insert_id(callers_id);
END;

-- Reads a time. It must have an offset, because a driver may have written it in any zone.
CREATE PROCEDURE tickhost_micros(at varchar(64) CHARSET utf8mb4, OUT micros bigint)
BEGIN
    DECLARE zone varchar(6) CHARSET utf8mb4 DEFAULT IF(right(at, 1) = 'Z', 'Z', right(at, 6));
    DECLARE CONTINUE HANDLER FOR SQLSTATE '22007' SET micros = NULL;
    SET micros = NULL;
    IF at REGEXP concat('^[0-9]{4}(-[0-9]{2}){2}(T| +)[0-9]{2}:[0-9]{2}(:[0-9]{2}([.][0-9]{1,9})?)?',
                        ' *(Z|[+-](0[0-9]|1[0-5]):[0-5][0-9])$') THEN
        SET at = regexp_replace(rtrim(left(at, length(at) - length(zone))), 'T| +', ' ');
        -- Nanoseconds are cut off, which one server would round.
        SET micros = TIMESTAMPDIFF(MICROSECOND, '1970-01-01', CAST(left(at, 26) AS DATETIME(6)));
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
    SELECT id INTO target FROM tickhost_trigger FORCE INDEX (guard)
    WHERE guarded = true AND id = named LIMIT 1 LOCK IN SHARE MODE;
END;

-- `team` and `at` may be null.
CREATE PROCEDURE tickhost_add_event(team varchar(255) CHARSET utf8mb4, plugin varchar(255) CHARSET utf8mb4,
                                    queue varchar(255) CHARSET utf8mb4,
                                    event longtext CHARSET utf8mb4 COLLATE utf8mb4_bin,
                                    at varchar(64) CHARSET utf8mb4)
adding: BEGIN
    DECLARE target, version, scheduled, joins_at bigint;
    DECLARE now bigint DEFAULT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6));
    DECLARE order_steps, id_steps, document longtext CHARSET utf8mb4 COLLATE utf8mb4_bin;
    DECLARE order_key, event_id varbinary(2600);
    DECLARE callers_id bigint unsigned DEFAULT last_insert_id();
    DECLARE owns_transaction boolean;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN CALL tickhost_end(owns_transaction, false, callers_id); RESIGNAL; END;

    CALL tickhost_begin(owns_transaction);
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
        INSERT INTO tickhost_idempotency (scope, owner_id, `key`, expires_at) VALUES ('event', target, event_id, 0)
        ON DUPLICATE KEY UPDATE expires_at = expires_at;
        UPDATE tickhost_idempotency SET expires_at = now + 604800000000
        WHERE scope = 'event' AND owner_id = target AND `key` = event_id AND expires_at <= now;
        IF row_count() = 0 THEN
            CALL tickhost_end(owns_transaction, true, callers_id);
            LEAVE adding;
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
    CALL tickhost_end(owns_transaction, true, callers_id);
END;

-- Puts a new task in the place of a timer's (see store/work/timer.rs and timer_key.rs). `old_time` is null if there
-- was none.
CREATE PROCEDURE tickhost_replace_timer(target bigint, exact_key varbinary(512), due bigint,
                                        content longtext CHARSET utf8mb4 COLLATE utf8mb4_bin,
                                        OUT new_task bigint, OUT old_time bigint)
BEGIN
    DECLARE old_task bigint;
    DECLARE next_check bigint DEFAULT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) + 60000000;
    DECLARE CONTINUE HANDLER FOR NOT FOUND SET old_time = NULL;

    INSERT INTO tickhost_timer_key VALUES (target, exact_key, NULL, next_check)
    ON DUPLICATE KEY UPDATE check_at = next_check;
    SELECT task_id INTO old_task FROM tickhost_timer_key WHERE trigger_id = target AND `key` = exact_key FOR UPDATE;
    -- The old task may have ended. With the new one added first, the gap that it has left is not where tasks go.
    INSERT INTO tickhost_task (trigger_id, is_timer, `key`, scheduled_at, due_at, state, payload)
    VALUES (target, true, exact_key, due, due, 'pending', content);
    SET new_task = last_insert_id();
    UPDATE tickhost_timer_key SET task_id = new_task WHERE trigger_id = target AND `key` = exact_key;
    SELECT scheduled_at INTO old_time FROM tickhost_task FORCE INDEX (PRIMARY)
    WHERE id = old_task AND id <> new_task AND trigger_id = target AND `key` = exact_key FOR UPDATE;
    IF old_time IS NOT NULL THEN
        DELETE FROM tickhost_task WHERE id = old_task;
    END IF;
END;

-- `team` and `content` may be null.
CREATE PROCEDURE tickhost_set_timer(team varchar(255) CHARSET utf8mb4, plugin varchar(255) CHARSET utf8mb4,
                                    timer varchar(255) CHARSET utf8mb4,
                                    timer_key longtext CHARSET utf8mb4 COLLATE utf8mb4_bin,
                                    at varchar(64) CHARSET utf8mb4,
                                    content longtext CHARSET utf8mb4 COLLATE utf8mb4_bin)
BEGIN
    DECLARE target, version, due, task, old_time bigint;
    DECLARE order_steps, id_steps, document longtext CHARSET utf8mb4 COLLATE utf8mb4_bin;
    DECLARE callers_id bigint unsigned DEFAULT last_insert_id();
    DECLARE owns_transaction boolean;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN CALL tickhost_end(owns_transaction, false, callers_id); RESIGNAL; END;

    CALL tickhost_begin(owns_transaction);
    CALL tickhost_find(team, plugin, timer, 'timer', target, version, order_steps, id_steps);
    IF target IS NULL THEN
        CALL tickhost_refuse(concat_ws('', 'no active plugin `', plugin, '` has a timer trigger `', timer, '`'));
    ELSEIF at IS NULL OR (length(timer_key) BETWEEN 1 AND 512 AND NOT instr(timer_key, '\0')) IS NOT TRUE THEN
        CALL tickhost_refuse('a timer needs an `at`, and a `key` of 1 to 512 bytes');
    END IF;
    CALL tickhost_micros(at, due);
    CALL tickhost_document(content, document);
    CALL tickhost_replace_timer(target, timer_key, due, content, task, old_time);
    INSERT INTO tickhost_wake_up VALUES ();
    CALL tickhost_end(owns_transaction, true, callers_id);
END;

-- Does nothing if there is no such timer.
CREATE PROCEDURE tickhost_cancel_timer(team varchar(255) CHARSET utf8mb4, plugin varchar(255) CHARSET utf8mb4,
                                       timer varchar(255) CHARSET utf8mb4,
                                       timer_key longtext CHARSET utf8mb4 COLLATE utf8mb4_bin)
BEGIN
    DECLARE target, version, stand_in, due bigint;
    DECLARE now bigint DEFAULT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6));
    DECLARE order_steps, id_steps longtext CHARSET utf8mb4 COLLATE utf8mb4_bin;
    DECLARE callers_id bigint unsigned DEFAULT last_insert_id();
    DECLARE owns_transaction boolean;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN CALL tickhost_end(owns_transaction, false, callers_id); RESIGNAL; END;

    CALL tickhost_begin(owns_transaction);
    CALL tickhost_find(team, plugin, timer, 'timer', target, version, order_steps, id_steps);
    IF target IS NOT NULL AND length(timer_key) <= 512 THEN
        CALL tickhost_replace_timer(target, timer_key, 253402300799999999, NULL, stand_in, due);
        DELETE FROM tickhost_task WHERE id = stand_in;
    END IF;
    IF due IS NOT NULL THEN
        INSERT INTO tickhost_run (trigger_id, version_id, scheduled_at, due_at, started_at, ended_at, tasks, succeeded,
                                  outcome, reason, `keys`, failures)
        VALUES (target, version, due, due, now, now, 1, 0,
                'cancelled', 'the timer was cancelled', json_array(timer_key), '[]');
    END IF;
    CALL tickhost_end(owns_transaction, true, callers_id);
END;
