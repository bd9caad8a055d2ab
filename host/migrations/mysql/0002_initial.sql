-- The PostgreSQL migrations explain the tables.
--
-- Names and keys are `varbinary`, because every collation that both servers have takes some different texts for one.
-- There are no foreign keys, whose checks would wait for the locks by which hosts take turns.

CREATE TABLE tickhost_team (
    id     bigint AUTO_INCREMENT PRIMARY KEY,
    name   varbinary(255) NOT NULL UNIQUE,
    grants longtext NOT NULL DEFAULT ('{"tables":{}}')
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE tickhost_token (
    name       varbinary(255) PRIMARY KEY,
    hash       varbinary(64) NOT NULL UNIQUE,
    role       varbinary(16) NOT NULL,
    team_id    bigint,
    trigger_id bigint,
    created_at bigint NOT NULL,
    expires_at bigint
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE tickhost_sign_in (
    hash       varbinary(64) PRIMARY KEY,
    token_hash varbinary(64) NOT NULL,
    expires_at bigint NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE tickhost_host (
    name       varbinary(512) PRIMARY KEY,
    version    text NOT NULL,
    started_at bigint NOT NULL,
    seen_at    bigint NOT NULL,
    lapsed     boolean NOT NULL DEFAULT false
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE tickhost_audit (
    id      bigint AUTO_INCREMENT PRIMARY KEY,
    at      bigint NOT NULL,
    actor   varbinary(255) NOT NULL,
    action  varbinary(64) NOT NULL,
    team_id bigint,
    subject text NOT NULL,
    detail  longtext NOT NULL,
    INDEX by_team (team_id, id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE tickhost_plugin (
    id              bigint AUTO_INCREMENT PRIMARY KEY,
    team_id         bigint NOT NULL,
    name            varbinary(255) NOT NULL,
    active_version  bigint,
    waiting_version bigint,
    earlier_version bigint,
    disabled_by     varbinary(16),
    revision        bigint NOT NULL DEFAULT 1,
    UNIQUE (team_id, name)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE tickhost_version (
    id          bigint AUTO_INCREMENT PRIMARY KEY,
    plugin_id   bigint NOT NULL,
    digest      varbinary(64) NOT NULL,
    manifest    longtext NOT NULL,
    uploaded_at bigint NOT NULL,
    component   longblob NOT NULL,
    UNIQUE (plugin_id, digest)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE tickhost_component_part (
    version_id bigint NOT NULL,
    place      integer NOT NULL,
    bytes      longblob NOT NULL,
    PRIMARY KEY (version_id, place)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE tickhost_setting (
    plugin_id bigint NOT NULL,
    name      varbinary(255) NOT NULL,
    value     longtext NOT NULL,
    sealed    boolean NOT NULL,
    PRIMARY KEY (plugin_id, name)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE tickhost_trigger (
    id              bigint AUTO_INCREMENT PRIMARY KEY,
    plugin_id       bigint NOT NULL,
    name            varbinary(255) NOT NULL,
    revision        bigint NOT NULL DEFAULT 1,
    declared        longtext NOT NULL,
    overrides       longtext NOT NULL,
    retired         boolean NOT NULL DEFAULT false,
    `cursor`        bigint,
    rest_until      bigint,
    forgotten_until bigint,
    edited_at       bigint NOT NULL,
    backfilled      bigint NOT NULL DEFAULT 0,
    checkpoint      longtext,
    old_rows        bigint,
    kind            varbinary(16) NOT NULL,
    order_path      text,
    id_path         text,
    guarded         boolean NOT NULL DEFAULT true,
    UNIQUE (plugin_id, name),
    -- Whatever adds tasks shares a lock on the trigger's entry here, which holds up only a removal.
    -- The first column keeps the planner from using this index for an update by id.
    INDEX guard (guarded, id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE tickhost_task (
    id           bigint AUTO_INCREMENT PRIMARY KEY,
    trigger_id   bigint NOT NULL,
    scheduled_at bigint NOT NULL,
    due_at       bigint,
    planned_at   bigint,
    attempts     integer NOT NULL DEFAULT 0,
    setbacks     integer NOT NULL DEFAULT 0,
    batch_limit  integer,
    is_timer     boolean,
    state        varbinary(16) NOT NULL,
    `key`        varbinary(2600),
    payload      longtext,
    error        text,
    checkpoint   longtext,
    trace        text,
    INDEX by_due (trigger_id, due_at, id),
    INDEX by_key (trigger_id, state, `key`, id),
    INDEX by_state_and_due (trigger_id, state, due_at, id),
    INDEX timer (trigger_id, is_timer, `key`)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

-- See store/work/timer_key.rs.
CREATE TABLE tickhost_timer_key (
    trigger_id bigint NOT NULL,
    `key`      varbinary(512) NOT NULL,
    task_id    bigint,
    check_at   bigint NOT NULL,
    PRIMARY KEY (trigger_id, `key`),
    INDEX by_check (check_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE tickhost_lease (
    token      bigint AUTO_INCREMENT PRIMARY KEY,
    trigger_id bigint NOT NULL,
    taken_at   bigint NOT NULL,
    expires_at bigint NOT NULL,
    host       text NOT NULL,
    held       longtext NOT NULL,
    log        longtext,
    INDEX by_trigger (trigger_id, token)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE tickhost_run (
    id           bigint AUTO_INCREMENT PRIMARY KEY,
    trigger_id   bigint NOT NULL,
    version_id   bigint NOT NULL,
    scheduled_at bigint NOT NULL,
    due_at       bigint NOT NULL,
    started_at   bigint NOT NULL,
    ended_at     bigint NOT NULL,
    tasks        bigint NOT NULL,
    succeeded    bigint NOT NULL,
    outcome      varbinary(16) NOT NULL,
    reason       longtext,
    `keys`       longtext NOT NULL,
    failures     longtext NOT NULL,
    log          longtext,
    INDEX by_trigger (trigger_id, id),
    INDEX by_outcome (trigger_id, outcome, id),
    INDEX by_age (ended_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE tickhost_idempotency (
    scope      varbinary(16) NOT NULL,
    owner_id   bigint NOT NULL,
    `key`      varbinary(1024) NOT NULL,
    expires_at bigint,
    digest     text,
    PRIMARY KEY (scope, owner_id, `key`),
    INDEX by_expiry (expires_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE tickhost_state (
    plugin_id bigint NOT NULL,
    `key`     varbinary(1024) NOT NULL,
    value     longtext NOT NULL,
    PRIMARY KEY (plugin_id, `key`)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE tickhost_time_column (
    table_name  varbinary(256) NOT NULL,
    column_name varbinary(256) NOT NULL,
    format      varbinary(255) NOT NULL,
    PRIMARY KEY (table_name, column_name)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE tickhost_deployment (
    id           varbinary(64) PRIMARY KEY,
    upgraded_at  bigint NOT NULL,
    last_trigger bigint NOT NULL,
    last_task    bigint NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE tickhost_removed (
    kind varbinary(16) NOT NULL,
    id   bigint NOT NULL,
    PRIMARY KEY (kind, id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

-- See db/mysql/wake_up.rs.
CREATE TABLE tickhost_wake_up (
    id bigint AUTO_INCREMENT PRIMARY KEY
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;


-- These commit together with the note that the migration is complete.
START TRANSACTION;
INSERT INTO tickhost_team (name) VALUES ('default');
INSERT INTO tickhost_deployment VALUES (uuid(), TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)), 0, 0)
