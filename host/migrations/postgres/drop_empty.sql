-- Drops the views and functions of every format, before empty tables are made afresh.
-- Nothing cascades, so anything of the application's that depends on them makes this fail.
DROP VIEW IF EXISTS tickhost.event, tickhost.timer;
DROP FUNCTION IF EXISTS tickhost.add_event, tickhost.set_timer, tickhost.cancel_timer, tickhost.admit, tickhost.key_at,
    tickhost.replace_non_text, tickhost.keep_trigger, tickhost.close_trigger, tickhost.check_session, tickhost.as_text,
    tickhost.follow, tickhost.instant, tickhost.micros;
DROP VIEW IF EXISTS tickhost.named_trigger;
