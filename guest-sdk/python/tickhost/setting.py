"""Values that a plugin's team provides."""

from dataclasses import KW_ONLY, dataclass

from wit_world.imports import settings

from .errors import Retry, call_host


@dataclass(frozen=True)
class Setting:
    """Declare it with `Plugin(settings=…)`."""

    name: str
    description: str
    _: KW_ONLY
    default: str | None = None
    secret: bool = False
    """It is stored encrypted, never shown, and masked in logs and errors."""
    url: bool = False
    """Requests and messages may go to its origin."""

    def get(self) -> str | None:
        """The value that the team has set, or else the default."""
        return call_host(settings.get, self.name)

    def require(self) -> str:
        """As `get`, but the task is retried while there is no value."""
        if (value := self.get()) is None:
            raise Retry(f"setting `{self.name}` has no value")
        return value
