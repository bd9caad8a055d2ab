CREATE TABLE `auction` (
    `id`            bigint NOT NULL AUTO_INCREMENT PRIMARY KEY,
    `title`         varchar(255) NOT NULL DEFAULT '',
    `status`        enum('DRAFT', 'FAIL', 'ONGOING', 'RESULT_PENDING', 'WON') NOT NULL DEFAULT 'ONGOING',
    `end_at`        datetime(6),
    `reserve_price` decimal(38, 2),
    `winner_id`     int unsigned,
    `final_price`   decimal(38, 2),
    `version`       int NOT NULL DEFAULT 0,
    `deleted_at`    datetime(6),
    KEY `by_end` (`status`, `end_at`)
) DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_unicode_ci;

CREATE TABLE `bid` (
    `id`         int unsigned NOT NULL AUTO_INCREMENT PRIMARY KEY,
    `auction_id` bigint NOT NULL,
    `bidder_id`  int unsigned NOT NULL,
    `price`      int NOT NULL,
    `status`     enum('PLACED', 'WITHDRAWN', 'WON') NOT NULL DEFAULT 'PLACED',
    `created_at` datetime(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6),
    `address`    char(39),
    KEY `by_auction` (`auction_id`)
) DEFAULT CHARSET = latin1;

CREATE TABLE `winning_bid` (`id` bigint NOT NULL AUTO_INCREMENT PRIMARY KEY, `auction_id` bigint, `bid_id` int unsigned, `bidder_id` int unsigned, `price` decimal(38, 2), `paid` bit(1) NOT NULL DEFAULT b'0');
CREATE TABLE `user_schedule` (`id` binary(16) NOT NULL DEFAULT (unhex(replace(uuid(), '-', ''))) PRIMARY KEY, `user_id` int unsigned, `auction_id` bigint, `note` longtext);
