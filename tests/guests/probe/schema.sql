-- Appending is not idempotent, so any effect that commits twice shows.
CREATE TABLE ledger (id SERIAL_KEY, entry text NOT NULL CHECK (entry <> 'refused'), secret text);
CREATE TABLE gate (name text PRIMARY KEY);
CREATE TABLE account (id bigint PRIMARY KEY, status text NOT NULL DEFAULT 'OPEN', balance bigint NOT NULL DEFAULT 0);
CREATE TABLE reminder (
    id bigint PRIMARY KEY,
    status text NOT NULL DEFAULT 'OPEN',
    due_at timestamptz,
    script text NOT NULL DEFAULT '[]'
);
CREATE INDEX reminder_by_due ON reminder (due_at);
