-- Written by tests/e2e/formats.rs.
CREATE SCHEMA tickhost;
CREATE FUNCTION tickhost.add_event() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    target    tickhost.named_trigger := tickhost.admit(NEW.team, NEW.plugin, NEW.trigger, 'queue', NEW.payload, NEW.at);
    now       bigint := tickhost.micros(clock_timestamp());
    due       bigint := coalesce(tickhost.micros(NEW.at), now);
    document  json := NEW.payload;
    order_key text;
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
        INSERT INTO tickhost.task (trigger_id, scheduled_at, due_at, state, payload) VALUES (target.id, due, due, 'pending', NEW.payload);
        RETURN NEW;
    END IF;
    -- The key's delayed events whose time has come go first.
    WITH joined AS (
        DELETE FROM tickhost.task WHERE trigger_id = target.id AND state = 'delayed' AND key = order_key AND due_at <= now RETURNING *)
    INSERT INTO tickhost.task (trigger_id, scheduled_at, state, key, payload)
    SELECT trigger_id, scheduled_at, 'queued', key, payload FROM joined ORDER BY scheduled_at, id;
    INSERT INTO tickhost.task (trigger_id, scheduled_at, due_at, state, key, payload)
    VALUES (target.id, due, CASE WHEN due > now THEN due END, CASE WHEN due > now THEN 'delayed' ELSE 'queued' END, order_key, NEW.payload);
    RETURN NEW;
END $$;
CREATE TABLE tickhost.plugin (
    id bigint NOT NULL,
    team_id bigint NOT NULL,
    name text NOT NULL,
    active_version bigint,
    waiting_version bigint,
    earlier_version bigint,
    disabled_by text,
    revision bigint DEFAULT 1 NOT NULL
);
CREATE TABLE tickhost.team (
    id bigint NOT NULL,
    name text NOT NULL,
    grants text DEFAULT '{"tables":{}}'::text NOT NULL
);
CREATE TABLE tickhost.trigger (
    id bigint NOT NULL,
    plugin_id bigint NOT NULL,
    name text NOT NULL,
    revision bigint DEFAULT 1 NOT NULL,
    declared text NOT NULL,
    overrides text DEFAULT '{}'::text NOT NULL,
    retired boolean DEFAULT false NOT NULL,
    cursor bigint,
    rest_until bigint,
    forgotten_until bigint,
    edited_at bigint NOT NULL,
    backfilled bigint DEFAULT 0 NOT NULL,
    checkpoint text,
    kind text NOT NULL,
    order_path text,
    id_path text
);
CREATE VIEW tickhost.named_trigger AS
 SELECT team.name AS team,
    plugin.name AS plugin,
    t.name AS trigger,
    t.id,
    t.kind,
    t.order_path,
    t.id_path,
    plugin.active_version
   FROM ((tickhost.trigger t
     JOIN tickhost.plugin ON ((plugin.id = t.plugin_id)))
     JOIN tickhost.team ON ((team.id = plugin.team_id)));
CREATE FUNCTION tickhost.admit(team text, plugin text, name text, kind text, payload text, at timestamp with time zone) RETURNS tickhost.named_trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    target tickhost.named_trigger;
BEGIN
    SELECT * INTO target FROM tickhost.named_trigger t
    WHERE (t.team, t.plugin, t.trigger, t.kind) = (coalesce(admit.team, 'default'), admit.plugin, name, admit.kind);
    IF NOT FOUND THEN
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
CREATE FUNCTION tickhost.cancel_timer() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    target tickhost.named_trigger;
    now    bigint := tickhost.micros(clock_timestamp());
