"""The application's names. To use the plugin on other tables, change them here."""

from datetime import datetime

from tickhost import Table


class Hold:
    TABLE = Table("hold")
    ID = TABLE.column("id", int)
    SEAT_ID = TABLE.column("seat_id", int)
    STATUS = TABLE.column("status", str)
    EXPIRES_AT = TABLE.column("expires_at", datetime)

    ACTIVE = "ACTIVE"
    EXPIRED = "EXPIRED"


class Seat:
    TABLE = Table("seat")
    ID = TABLE.column("id", int)
    STATUS = TABLE.column("status", str)

    HELD = "HELD"
    AVAILABLE = "AVAILABLE"
