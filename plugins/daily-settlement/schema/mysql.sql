-- The plugin also reads `auction`, which comes with auction-close.
CREATE TABLE settlement (
    id            bigint AUTO_INCREMENT PRIMARY KEY,
    business_date date NOT NULL UNIQUE,
    auctions      bigint NOT NULL,
    total         bigint NOT NULL
);
