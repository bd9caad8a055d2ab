-- What an earlier version of the plugin has stored after settling 2 January in UTC.
INSERT INTO tickhost_state (plugin_id, `key`, value)
VALUES (1, 'last', '{"day":"2030-01-02","zone":"UTC","end":"2030-01-03T00:00:00Z"}');
