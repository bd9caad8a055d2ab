-- These commit together with the note that the migration is complete.
START TRANSACTION;
INSERT INTO tickhost_team (name) VALUES ('default');
INSERT INTO tickhost_deployment VALUES (uuid(), TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)), 0, 0)
