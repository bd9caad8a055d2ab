-- The plugin also reads `auction`, which comes with auction-close.
CREATE TABLE settlement (
    id            INTEGER PRIMARY KEY,
    business_date DATE NOT NULL UNIQUE,
    auctions      INTEGER NOT NULL,
    total         INTEGER NOT NULL
);