BEGIN
    SELECT * INTO target FROM tickhost.named_trigger t WHERE (t.team, t.plugin, t.trigger) = (OLD.team, OLD.plugin, OLD.trigger);
    -- A delete that waited for a run cannot see the timer that the run set again in its place.
    FOR attempt IN 1..2 LOOP
        DELETE FROM tickhost.task WHERE trigger_id = target.id AND is_timer AND key = OLD.key;
        IF FOUND THEN
            INSERT INTO tickhost.run (trigger_id, version_id, scheduled_at, due_at, started_at, ended_at, tasks, succeeded, outcome, reason, keys, failures)
            VALUES (target.id, target.active_version, tickhost.micros(OLD.at), tickhost.micros(OLD.at), now, now, 1, 0, 'cancelled', 'the timer was cancelled', json_build_array(OLD.key), '[]');
            RETURN OLD;
        END IF;
    END LOOP;
    RETURN NULL;
END $$;
CREATE FUNCTION tickhost.key_at(payload json, path text, what text) RETURNS text
    LANGUAGE plpgsql
    AS $$
DECLARE
    part json := payload #> CAST(path AS text[]);
BEGIN
    IF path IS NOT NULL AND (json_typeof(part) IN ('string', 'number') AND octet_length(part #>> '{}') BETWEEN 1 AND 512) IS NOT TRUE THEN
        RAISE 'tickhost: the event needs a string or number of 1 to 512 bytes at its %', what;
    END IF;
    RETURN part #>> '{}';
END $$;
CREATE FUNCTION tickhost.micros(at timestamp with time zone) RETURNS bigint
    LANGUAGE sql STABLE
    RETURN ((EXTRACT(epoch FROM at) * (1000000)::numeric))::bigint;
CREATE FUNCTION tickhost.set_timer() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    target tickhost.named_trigger := tickhost.admit(NEW.team, NEW.plugin, NEW.trigger, 'timer', NEW.payload, NEW.at);
    due    bigint := tickhost.micros(NEW.at);
BEGIN
    IF due IS NULL OR (octet_length(NEW.key) BETWEEN 1 AND 512) IS NOT TRUE THEN
        RAISE 'tickhost: a timer needs an `at`, and a `key` of 1 to 512 bytes';
    END IF;
    INSERT INTO tickhost.task (trigger_id, is_timer, key, scheduled_at, due_at, state, payload)
    VALUES (target.id, true, NEW.key, due, due, 'pending', CAST(NEW.payload AS json))
    ON CONFLICT (trigger_id, key) WHERE is_timer DO UPDATE
    SET id = excluded.id, scheduled_at = due, due_at = due, state = 'pending', payload = excluded.payload,
        attempts = 0, setbacks = 0, batch_limit = NULL, error = NULL, checkpoint = NULL;
    RETURN NEW;
END $$;
CREATE TABLE tickhost.audit (
    id bigint NOT NULL,
    at bigint NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    team_id bigint,
    subject text NOT NULL,
    detail text NOT NULL
);
ALTER TABLE tickhost.audit ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tickhost.audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE tickhost.task (
    id bigint NOT NULL,
    trigger_id bigint NOT NULL,
    scheduled_at bigint NOT NULL,
    due_at bigint,
    attempts integer DEFAULT 0 NOT NULL,
    setbacks integer DEFAULT 0 NOT NULL,
    batch_limit integer,
    is_timer boolean DEFAULT false NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C",
    key text COLLATE pg_catalog."C",
    payload text,
    error text,
    checkpoint text,
    trace text
)
WITH (autovacuum_vacuum_scale_factor='0.05', vacuum_truncate='false');
CREATE VIEW tickhost.event AS
 SELECT t.team,
    t.plugin,
    t.trigger,
    task.payload,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((task.scheduled_at || ' us'::text))::interval) AS at
   FROM (tickhost.task
     JOIN tickhost.named_trigger t ON ((t.id = task.trigger_id)))
  WHERE (t.kind = 'queue'::text);
CREATE TABLE tickhost.host (
    name text NOT NULL,
    version text NOT NULL,
    started_at bigint NOT NULL,
    seen_at bigint NOT NULL,
    lapsed boolean DEFAULT false NOT NULL
);
CREATE TABLE tickhost.idempotency (
    scope text NOT NULL COLLATE pg_catalog."C",
    owner_id bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    expires_at bigint,
    digest text
);
CREATE TABLE tickhost.lease (
    token bigint NOT NULL,
    trigger_id bigint NOT NULL,
    taken_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    host text NOT NULL,
    held text NOT NULL
)
WITH (vacuum_truncate='false', toast.vacuum_truncate='false');
ALTER TABLE ONLY tickhost.lease ALTER COLUMN held SET STORAGE EXTERNAL;
ALTER TABLE tickhost.lease ALTER COLUMN token ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tickhost.lease_token_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE tickhost.migration (
    version bigint NOT NULL,
    description text NOT NULL,
    installed_on timestamp with time zone DEFAULT now() NOT NULL,
    success boolean NOT NULL,
    checksum bytea NOT NULL,
    execution_time bigint NOT NULL
);
ALTER TABLE tickhost.plugin ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tickhost.plugin_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE tickhost.run (
    id bigint NOT NULL,
    trigger_id bigint NOT NULL,
    version_id bigint NOT NULL,
    scheduled_at bigint NOT NULL,
    due_at bigint NOT NULL,
    started_at bigint NOT NULL,
    ended_at bigint NOT NULL,
    tasks bigint NOT NULL,
    succeeded bigint NOT NULL,
    outcome text NOT NULL,
    reason text,
    keys text NOT NULL,
    failures text NOT NULL,
    log text
)
WITH (autovacuum_vacuum_scale_factor='0.05', vacuum_truncate='false', toast.vacuum_truncate='false');
ALTER TABLE tickhost.run ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tickhost.run_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE tickhost.setting (
    plugin_id bigint NOT NULL,
    name text NOT NULL,
    value text NOT NULL,
    sealed boolean NOT NULL
);
CREATE TABLE tickhost.sign_in (
    hash text NOT NULL,
    token_hash text NOT NULL,
    expires_at bigint NOT NULL
);
CREATE TABLE tickhost.state (
    plugin_id bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
);
ALTER TABLE tickhost.task ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME tickhost.task_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE tickhost.team ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tickhost.team_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE tickhost.time_column (
    table_name text NOT NULL,
    column_name text NOT NULL,
    format text NOT NULL
);
CREATE VIEW tickhost.timer AS
 SELECT t.team,
    t.plugin,
    t.trigger,
    task.key,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((task.scheduled_at || ' us'::text))::interval) AS at,
    task.payload
   FROM (tickhost.task
     JOIN tickhost.named_trigger t ON ((t.id = task.trigger_id)))
  WHERE task.is_timer;
