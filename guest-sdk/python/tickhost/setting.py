"""Values that a plugin's team provides."""

from dataclasses import KW_ONLY, dataclass

from wit_world.imports import settings

from .errors import Retry, call_host


@dataclass(frozen=True)
class Setting:
    """A value that the team sets through the API. Declare it with `Plugin(settings=…)`."""

    name: str
    description: str
    _: KW_ONLY
    default: str | None = None
    secret: bool = False
    """The value is stored encrypted, never shown, and masked in logs and errors."""
    url: bool = False
    """The value is a URL, and requests and messages may go to its origin."""

    def get(self) -> str | None:
        """The value that the team has set, or else the default."""
        return call_host(settings.get, self.name)

    def require(self) -> str:
        """The setting's value. The task is retried while there is none."""
        if (value := self.get()) is None:
            raise Retry(f"setting `{self.name}` has no value")
        return value
