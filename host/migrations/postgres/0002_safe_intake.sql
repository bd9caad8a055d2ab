-- All locks come first, in the order in which the application takes them, so that it cannot become a deadlock's victim.
LOCK TABLE tickhost.event, tickhost.timer, tickhost.lease, tickhost.run;

-- The one row that makes this deployment's idempotency keys differ from any other's.
CREATE TABLE tickhost.deployment (
    id           text PRIMARY KEY,
    -- Work that format 1 may have attempted keeps its key. These say which work that is.
    upgraded_at  bigint NOT NULL,
    last_trigger bigint NOT NULL,
    last_task    bigint NOT NULL
);

INSERT INTO tickhost.deployment
VALUES (gen_random_uuid(), tickhost.micros(clock_timestamp()),
        (SELECT coalesce(max(id), 0) FROM tickhost.trigger), (SELECT coalesce(max(id), 0) FROM tickhost.task));

-- A trigger or plugin that has been removed, and whose rows are still being deleted a step at a time.
CREATE TABLE tickhost.removed (
    kind text NOT NULL,
    id   bigint NOT NULL,
    PRIMARY KEY (kind, id)
);

-- What follows `version.component` in a large component.
CREATE TABLE tickhost.component_part (
    version_id bigint NOT NULL,
    place      integer NOT NULL,
    bytes      bytea NOT NULL,
    PRIMARY KEY (version_id, place)
);

-- The run's log up to its last checkpoint.
ALTER TABLE tickhost.lease ADD log text;
-- Set while a new deadline is paused because so many of its rows are long overdue.
ALTER TABLE tickhost.trigger ADD old_rows bigint;

-- The clock's reading from which `due_at` was worked out, unless someone named that time.
ALTER TABLE tickhost.task ADD planned_at bigint;

CREATE INDEX task_delayed_by_key ON tickhost.task (trigger_id, key, due_at) WHERE state = 'delayed';

-- Format 1 could accept a task for a trigger that was being removed. Each goes on record with all that it held.
WITH orphan AS (DELETE FROM tickhost.task WHERE trigger_id NOT IN (SELECT id FROM tickhost.trigger) RETURNING *)
INSERT INTO tickhost.audit (at, actor, action, subject, detail)
SELECT tickhost.micros(clock_timestamp()), '(host)', 'task.orphan', 'removed trigger ' || trigger_id,
       json_build_object('task', id, 'key', key, 'scheduled-at', scheduled_at, 'payload', payload)
FROM orphan ORDER BY id;

DELETE FROM tickhost.sign_in WHERE token_hash NOT IN (SELECT hash FROM tickhost.token);

-- A value's text, whatever the session's settings would round or reorder.
CREATE FUNCTION tickhost.as_text(value anyelement) RETURNS text LANGUAGE sql STABLE
SET extra_float_digits = 1 SET DateStyle = 'ISO, MDY' SET TimeZone = 'UTC'
AS 'SELECT CAST(value AS text)';

