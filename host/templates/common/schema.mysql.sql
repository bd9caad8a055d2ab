CREATE TABLE coupon (
    id          bigint PRIMARY KEY,
    status      varchar(20) NOT NULL DEFAULT 'OPEN',
    valid_until timestamp(6) NOT NULL
);

CREATE INDEX coupon_by_end ON coupon (status, valid_until);