CREATE TABLE tickhost.token (
    name text NOT NULL,
    hash text NOT NULL,
    role text NOT NULL,
    team_id bigint,
    trigger_id bigint,
    created_at bigint NOT NULL,
    expires_at bigint
);
ALTER TABLE tickhost.trigger ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tickhost.trigger_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE tickhost.version (
    id bigint NOT NULL,
    plugin_id bigint NOT NULL,
    digest text NOT NULL,
    manifest text NOT NULL,
    uploaded_at bigint NOT NULL,
    component bytea NOT NULL
);
ALTER TABLE tickhost.version ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tickhost.version_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
INSERT INTO tickhost.audit OVERRIDING SYSTEM VALUE VALUES (1, 1893456000000000, '(host)', 'token.create', NULL, 'admin', 'null');
INSERT INTO tickhost.audit OVERRIDING SYSTEM VALUE VALUES (2, 1893456000000000, 'admin', 'plugin.upload', 1, 'default/probe', '{"digest":"7b35080ff8741e8547a7429be629f0c3ddd0a32dc2f79bcc5ff6059121dbf3a6","version":1}');
INSERT INTO tickhost.audit OVERRIDING SYSTEM VALUE VALUES (3, 1893456000000000, 'admin', 'team.grant', 1, 'default', '{"after":{"tables":{"account":{"delete":[],"insert":["id"],"read":["balance","id","status"],"update":["balance","status"]},"gate":{"read":["name"]},"ledger":{"insert":["entry"],"read":["entry"]},"reminder":{"read":["due_at","id","script","status"]}}},"before":{"tables":{}}}');
INSERT INTO tickhost.audit OVERRIDING SYSTEM VALUE VALUES (4, 1893456000000000, 'admin', 'plugin.activate', 1, 'default/probe', '{"before":null,"version":1}');
INSERT INTO tickhost.audit OVERRIDING SYSTEM VALUE VALUES (5, 1893456000000000, 'admin', 'token.create', NULL, 'default-viewer', '{"expires-at":null,"name":"default-viewer","plugin":null,"role":"viewer","team":"default","trigger":null}');
INSERT INTO tickhost.audit OVERRIDING SYSTEM VALUE VALUES (6, 1893456000000000, 'admin', 'plugin.set', 1, 'default/probe', '{"greeting":"bonjour","token":"(secret)"}');
INSERT INTO tickhost.audit OVERRIDING SYSTEM VALUE VALUES (7, 1893456000000000, 'admin', 'trigger.add', 1, 'default/probe/daily', '{"handler":"cron","name":"daily","overrides":{"cron":"40 0 * * *"},"source":null}');
INSERT INTO tickhost.audit OVERRIDING SYSTEM VALUE VALUES (8, 1893456000000000, 'admin', 'trigger.override', 1, 'default/probe/loose', '{"after":{"attempts":1},"before":{}}');
INSERT INTO tickhost.audit OVERRIDING SYSTEM VALUE VALUES (9, 1893456000000000, 'admin', 'trigger.override', 1, 'default/probe/batch', '{"after":{"paused":true},"before":{}}');
INSERT INTO tickhost.idempotency VALUES ('plugin', 1, 'claimed', NULL, NULL);
INSERT INTO tickhost.migration VALUES (1, 'initial', '2027-01-02 06:20:25.952123+00', true, '\x4658e8653722d4afbf5710443732b1e734930568343b7b799ba459f13db32bf27a4c4203d6b794b731b784aa747ce884', 28159058);
INSERT INTO tickhost.plugin OVERRIDING SYSTEM VALUE VALUES (1, 1, 'probe', 1, NULL, NULL, NULL, 4);
INSERT INTO tickhost.run OVERRIDING SYSTEM VALUE VALUES (1, 1, 1, 1893456000000000, 1893456000000000, 1893456000000000, 1893456000000000, 1, 1, 'succeeded', NULL, '["k"]', '[]', NULL);
INSERT INTO tickhost.run OVERRIDING SYSTEM VALUE VALUES (2, 12, 1, 1893456000000000, 1893456000000000, 1893456000000000, 1893456000000000, 1, 0, 'dead', NULL, '[]', '[{"key":null,"outcome":"dead","message":"go is shut","attempts":1,"payload":null}]', NULL);
INSERT INTO tickhost.setting VALUES (1, 'greeting', 'bonjour', false);
INSERT INTO tickhost.setting VALUES (1, 'token', 'Pa98H/6wp9T0YSfuK+7XK8NnajRiaWvo58KX7RFMSNclGM5OpM3055A21IE7+6N9Z/quTDs7', true);
INSERT INTO tickhost.state VALUES (1, 'n', '1');
INSERT INTO tickhost.task VALUES (2, 12, 1893456000000000, NULL, 1, 0, NULL, false, 'dead', NULL, '{"key":"k","steps":[{"need":"go"},{"write":"retried"}]}', 'go is shut', NULL, NULL);
INSERT INTO tickhost.task VALUES (3, 2, 1893456000000000, NULL, 0, 0, NULL, false, 'queued', 'k', '{"key":"k","steps":[{"write":"first"}]}', NULL, NULL, NULL);
INSERT INTO tickhost.task VALUES (4, 2, 1893456000000000, NULL, 0, 0, NULL, false, 'queued', 'k', '{"key":"k","steps":[{"write":"second"}]}', NULL, NULL, NULL);
INSERT INTO tickhost.task VALUES (5, 3, 1893457800000000, 1893457800000000, 0, 0, NULL, true, 'pending', 't', '{"steps":[{"write":"timer"}]}', NULL, NULL, NULL);
INSERT INTO tickhost.team OVERRIDING SYSTEM VALUE VALUES (1, 'default', '{"tables":{"account":{"read":["balance","id","status"],"insert":["id"],"update":["balance","status"],"delete":[]},"gate":{"read":["name"]},"ledger":{"read":["entry"],"insert":["entry"]},"reminder":{"read":["due_at","id","script","status"]}}}');
INSERT INTO tickhost.token VALUES ('admin', '20ec414d07882eeb066611f047f241ec651dd30477e81adff7444ef72f98ff5d', 'admin', NULL, NULL, 1893456000000000, NULL);
INSERT INTO tickhost.token VALUES ('default-viewer', '1321bf4826f2c524f7373fa0fea79cdcb6a8713f39aeca498e5baa7ddf18579b', 'viewer', 1, NULL, 1893456000000000, NULL);
INSERT INTO tickhost.trigger OVERRIDING SYSTEM VALUE VALUES (11, 1, 'bulk', 3, '{"name":"bulk","source":{"queue":{"order_key":"/key","id":null}},"delivery":"batch","calls_http":false,"settings":{"batch":1000}}', '{}', false, 1893456000000000, NULL, NULL, 1893456000000000, 0, NULL, 'queue', '{"key"}', NULL);
INSERT INTO tickhost.trigger OVERRIDING SYSTEM VALUE VALUES (6, 1, 'cron', 3, '{"name":"cron","source":"cron","delivery":"each","calls_http":false,"settings":{"cron":"0 0 29 2 *"}}', '{}', false, 1893456000000000, NULL, NULL, 1893456000000000, 0, NULL, 'cron', NULL, NULL);
INSERT INTO tickhost.trigger OVERRIDING SYSTEM VALUE VALUES (13, 1, 'daily', 2, '{"name":"cron","source":"cron","delivery":"each","calls_http":false,"settings":{"cron":"0 0 29 2 *"}}', '{"cron":"40 0 * * *"}', false, 1893456000000000, NULL, NULL, 1893456000000000, 0, NULL, 'cron', NULL, NULL);
INSERT INTO tickhost.trigger OVERRIDING SYSTEM VALUE VALUES (5, 1, 'delay', 3, '{"name":"delay","source":"fixed-delay","delivery":"each","calls_http":false,"settings":{"every":"1h"}}', '{}', false, 1893456000000000, NULL, NULL, 1893456000000000, 0, NULL, 'fixed-delay', NULL, NULL);
INSERT INTO tickhost.trigger OVERRIDING SYSTEM VALUE VALUES (1, 1, 'each', 3, '{"name":"each","source":{"queue":{"order_key":"/key","id":null}},"delivery":"each","calls_http":false,"settings":{}}', '{}', false, 1893456000000000, NULL, NULL, 1893456000000000, 0, NULL, 'queue', '{"key"}', NULL);
INSERT INTO tickhost.trigger OVERRIDING SYSTEM VALUE VALUES (8, 1, 'out', 3, '{"name":"out","source":"outbox","delivery":"batch","calls_http":false,"settings":{}}', '{}', false, 1893456000000000, NULL, NULL, 1893456000000000, 0, NULL, 'outbox', NULL, NULL);
INSERT INTO tickhost.trigger OVERRIDING SYSTEM VALUE VALUES (4, 1, 'rate', 3, '{"name":"rate","source":"fixed-rate","delivery":"each","calls_http":false,"settings":{"every":"1h"}}', '{}', false, 1893456000000000, NULL, NULL, 1893456000000000, 0, NULL, 'fixed-rate', NULL, NULL);
INSERT INTO tickhost.trigger OVERRIDING SYSTEM VALUE VALUES (12, 1, 'loose', 4, '{"name":"loose","source":{"queue":{"order_key":null,"id":null}},"delivery":"each","calls_http":false,"settings":{}}', '{"attempts":1}', false, 1893456000000000, NULL, NULL, 1893456000000000, 0, NULL, 'queue', NULL, NULL);
INSERT INTO tickhost.trigger OVERRIDING SYSTEM VALUE VALUES (2, 1, 'batch', 4, '{"name":"batch","source":{"queue":{"order_key":"/key","id":null}},"delivery":"batch","calls_http":false,"settings":{}}', '{"paused":true}', false, 1893456000000000, NULL, NULL, 1893456000000000, 0, NULL, 'queue', '{"key"}', NULL);
INSERT INTO tickhost.trigger OVERRIDING SYSTEM VALUE VALUES (7, 1, 'remind', 3, '{"name":"remind","source":{"deadline":{"table":"reminder","base":null,"column":"due_at","filter":{"all":[{"compare":{"column":"status","comparator":"eq","operand":{"value":{"text":"OPEN"}}}}]},"columns":["id","script"],"chosen":null}},"delivery":"batch","calls_http":false,"settings":{"offset":"0s"}}', '{}', false, 1893456000000000, NULL, NULL, 1893456000000000, 0, NULL, 'deadline', NULL, NULL);
INSERT INTO tickhost.trigger OVERRIDING SYSTEM VALUE VALUES (3, 1, 'timer', 3, '{"name":"timer","source":"timer","delivery":"each","calls_http":false,"settings":{}}', '{}', false, 1893456000000000, NULL, NULL, 1893456000000000, 0, NULL, 'timer', NULL, NULL);
INSERT INTO tickhost.trigger OVERRIDING SYSTEM VALUE VALUES (10, 1, 'unique', 3, '{"name":"unique","source":{"queue":{"order_key":"/key","id":"/id"}},"delivery":"batch","calls_http":false,"settings":{}}', '{}', false, 1893456000000000, NULL, NULL, 1893456000000000, 0, NULL, 'queue', '{"key"}', '{"id"}');
INSERT INTO tickhost.trigger OVERRIDING SYSTEM VALUE VALUES (9, 1, 'web', 3, '{"name":"web","source":{"queue":{"order_key":null,"id":null}},"delivery":"each","calls_http":true,"settings":{}}', '{}', false, 1893456000000000, NULL, NULL, 1893456000000000, 0, NULL, 'queue', NULL, NULL);
INSERT INTO tickhost.version OVERRIDING SYSTEM VALUE VALUES (1, 1, '7b35080ff8741e8547a7429be629f0c3ddd0a32dc2f79bcc5ff6059121dbf3a6', '{"name":"probe","tables":[{"name":"ledger","key":[],"columns":[{"name":"entry","access":["read","insert"],"kind":"text","machine":null}],"delete":false},{"name":"gate","key":["name"],"columns":[{"name":"name","access":["read"],"kind":"text","machine":null}],"delete":false},{"name":"account","key":["id"],"columns":[{"name":"id","access":["read","insert"],"kind":"integer","machine":null},{"name":"balance","access":["read","update"],"kind":"integer","machine":null},{"name":"status","access":["update","read"],"kind":"text","machine":{"initial":[],"edges":[["OPEN","CLOSED"]]}}],"delete":true},{"name":"reminder","key":["id"],"columns":[{"name":"id","access":["read"],"kind":"integer","machine":null},{"name":"status","access":["read"],"kind":"text","machine":null},{"name":"due_at","access":["read"],"kind":"instant","machine":null},{"name":"script","access":["read"],"kind":"text","machine":null}],"delete":false}],"functions":[],"settings":[{"name":"url","description":"A peer","default":null,"secret":false},{"name":"other-url","description":"Another","default":null,"secret":false},{"name":"token","description":"A secret","default":null,"secret":true},{"name":"greeting","description":"Plain text","default":"hello","secret":false}],"origins":[],"url_settings":["url","other-url"],"triggers":[{"name":"each","source":{"queue":{"order_key":"/key","id":null}},"delivery":"each","calls_http":false,"settings":{}},{"name":"batch","source":{"queue":{"order_key":"/key","id":null}},"delivery":"batch","calls_http":false,"settings":{}},{"name":"timer","source":"timer","delivery":"each","calls_http":false,"settings":{}},{"name":"rate","source":"fixed-rate","delivery":"each","calls_http":false,"settings":{"every":"1h"}},{"name":"delay","source":"fixed-delay","delivery":"each","calls_http":false,"settings":{"every":"1h"}},{"name":"cron","source":"cron","delivery":"each","calls_http":false,"settings":{"cron":"0 0 29 2 *"}},{"name":"remind","source":{"deadline":{"table":"reminder","base":null,"column":"due_at","filter":{"all":[{"compare":{"column":"status","comparator":"eq","operand":{"value":{"text":"OPEN"}}}}]},"columns":["id","script"],"chosen":null}},"delivery":"batch","calls_http":false,"settings":{"offset":"0s"}},{"name":"out","source":"outbox","delivery":"batch","calls_http":false,"settings":{}},{"name":"web","source":{"queue":{"order_key":null,"id":null}},"delivery":"each","calls_http":true,"settings":{}},{"name":"unique","source":{"queue":{"order_key":"/key","id":"/id"}},"delivery":"batch","calls_http":false,"settings":{}},{"name":"bulk","source":{"queue":{"order_key":"/key","id":null}},"delivery":"batch","calls_http":false,"settings":{"batch":1000}},{"name":"loose","source":{"queue":{"order_key":null,"id":null}},"delivery":"each","calls_http":false,"settings":{}}]}', 1893456000000000, '\x');
SELECT pg_catalog.setval('tickhost.audit_id_seq', 9, true);
SELECT pg_catalog.setval('tickhost.lease_token_seq', 2, true);
SELECT pg_catalog.setval('tickhost.plugin_id_seq', 1, true);
SELECT pg_catalog.setval('tickhost.run_id_seq', 2, true);
SELECT pg_catalog.setval('tickhost.task_id_seq', 5, true);
SELECT pg_catalog.setval('tickhost.team_id_seq', 1, true);
SELECT pg_catalog.setval('tickhost.trigger_id_seq', 13, true);
SELECT pg_catalog.setval('tickhost.version_id_seq', 1, true);
ALTER TABLE ONLY tickhost.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tickhost.host
    ADD CONSTRAINT host_pkey PRIMARY KEY (name);
