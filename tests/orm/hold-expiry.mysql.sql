CREATE TABLE `seat` (`id` int unsigned NOT NULL AUTO_INCREMENT PRIMARY KEY, `label` varchar(8), `status` enum('AVAILABLE', 'HELD', 'SOLD') NOT NULL);
CREATE TABLE `hold` (`id` bigint unsigned NOT NULL AUTO_INCREMENT PRIMARY KEY, `session` binary(16), `seat_id` int unsigned NOT NULL, `status` enum('ACTIVE', 'CONFIRMED', 'EXPIRED') NOT NULL DEFAULT 'ACTIVE', `expires_at` datetime(6) NOT NULL);
CREATE INDEX `hold_status_expires_at_idx` ON `hold` (`status`, `expires_at`);
CREATE INDEX `hold_seat_id_idx` ON `hold` (`seat_id`);
