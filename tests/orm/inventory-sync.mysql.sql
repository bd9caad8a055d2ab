CREATE TABLE `inventory` (
    `id`          bigint NOT NULL AUTO_INCREMENT PRIMARY KEY,
    `property_id` int NOT NULL,
    `room_id`     int NOT NULL,
    `stay_date`   date NOT NULL,
    `price`       decimal(12, 2) NOT NULL CHECK (`price` >= 0),
    `stock`       smallint unsigned NOT NULL,
    `currency`    char(3) NOT NULL DEFAULT 'KRW',
    `updated_at`  datetime(6) NOT NULL,
    UNIQUE (`stay_date`, `property_id`, `room_id`)
);