ALTER TABLE ONLY tickhost.idempotency
    ADD CONSTRAINT idempotency_pkey PRIMARY KEY (scope, owner_id, key);
ALTER TABLE ONLY tickhost.lease
    ADD CONSTRAINT lease_pkey PRIMARY KEY (token);
ALTER TABLE ONLY tickhost.migration
    ADD CONSTRAINT migration_pkey PRIMARY KEY (version);
ALTER TABLE ONLY tickhost.plugin
    ADD CONSTRAINT plugin_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tickhost.plugin
    ADD CONSTRAINT plugin_team_id_name_key UNIQUE (team_id, name);
ALTER TABLE ONLY tickhost.run
    ADD CONSTRAINT run_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tickhost.setting
    ADD CONSTRAINT setting_pkey PRIMARY KEY (plugin_id, name);
ALTER TABLE ONLY tickhost.sign_in
    ADD CONSTRAINT sign_in_pkey PRIMARY KEY (hash);
ALTER TABLE ONLY tickhost.state
    ADD CONSTRAINT state_pkey PRIMARY KEY (plugin_id, key);
ALTER TABLE ONLY tickhost.task
    ADD CONSTRAINT task_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tickhost.team
    ADD CONSTRAINT team_name_key UNIQUE (name);
ALTER TABLE ONLY tickhost.team
    ADD CONSTRAINT team_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tickhost.time_column
    ADD CONSTRAINT time_column_pkey PRIMARY KEY (table_name, column_name);
