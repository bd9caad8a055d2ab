CREATE TYPE "SeatStatus" AS ENUM ('AVAILABLE', 'HELD', 'SOLD');
CREATE TYPE "HoldStatus" AS ENUM ('ACTIVE', 'CONFIRMED', 'EXPIRED');

CREATE TABLE seat (id serial PRIMARY KEY, label varchar(8), status "SeatStatus" NOT NULL);
CREATE TABLE hold (id bigserial PRIMARY KEY, session uuid, seat_id integer NOT NULL, status "HoldStatus" NOT NULL DEFAULT 'ACTIVE', expires_at timestamp(6) NOT NULL);
CREATE INDEX ON hold (status, expires_at);
CREATE INDEX ON hold (seat_id);