-- Tells whether a trigger exists, and if so keeps it from being removed until this transaction ends.
-- The lock is an advisory one, because many transactions that share a row's lock slow each other down.
CREATE FUNCTION tickhost.keep_trigger(trigger_id bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(CAST(x'74636b74' AS integer), CAST(trigger_id AS integer));
    IF current_setting('transaction_isolation') = 'read committed' THEN
        PERFORM FROM tickhost.trigger WHERE id = trigger_id;
    ELSE
        -- Only a row's lock notices a removal that is newer than the transaction's snapshot.
        PERFORM FROM tickhost.trigger WHERE id = trigger_id FOR KEY SHARE;
    END IF;
    RETURN FOUND;
END $$;

-- The other side of that lock, for a removal.
CREATE FUNCTION tickhost.close_trigger(trigger_id bigint) RETURNS boolean LANGUAGE sql
RETURN pg_advisory_xact_lock(CAST(x'74636b74' AS integer), CAST(trigger_id AS integer)) IS NOT NULL;

-- A session in the replica role skips the views' triggers, and would report rows that were never stored.
CREATE FUNCTION tickhost.check_session() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF current_setting('session_replication_role') = 'replica' THEN
        RAISE 'tickhost: events and timers cannot be used while session_replication_role is replica';
    END IF;
    RETURN true;
END $$;

-- Whole days and the rest apart: PostgreSQL 14 cannot read so many microseconds from text, and a float would round.
CREATE FUNCTION tickhost.instant(micros bigint) RETURNS timestamptz LANGUAGE sql STABLE
RETURN timestamptz 'epoch' + micros / 86400000000 * interval '24 h' + micros % 86400000000 * interval '1 us';

-- The views are replaced, and not dropped, so that their grants stay. `checked` is there for its default.
CREATE OR REPLACE VIEW tickhost.event AS
SELECT t.team, t.plugin, t.trigger, task.payload, tickhost.instant(task.scheduled_at) AS at, true AS checked
FROM tickhost.task JOIN tickhost.named_trigger t ON t.id = task.trigger_id WHERE t.kind = 'queue';

CREATE OR REPLACE VIEW tickhost.timer AS
SELECT t.team, t.plugin, t.trigger, task.key, tickhost.instant(task.scheduled_at) AS at, task.payload, true AS checked
FROM tickhost.task JOIN tickhost.named_trigger t ON t.id = task.trigger_id
WHERE task.is_timer AND tickhost.check_session();

ALTER VIEW tickhost.event ALTER checked SET DEFAULT tickhost.check_session();
ALTER VIEW tickhost.timer ALTER checked SET DEFAULT tickhost.check_session();
GRANT EXECUTE ON FUNCTION tickhost.check_session, tickhost.instant TO PUBLIC;

-- Checks what events and timers have in common, and wakes the hosts if they sleep (see db/postgres/wake_up.rs).
-- A trigger that the active version has dropped takes them too, or a rollback would fail the application's
-- transactions.
CREATE OR REPLACE FUNCTION tickhost.admit(team text, plugin text, name text, kind text, payload text, at timestamptz)
RETURNS tickhost.named_trigger LANGUAGE plpgsql AS $$
DECLARE
    target tickhost.named_trigger;
BEGIN
    SELECT * INTO target FROM tickhost.named_trigger t
    WHERE (t.team, t.plugin, t.trigger, t.kind) = (coalesce(admit.team, 'default'), admit.plugin, name, admit.kind);
    IF NOT FOUND OR NOT tickhost.keep_trigger(target.id) THEN
        RAISE 'tickhost: no active plugin `%` has a % trigger `%`', plugin, kind, name;
    ELSIF octet_length(payload) > 262144 THEN
        RAISE 'tickhost: a payload may be 262144 bytes long';
    ELSIF at NOT BETWEEN '0001-01-01Z' AND '9999-12-31 23:59:59.999999Z' THEN
        RAISE 'tickhost: `at` is outside the years 1 to 9999';
    END IF;
    IF NOT pg_try_advisory_xact_lock_shared(CAST(x'7469636b62656c6c' AS bigint)) THEN
        NOTIFY tickhost;
    END IF;
    RETURN target;
END $$;

-- JSON text in which each escape of NUL or of half a character stands for another character.
CREATE FUNCTION tickhost.replace_non_text(document text, code_point text) RETURNS json LANGUAGE sql IMMUTABLE
RETURN CAST(regexp_replace(
    replace(document, E'\\\\', E'\\u005c'),
    E'\\\\u0000|\\\\ud[89ab]..(?!\\\\ud[c-f])|(?<!\\\\ud[89ab]..)\\\\ud[c-f]..',
    E'\\\\u' || code_point,
    'gi') AS json);

-- Follows a path one step at a time. `#>` alone would look inside the earlier of two members of one name,
-- and would count a negative index from an array's end.
CREATE FUNCTION tickhost.follow(document json, steps text[]) RETURNS json LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    step text;
BEGIN
    FOREACH step IN ARRAY steps LOOP
        IF json_typeof(document) = 'array' AND step !~ '^[+]?[0-9]+$' THEN
            RETURN NULL;
        END IF;
        document := document #> ARRAY[step];
    END LOOP;
    RETURN document;
END $$;

CREATE OR REPLACE FUNCTION tickhost.key_at(payload json, path text, what text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    document text := payload;
    steps    text[] := path;
    part     json;
BEGIN
    IF path IS NULL THEN
        RETURN NULL;
    ELSIF document !~* E'\\\\u(0000|d[89a-f])' THEN
        part := tickhost.follow(payload, steps);
    ELSE
        -- Following a path fails on such an escape anywhere. If the key itself has one, the two readings differ.
        part := tickhost.follow(tickhost.replace_non_text(document, 'fffe'), steps);
        IF part #>> '{}' <> tickhost.follow(tickhost.replace_non_text(document, 'ffff'), steps) #>> '{}' THEN
            part := NULL;
        END IF;
    END IF;
    IF (json_typeof(part) IN ('string', 'number') AND octet_length(part #>> '{}') BETWEEN 1 AND 512) IS NOT TRUE THEN
        RAISE 'tickhost: the event needs a string or number of 1 to 512 bytes at its %', what;
    END IF;
    RETURN part #>> '{}';
END $$;

CREATE OR REPLACE FUNCTION tickhost.add_event() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target    tickhost.named_trigger := tickhost.admit(NEW.team, NEW.plugin, NEW.trigger, 'queue', NEW.payload, NEW.at);
    now       bigint := tickhost.micros(clock_timestamp());
    scheduled bigint := coalesce(tickhost.micros(NEW.at), now);
    document  json := NEW.payload;
    order_key text;
    joins_at  bigint;
    planned   bigint := CASE WHEN NEW.at IS NULL THEN now END;
BEGIN
    IF json_typeof(document) IS DISTINCT FROM 'object' THEN
        RAISE 'tickhost: an event must be a JSON object';
    END IF;
    order_key := tickhost.key_at(document, target.order_path, 'order key');
    IF target.id_path IS NOT NULL THEN
        INSERT INTO tickhost.idempotency AS known (scope, owner_id, key, expires_at)
        VALUES ('event', target.id, tickhost.key_at(document, target.id_path, 'id'), now + 604800000000)
        ON CONFLICT (scope, owner_id, key) DO UPDATE SET expires_at = excluded.expires_at WHERE known.expires_at <= now;
        IF NOT FOUND THEN
            RETURN NULL;
        END IF;
    END IF;
    IF order_key IS NULL THEN
        INSERT INTO tickhost.task (trigger_id, scheduled_at, due_at, planned_at, state, payload)
        VALUES (target.id, scheduled, scheduled, planned, 'pending', NEW.payload);
        RETURN NEW;
    END IF;

    IF scheduled > now THEN
        joins_at := scheduled;
    ELSE
        -- The event follows its key's delayed events whose time has come. It locks none of them
        -- (see store/work/queue.rs).
        SELECT due_at INTO joins_at FROM tickhost.task
        WHERE trigger_id = target.id AND state = 'delayed' AND key >= order_key AND (key, due_at) <= (order_key, now)
        ORDER BY key DESC, due_at DESC LIMIT 1;
    END IF;
    INSERT INTO tickhost.task (trigger_id, scheduled_at, due_at, planned_at, state, key, payload)
    VALUES (target.id, scheduled, joins_at, planned,
            CASE WHEN joins_at IS NULL THEN 'queued' ELSE 'delayed' END, order_key, NEW.payload);
    RETURN NEW;
END $$;

CREATE OR REPLACE FUNCTION tickhost.cancel_timer() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target tickhost.named_trigger;
    now    bigint := tickhost.micros(clock_timestamp());
BEGIN
    SELECT * INTO target FROM tickhost.named_trigger t
    WHERE (t.team, t.plugin, t.trigger) = (OLD.team, OLD.plugin, OLD.trigger);
    IF NOT FOUND OR NOT tickhost.keep_trigger(target.id) THEN
        RETURN NULL;
    END IF;
    -- A delete that waited for a run cannot see the timer that the run set again in its place.
    FOR attempt IN 1..2 LOOP
        DELETE FROM tickhost.task WHERE trigger_id = target.id AND is_timer AND key = OLD.key;
        IF FOUND THEN
            INSERT INTO tickhost.run (trigger_id, version_id, scheduled_at, due_at, started_at, ended_at,
                                      tasks, succeeded, outcome, reason, keys, failures)
            VALUES (target.id, target.active_version, tickhost.micros(OLD.at), tickhost.micros(OLD.at), now, now,
                    1, 0, 'cancelled', 'the timer was cancelled', json_build_array(OLD.key), '[]');
            RETURN OLD;
        END IF;
    END LOOP;
    RETURN NULL;
END $$;