ALTER TABLE ONLY tickhost.token
    ADD CONSTRAINT token_hash_key UNIQUE (hash);
ALTER TABLE ONLY tickhost.token
    ADD CONSTRAINT token_pkey PRIMARY KEY (name);
ALTER TABLE ONLY tickhost.trigger
    ADD CONSTRAINT trigger_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tickhost.trigger
    ADD CONSTRAINT trigger_plugin_id_name_key UNIQUE (plugin_id, name);
ALTER TABLE ONLY tickhost.version
    ADD CONSTRAINT version_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tickhost.version
    ADD CONSTRAINT version_plugin_id_digest_key UNIQUE (plugin_id, digest);
CREATE INDEX audit_by_team ON tickhost.audit USING btree (team_id, id);
CREATE INDEX idempotency_by_expiry ON tickhost.idempotency USING btree (expires_at) WHERE (expires_at IS NOT NULL);
CREATE INDEX lease_by_trigger ON tickhost.lease USING btree (trigger_id, token);
CREATE INDEX run_by_age ON tickhost.run USING btree (ended_at);
CREATE INDEX run_by_outcome ON tickhost.run USING btree (trigger_id, outcome, id);
CREATE INDEX run_by_trigger ON tickhost.run USING btree (trigger_id, id);
CREATE INDEX task_by_due ON tickhost.task USING btree (trigger_id, due_at, id) WHERE (due_at IS NOT NULL);
CREATE INDEX task_by_key ON tickhost.task USING btree (trigger_id, state, key, id);
CREATE INDEX task_delayed ON tickhost.task USING btree (trigger_id, state, due_at, id) WHERE (state = 'delayed'::text);
CREATE INDEX task_failing ON tickhost.task USING btree (trigger_id) WHERE (error IS NOT NULL);
CREATE UNIQUE INDEX task_timer ON tickhost.task USING btree (trigger_id, key) WHERE is_timer;
CREATE TRIGGER add_event INSTEAD OF INSERT ON tickhost.event FOR EACH ROW EXECUTE FUNCTION tickhost.add_event();
CREATE TRIGGER cancel_timer INSTEAD OF DELETE ON tickhost.timer FOR EACH ROW EXECUTE FUNCTION tickhost.cancel_timer();
CREATE TRIGGER set_timer INSTEAD OF INSERT ON tickhost.timer FOR EACH ROW EXECUTE FUNCTION tickhost.set_timer();
ALTER TABLE ONLY tickhost.plugin
    ADD CONSTRAINT plugin_team_id_fkey FOREIGN KEY (team_id) REFERENCES tickhost.team(id);
ALTER TABLE ONLY tickhost.setting
    ADD CONSTRAINT setting_plugin_id_fkey FOREIGN KEY (plugin_id) REFERENCES tickhost.plugin(id);
ALTER TABLE ONLY tickhost.token
    ADD CONSTRAINT token_team_id_fkey FOREIGN KEY (team_id) REFERENCES tickhost.team(id);
ALTER TABLE ONLY tickhost.trigger
    ADD CONSTRAINT trigger_plugin_id_fkey FOREIGN KEY (plugin_id) REFERENCES tickhost.plugin(id);
ALTER TABLE ONLY tickhost.version
    ADD CONSTRAINT version_plugin_id_fkey FOREIGN KEY (plugin_id) REFERENCES tickhost.plugin(id);
REVOKE ALL ON FUNCTION tickhost.add_event() FROM PUBLIC;
REVOKE ALL ON FUNCTION tickhost.cancel_timer() FROM PUBLIC;
REVOKE ALL ON FUNCTION tickhost.set_timer() FROM PUBLIC;
