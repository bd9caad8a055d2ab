-- Written by tests/e2e/formats.rs.
CREATE TABLE tickhost_migration (
    version BIGINT PRIMARY KEY,
    description TEXT NOT NULL,
    installed_on TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
    success BOOLEAN NOT NULL,
    checksum BLOB NOT NULL,
    execution_time BIGINT NOT NULL
);
INSERT INTO tickhost_migration VALUES(1,'initial','2027-01-02 06:20:25',1,X'0749389531e5e7325cf0c58ca7bf54eeef3dbd987f090ef26b160c5cd86222e63fbe12214ee770709ab9a2b3f227fa63',3909748);
CREATE TABLE tickhost_team (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    name   TEXT NOT NULL UNIQUE,
    grants TEXT NOT NULL DEFAULT '{"tables":{}}'
);
INSERT INTO tickhost_team VALUES(1,'default','{"tables":{"account":{"read":["balance","id","status"],"insert":["id"],"update":["balance","status"],"delete":[]},"gate":{"read":["name"]},"ledger":{"read":["entry"],"insert":["entry"]},"reminder":{"read":["due_at","id","script","status"]}}}');
CREATE TABLE tickhost_token (
    name       TEXT PRIMARY KEY,
    hash       TEXT NOT NULL UNIQUE,
    role       TEXT NOT NULL,
    team_id    INTEGER REFERENCES tickhost_team,
    trigger_id INTEGER,
    created_at INTEGER NOT NULL,
    expires_at INTEGER
);
INSERT INTO tickhost_token VALUES('admin','20ec414d07882eeb066611f047f241ec651dd30477e81adff7444ef72f98ff5d','admin',NULL,NULL,1893456000000000,NULL);
INSERT INTO tickhost_token VALUES('default-viewer','e5a62c8a64623db71cf7a54afa84d00256a10e35e3da947d54b41136a2247a40','viewer',1,NULL,1893456000000000,NULL);
CREATE TABLE tickhost_sign_in (
    hash       TEXT PRIMARY KEY,
    token_hash TEXT NOT NULL,
    expires_at INTEGER NOT NULL
);
CREATE TABLE tickhost_host (
    name       TEXT PRIMARY KEY,
    version    TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    seen_at    INTEGER NOT NULL,
    lapsed     INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE tickhost_audit (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    at      INTEGER NOT NULL,
    actor   TEXT NOT NULL,
    action  TEXT NOT NULL,
    team_id INTEGER,
    subject TEXT NOT NULL,
    detail  TEXT NOT NULL
);
INSERT INTO tickhost_audit VALUES(1,1893456000000000,'(host)','token.create',NULL,'admin','null');
INSERT INTO tickhost_audit VALUES(2,1893456000000000,'admin','plugin.upload',1,'default/probe','{"digest":"7b35080ff8741e8547a7429be629f0c3ddd0a32dc2f79bcc5ff6059121dbf3a6","version":1}');
INSERT INTO tickhost_audit VALUES(3,1893456000000000,'admin','team.grant',1,'default','{"after":{"tables":{"account":{"delete":[],"insert":["id"],"read":["balance","id","status"],"update":["balance","status"]},"gate":{"read":["name"]},"ledger":{"insert":["entry"],"read":["entry"]},"reminder":{"read":["due_at","id","script","status"]}}},"before":{"tables":{}}}');
INSERT INTO tickhost_audit VALUES(4,1893456000000000,'admin','plugin.activate',1,'default/probe','{"before":null,"version":1}');
INSERT INTO tickhost_audit VALUES(5,1893456000000000,'admin','token.create',NULL,'default-viewer','{"expires-at":null,"name":"default-viewer","plugin":null,"role":"viewer","team":"default","trigger":null}');
INSERT INTO tickhost_audit VALUES(6,1893456000000000,'admin','plugin.set',1,'default/probe','{"greeting":"bonjour","token":"(secret)"}');
INSERT INTO tickhost_audit VALUES(7,1893456000000000,'admin','trigger.add',1,'default/probe/daily','{"handler":"cron","name":"daily","overrides":{"cron":"40 0 * * *"},"source":null}');
INSERT INTO tickhost_audit VALUES(8,1893456000000000,'admin','trigger.override',1,'default/probe/loose','{"after":{"attempts":1},"before":{}}');
INSERT INTO tickhost_audit VALUES(9,1893456000000000,'admin','trigger.override',1,'default/probe/batch','{"after":{"paused":true},"before":{}}');
CREATE TABLE tickhost_plugin (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    team_id         INTEGER NOT NULL REFERENCES tickhost_team,
    name            TEXT NOT NULL,
    active_version  INTEGER,
    waiting_version INTEGER,
    earlier_version INTEGER,
    disabled_by     TEXT,
    revision        INTEGER NOT NULL DEFAULT 1,
    UNIQUE (team_id, name)
);
INSERT INTO tickhost_plugin VALUES(1,1,'probe',1,NULL,NULL,NULL,4);
CREATE TABLE tickhost_version (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    plugin_id   INTEGER NOT NULL REFERENCES tickhost_plugin,
    digest      TEXT NOT NULL,
    manifest    TEXT NOT NULL,
    uploaded_at INTEGER NOT NULL,
    component   BLOB NOT NULL,
    UNIQUE (plugin_id, digest)
);
INSERT INTO tickhost_version VALUES(1,1,'7b35080ff8741e8547a7429be629f0c3ddd0a32dc2f79bcc5ff6059121dbf3a6','{"name":"probe","tables":[{"name":"ledger","key":[],"columns":[{"name":"entry","access":["read","insert"],"kind":"text","machine":null}],"delete":false},{"name":"gate","key":["name"],"columns":[{"name":"name","access":["read"],"kind":"text","machine":null}],"delete":false},{"name":"account","key":["id"],"columns":[{"name":"id","access":["read","insert"],"kind":"integer","machine":null},{"name":"balance","access":["read","update"],"kind":"integer","machine":null},{"name":"status","access":["update","read"],"kind":"text","machine":{"initial":[],"edges":[["OPEN","CLOSED"]]}}],"delete":true},{"name":"reminder","key":["id"],"columns":[{"name":"id","access":["read"],"kind":"integer","machine":null},{"name":"status","access":["read"],"kind":"text","machine":null},{"name":"due_at","access":["read"],"kind":"instant","machine":null},{"name":"script","access":["read"],"kind":"text","machine":null}],"delete":false}],"functions":[],"settings":[{"name":"url","description":"A peer","default":null,"secret":false},{"name":"other-url","description":"Another","default":null,"secret":false},{"name":"token","description":"A secret","default":null,"secret":true},{"name":"greeting","description":"Plain text","default":"hello","secret":false}],"origins":[],"url_settings":["url","other-url"],"triggers":[{"name":"each","source":{"queue":{"order_key":"/key","id":null}},"delivery":"each","calls_http":false,"settings":{}},{"name":"batch","source":{"queue":{"order_key":"/key","id":null}},"delivery":"batch","calls_http":false,"settings":{}},{"name":"timer","source":"timer","delivery":"each","calls_http":false,"settings":{}},{"name":"rate","source":"fixed-rate","delivery":"each","calls_http":false,"settings":{"every":"1h"}},{"name":"delay","source":"fixed-delay","delivery":"each","calls_http":false,"settings":{"every":"1h"}},{"name":"cron","source":"cron","delivery":"each","calls_http":false,"settings":{"cron":"0 0 29 2 *"}},{"name":"remind","source":{"deadline":{"table":"reminder","base":null,"column":"due_at","filter":{"all":[{"compare":{"column":"status","comparator":"eq","operand":{"value":{"text":"OPEN"}}}}]},"columns":["id","script"],"chosen":null}},"delivery":"batch","calls_http":false,"settings":{"offset":"0s"}},{"name":"out","source":"outbox","delivery":"batch","calls_http":false,"settings":{}},{"name":"web","source":{"queue":{"order_key":null,"id":null}},"delivery":"each","calls_http":true,"settings":{}},{"name":"unique","source":{"queue":{"order_key":"/key","id":"/id"}},"delivery":"batch","calls_http":false,"settings":{}},{"name":"bulk","source":{"queue":{"order_key":"/key","id":null}},"delivery":"batch","calls_http":false,"settings":{"batch":1000}},{"name":"loose","source":{"queue":{"order_key":null,"id":null}},"delivery":"each","calls_http":false,"settings":{}}]}',1893456000000000,X'');
CREATE TABLE tickhost_setting (
    plugin_id INTEGER NOT NULL REFERENCES tickhost_plugin,
    name      TEXT NOT NULL,
    value     TEXT NOT NULL,
    sealed    INTEGER NOT NULL,
    PRIMARY KEY (plugin_id, name)
);
INSERT INTO tickhost_setting VALUES(1,'greeting','bonjour',0);
INSERT INTO tickhost_setting VALUES(1,'token','kWbdT2xO2SL5sM7369bRpMff/oGHKyTkyO7NpcagusYibP0ibs9mHJPn+LoytDVJUwxa+hDg',1);
CREATE TABLE tickhost_trigger (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    plugin_id  INTEGER NOT NULL REFERENCES tickhost_plugin,
    name       TEXT NOT NULL,
    revision   INTEGER NOT NULL DEFAULT 1,
    declared   TEXT NOT NULL,
    overrides  TEXT NOT NULL DEFAULT '{}',
    retired    INTEGER NOT NULL DEFAULT 0,
    cursor     INTEGER,
    rest_until INTEGER,
    forgotten_until INTEGER,
    edited_at  INTEGER NOT NULL,
    backfilled INTEGER NOT NULL DEFAULT 0,
    checkpoint TEXT,
    kind       TEXT NOT NULL,
    order_path TEXT,
    id_path    TEXT,
    UNIQUE (plugin_id, name)
);
INSERT INTO tickhost_trigger VALUES(1,1,'each',3,'{"name":"each","source":{"queue":{"order_key":"/key","id":null}},"delivery":"each","calls_http":false,"settings":{}}','{}',0,1893456000000000,NULL,NULL,1893456000000000,0,NULL,'queue','$."key"',NULL);
INSERT INTO tickhost_trigger VALUES(2,1,'batch',4,'{"name":"batch","source":{"queue":{"order_key":"/key","id":null}},"delivery":"batch","calls_http":false,"settings":{}}','{"paused":true}',0,1893456000000000,NULL,NULL,1893456000000000,0,NULL,'queue','$."key"',NULL);
INSERT INTO tickhost_trigger VALUES(3,1,'timer',3,'{"name":"timer","source":"timer","delivery":"each","calls_http":false,"settings":{}}','{}',0,1893456000000000,NULL,NULL,1893456000000000,0,NULL,'timer',NULL,NULL);
INSERT INTO tickhost_trigger VALUES(4,1,'rate',3,'{"name":"rate","source":"fixed-rate","delivery":"each","calls_http":false,"settings":{"every":"1h"}}','{}',0,1893456000000000,NULL,NULL,1893456000000000,0,NULL,'fixed-rate',NULL,NULL);
INSERT INTO tickhost_trigger VALUES(5,1,'delay',3,'{"name":"delay","source":"fixed-delay","delivery":"each","calls_http":false,"settings":{"every":"1h"}}','{}',0,1893456000000000,NULL,NULL,1893456000000000,0,NULL,'fixed-delay',NULL,NULL);
INSERT INTO tickhost_trigger VALUES(6,1,'cron',3,'{"name":"cron","source":"cron","delivery":"each","calls_http":false,"settings":{"cron":"0 0 29 2 *"}}','{}',0,1893456000000000,NULL,NULL,1893456000000000,0,NULL,'cron',NULL,NULL);
INSERT INTO tickhost_trigger VALUES(7,1,'remind',3,'{"name":"remind","source":{"deadline":{"table":"reminder","base":null,"column":"due_at","filter":{"all":[{"compare":{"column":"status","comparator":"eq","operand":{"value":{"text":"OPEN"}}}}]},"columns":["id","script"],"chosen":null}},"delivery":"batch","calls_http":false,"settings":{"offset":"0s"}}','{}',0,1893456000000000,NULL,NULL,1893456000000000,0,NULL,'deadline',NULL,NULL);
INSERT INTO tickhost_trigger VALUES(8,1,'out',3,'{"name":"out","source":"outbox","delivery":"batch","calls_http":false,"settings":{}}','{}',0,1893456000000000,NULL,NULL,1893456000000000,0,NULL,'outbox',NULL,NULL);
INSERT INTO tickhost_trigger VALUES(9,1,'web',3,'{"name":"web","source":{"queue":{"order_key":null,"id":null}},"delivery":"each","calls_http":true,"settings":{}}','{}',0,1893456000000000,NULL,NULL,1893456000000000,0,NULL,'queue',NULL,NULL);
INSERT INTO tickhost_trigger VALUES(10,1,'unique',3,'{"name":"unique","source":{"queue":{"order_key":"/key","id":"/id"}},"delivery":"batch","calls_http":false,"settings":{}}','{}',0,1893456000000000,NULL,NULL,1893456000000000,0,NULL,'queue','$."key"','$."id"');
INSERT INTO tickhost_trigger VALUES(11,1,'bulk',3,'{"name":"bulk","source":{"queue":{"order_key":"/key","id":null}},"delivery":"batch","calls_http":false,"settings":{"batch":1000}}','{}',0,1893456000000000,NULL,NULL,1893456000000000,0,NULL,'queue','$."key"',NULL);
INSERT INTO tickhost_trigger VALUES(12,1,'loose',4,'{"name":"loose","source":{"queue":{"order_key":null,"id":null}},"delivery":"each","calls_http":false,"settings":{}}','{"attempts":1}',0,1893456000000000,NULL,NULL,1893456000000000,0,NULL,'queue',NULL,NULL);
INSERT INTO tickhost_trigger VALUES(13,1,'daily',2,'{"name":"cron","source":"cron","delivery":"each","calls_http":false,"settings":{"cron":"0 0 29 2 *"}}','{"cron":"40 0 * * *"}',0,1893456000000000,NULL,NULL,1893456000000000,0,NULL,'cron',NULL,NULL);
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
    error        TEXT,
    checkpoint   TEXT,
    trace        TEXT
);
INSERT INTO tickhost_task VALUES(2,12,1893456000000000,NULL,1,0,NULL,0,'dead',NULL,'{"key":"k","steps":[{"need":"go"},{"write":"retried"}]}','go is shut',NULL,NULL);
INSERT INTO tickhost_task VALUES(3,2,1893456000000000,NULL,0,0,NULL,0,'queued','k','{"key":"k","steps":[{"write":"first"}]}',NULL,NULL,NULL);
INSERT INTO tickhost_task VALUES(4,2,1893456000000000,NULL,0,0,NULL,0,'queued','k','{"key":"k","steps":[{"write":"second"}]}',NULL,NULL,NULL);
INSERT INTO tickhost_task VALUES(5,3,1893457800000000,1893457800000000,0,0,NULL,1,'pending','t','{"steps":[{"write":"timer"}]}',NULL,NULL,NULL);
CREATE TABLE tickhost_lease (
    token      INTEGER PRIMARY KEY AUTOINCREMENT,
    trigger_id INTEGER NOT NULL,
    taken_at   INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    host       TEXT NOT NULL,
    held       TEXT NOT NULL
);
CREATE TABLE tickhost_run (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    trigger_id   INTEGER NOT NULL,
    version_id   INTEGER NOT NULL,
    scheduled_at INTEGER NOT NULL,
    due_at       INTEGER NOT NULL,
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
INSERT INTO tickhost_run VALUES(1,1,1,1893456000000000,1893456000000000,1893456000000000,1893456000000000,1,1,'succeeded',NULL,'["k"]','[]',NULL);
INSERT INTO tickhost_run VALUES(2,12,1,1893456000000000,1893456000000000,1893456000000000,1893456000000000,1,0,'dead',NULL,'[]','[{"key":null,"outcome":"dead","message":"go is shut","attempts":1,"payload":null}]',NULL);
CREATE TABLE tickhost_idempotency (
    scope      TEXT NOT NULL,
    owner_id   INTEGER NOT NULL,
    key        TEXT NOT NULL,
    expires_at INTEGER,
    digest     TEXT,
    PRIMARY KEY (scope, owner_id, key)
) WITHOUT ROWID;
INSERT INTO tickhost_idempotency VALUES('plugin',1,'claimed',NULL,NULL);
CREATE TABLE tickhost_state (
    plugin_id INTEGER NOT NULL,
    key       TEXT NOT NULL,
    value     TEXT NOT NULL,
    PRIMARY KEY (plugin_id, key)
);
INSERT INTO tickhost_state VALUES(1,'n','1');
CREATE TABLE tickhost_time_column (
    table_name  TEXT NOT NULL,
    column_name TEXT NOT NULL,
    format      TEXT NOT NULL,
    PRIMARY KEY (table_name, column_name)
);
CREATE TABLE tickhost_bell (rings INTEGER NOT NULL);
INSERT INTO tickhost_bell VALUES(0);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('tickhost_team',1);
INSERT INTO sqlite_sequence VALUES('tickhost_audit',9);
INSERT INTO sqlite_sequence VALUES('tickhost_plugin',1);
INSERT INTO sqlite_sequence VALUES('tickhost_version',1);
INSERT INTO sqlite_sequence VALUES('tickhost_trigger',13);
INSERT INTO sqlite_sequence VALUES('tickhost_task',5);
INSERT INTO sqlite_sequence VALUES('tickhost_lease',2);
INSERT INTO sqlite_sequence VALUES('tickhost_run',2);
CREATE INDEX tickhost_audit_by_team ON tickhost_audit (team_id);
CREATE INDEX tickhost_task_by_due ON tickhost_task (trigger_id, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX tickhost_task_by_key ON tickhost_task (trigger_id, state, key);
CREATE INDEX tickhost_task_delayed ON tickhost_task (trigger_id, state, due_at) WHERE state = 'delayed';
CREATE INDEX tickhost_task_failing ON tickhost_task (trigger_id, state) WHERE error IS NOT NULL;
CREATE UNIQUE INDEX tickhost_task_timer ON tickhost_task (trigger_id, key) WHERE is_timer;
CREATE INDEX tickhost_run_by_trigger ON tickhost_run (trigger_id);
CREATE INDEX tickhost_run_by_outcome ON tickhost_run (trigger_id, outcome);
CREATE INDEX tickhost_run_by_age ON tickhost_run (ended_at);
CREATE INDEX tickhost_idempotency_by_expiry ON tickhost_idempotency (expires_at) WHERE expires_at IS NOT NULL;
CREATE VIEW tickhost_named_trigger AS
SELECT team.name AS team, plugin.name AS plugin, t.name AS "trigger", t.id, t.kind, t.order_path, t.id_path, plugin.active_version,
       CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000 AS now
FROM tickhost_trigger t JOIN tickhost_plugin plugin ON plugin.id = t.plugin_id JOIN tickhost_team team ON team.id = plugin.team_id;
CREATE VIEW tickhost_event AS
SELECT t.team, t.plugin, t."trigger", task.payload, strftime('%Y-%m-%dT%H:%M:%fZ', task.scheduled_at / 1e6, 'unixepoch') AS at
FROM tickhost_task task JOIN tickhost_named_trigger t ON t.id = task.trigger_id WHERE t.kind = 'queue';
CREATE VIEW tickhost_timer AS
SELECT t.team, t.plugin, t."trigger", task.key, strftime('%Y-%m-%dT%H:%M:%fZ', task.scheduled_at / 1e6, 'unixepoch') AS at, task.payload
FROM tickhost_task task JOIN tickhost_named_trigger t ON t.id = task.trigger_id WHERE task.is_timer;
CREATE VIEW tickhost_request AS SELECT NULL AS team, NULL AS plugin, NULL AS name, NULL AS kind, NULL AS key, NULL AS at, NULL AS payload WHERE 0;
CREATE VIEW tickhost_admitted AS SELECT NULL AS trigger_id, NULL AS is_timer, NULL AS key, NULL AS due, NULL AS now, NULL AS payload, NULL AS id WHERE 0;
CREATE TRIGGER tickhost_add_event INSTEAD OF INSERT ON tickhost_event BEGIN
    SELECT RAISE(ABORT, 'tickhost: an event must be a JSON object') WHERE json_type(NEW.payload) IS NOT 'object';
    INSERT INTO tickhost_request VALUES (NEW.team, NEW.plugin, NEW."trigger", 'queue', NULL, NEW.at, NEW.payload);
END;
CREATE TRIGGER tickhost_set_timer INSTEAD OF INSERT ON tickhost_timer BEGIN
    SELECT RAISE(ABORT, 'tickhost: a timer needs an `at`, and a `key` of 1 to 512 bytes')
    WHERE NEW.at IS NULL OR coalesce(length(CAST(NEW.key AS BLOB)), 0) NOT BETWEEN 1 AND 512;
    SELECT json_type(NEW.payload);
    INSERT INTO tickhost_request VALUES (NEW.team, NEW.plugin, NEW."trigger", 'timer', NEW.key, NEW.at, NEW.payload);
END;
CREATE TRIGGER tickhost_admit INSTEAD OF INSERT ON tickhost_request BEGIN
    SELECT CASE
        WHEN t.id IS NULL THEN RAISE(ABORT, 'tickhost: no active plugin has such a trigger of that kind')
        WHEN length(CAST(NEW.payload AS BLOB)) > 262144 THEN RAISE(ABORT, 'tickhost: a payload may be 262144 bytes long')
        WHEN NEW.at NOT GLOB '[0-9][0-9][0-9][0-9]-*' OR NEW.at IS NOT NULL AND julianday(NEW.at) IS NULL
            THEN RAISE(ABORT, 'tickhost: `at` must be ISO text, such as 2027-01-01T09:00:00Z')
        WHEN EXISTS (SELECT 1 FROM (SELECT t.order_path AS path UNION ALL SELECT t.id_path) WHERE path IS NOT NULL AND NOT coalesce(
            json_type(NEW.payload, path) = typeof(json_extract(NEW.payload, path))
            AND json_type(NEW.payload, path) IN ('integer', 'text')
            AND length(CAST(json_extract(NEW.payload, path) AS BLOB)) BETWEEN 1 AND 512, 0))
            THEN RAISE(ABORT, 'tickhost: the event needs a string or 64-bit integer of 1 to 512 bytes at its order key and its id')
    END
    FROM (SELECT 1) LEFT JOIN tickhost_named_trigger t
        ON t.team = coalesce(NEW.team, 'default') AND t.plugin = NEW.plugin AND t."trigger" = NEW.name AND t.kind = NEW.kind;
    -- The fraction is read apart, because SQLite's own reading keeps only milliseconds.
    INSERT INTO tickhost_admitted
    SELECT t.id, t.kind = 'timer', CAST(coalesce(NEW.key, CASE WHEN t.order_path IS NOT NULL THEN json_extract(NEW.payload, t.order_path) END) AS TEXT),
           coalesce(strftime('%s', substr(NEW.at, 1, 19) || ltrim(substr(NEW.at, 20), '.0123456789')) * 1000000
                    + CASE substr(NEW.at, 20, 1) WHEN '.' THEN CAST(round(substr(NEW.at, 20) * 1e6) AS INTEGER) ELSE 0 END, t.now),
           t.now, NEW.payload, CAST(CASE WHEN t.id_path IS NOT NULL THEN json_extract(NEW.payload, t.id_path) END AS TEXT)
    FROM tickhost_named_trigger t WHERE t.team = coalesce(NEW.team, 'default') AND t.plugin = NEW.plugin AND t."trigger" = NEW.name;
END
;
CREATE TRIGGER tickhost_store INSTEAD OF INSERT ON tickhost_admitted
WHEN NOT EXISTS (SELECT 1 FROM tickhost_idempotency WHERE scope = 'event' AND owner_id = NEW.trigger_id AND key = NEW.id AND expires_at > NEW.now)
BEGIN
    DELETE FROM tickhost_idempotency WHERE scope = 'event' AND owner_id = NEW.trigger_id AND key = NEW.id;
    INSERT INTO tickhost_idempotency (scope, owner_id, key, expires_at)
    SELECT 'event', NEW.trigger_id, NEW.id, NEW.now + 604800000000 WHERE NEW.id IS NOT NULL;
    DELETE FROM tickhost_task WHERE NEW.is_timer AND trigger_id = NEW.trigger_id AND is_timer AND key = NEW.key;
    -- The key's delayed events whose time has come go first.
    INSERT INTO tickhost_task (trigger_id, scheduled_at, state, key, payload)
    SELECT trigger_id, scheduled_at, 'queued', key, payload FROM tickhost_task
    WHERE trigger_id = NEW.trigger_id AND state = 'delayed' AND key = NEW.key AND due_at <= NEW.now ORDER BY scheduled_at, id;
    DELETE FROM tickhost_task WHERE trigger_id = NEW.trigger_id AND state = 'delayed' AND key = NEW.key AND due_at <= NEW.now;
    INSERT INTO tickhost_task (trigger_id, is_timer, key, scheduled_at, payload, state, due_at)
    SELECT NEW.trigger_id, NEW.is_timer, NEW.key, NEW.due, NEW.payload, state, CASE WHEN state <> 'queued' THEN NEW.due END
    FROM (SELECT CASE WHEN NEW.is_timer OR NEW.key IS NULL THEN 'pending' WHEN NEW.due > NEW.now THEN 'delayed' ELSE 'queued' END AS state);
    UPDATE tickhost_bell SET rings = rings + 1;
END
;
CREATE TRIGGER tickhost_cancel_timer INSTEAD OF DELETE ON tickhost_timer BEGIN
    INSERT INTO tickhost_run (trigger_id, version_id, scheduled_at, due_at, started_at, ended_at, tasks, succeeded, outcome, reason, keys, failures)
    SELECT t.id, t.active_version, task.scheduled_at, task.scheduled_at, t.now, t.now, 1, 0, 'cancelled', 'the timer was cancelled', json_array(task.key), '[]'
    FROM tickhost_named_trigger t JOIN tickhost_task task ON task.trigger_id = t.id AND task.is_timer AND task.key = OLD.key
    WHERE t.team = OLD.team AND t.plugin = OLD.plugin AND t."trigger" = OLD."trigger";
    DELETE FROM tickhost_task WHERE is_timer AND key = OLD.key
        AND trigger_id = (SELECT id FROM tickhost_named_trigger WHERE team = OLD.team AND plugin = OLD.plugin AND "trigger" = OLD."trigger");
END;
