CREATE TABLE "seat" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "label" varchar(8), "status" varchar(20) NOT NULL);
CREATE TABLE "hold" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "session" char(32), "seat_id" integer NOT NULL, "status" varchar(20) NOT NULL DEFAULT 'ACTIVE', "expires_at" datetime(6) NOT NULL);
CREATE INDEX "index_hold_on_status_and_expires_at" ON "hold" ("status", "expires_at");
CREATE INDEX "index_hold_on_seat_id" ON "hold" ("seat_id");
