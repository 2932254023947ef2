"""A `ConfigDict` that knows which of its values the user has set."""

from collections.abc import Collection, Mapping
from typing import Any, Self

from ml_collections import ConfigDict


class TrackedConfig(ConfigDict):
    """Shows every setting, but tells those that a preset filled in from those that were given.

    A value counts as given once it is assigned, even if it equals the preset's.
    """

    filled_in: dict[str, Any]  # the values that nobody has assigned
    unsets: Mapping[str, Mapping[str, Any]]  # for a key, the values that others take when it is assigned
    stored_presets: Mapping[str, Any]  # if the config comes from a run folder

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.remember(filled_in={}, unsets={}, stored_presets={})
        super().__init__(*args, **kwargs)

    @classmethod
    def of(cls, values: Mapping[str, Any], given: Collection[str]) -> Self:
        """Wraps `values`, of which the user chose those named in `given`."""
        config = cls()
        config.update(values)
        config.remember(filled_in={key: value for key, value in values.items() if key not in given})
        return config

    def remember(self, **attributes: Any) -> None:
        """Sets attributes of this class. A plain assignment would add keys to the config."""
        self.__dict__.update(attributes)

    def given(self) -> dict[str, Any]:
        """Returns the values that were assigned, or changed through a field reference."""
        return {key: value for key, value in self.items() if key not in self.filled_in or self.filled_in[key] != value}

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        self.filled_in.pop(key, None)
        for other, declared in self.unsets.get(key, {}).items():
            if other not in self.given():
                super().__setitem__(other, declared)
                self.filled_in[other] = declared

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.remember(
            filled_in=dict(state["filled_in"]), unsets=state["unsets"], stored_presets=state["stored_presets"]
        )
