"""How an option is declared."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class ValueType:
    parse: Callable[[str, Any], Any]  # from the option's name and text, a Python value or JSON, to the stored form
    metavar: str = ""  # in the command's help; a switch has none
    to_json: Callable[[Any], Any] = lambda value: value
    spell: Callable[[Any], str] = str  # in a message
    unset: str = "auto"  # how a message spells None
    is_repeatable: bool = False
    is_choice: bool = False  # then `unset` is one more word that it takes


class Option(NamedTuple):
    name: str
    default: Any
    type: ValueType
    help: str
    is_adjustable: bool  # it alters no stored pixel and no id, so it may change without a rebuild

    def parse(self, value: Any) -> Any:
        is_word = value == self.type.unset and (value == "auto" or self.type.is_choice)
        is_unset = self.default is None and (value is None or is_word)
        return None if is_unset else self.type.parse(self.name, value)

    def to_json(self, value: Any) -> Any:
        return None if value is None else self.type.to_json(value)

    def spell(self, value: Any) -> str:
        return self.type.unset if value is None else self.type.spell(value)


def option(default: T, type: ValueType, help: str, adjustable: bool = False) -> T:
    """A field of `Settings`. A dataset that was built before the option existed gets the default."""
    return dataclasses.field(default=default, metadata={"type": type, "help": help, "is_adjustable": adjustable})


def options_of(settings_class: Any) -> dict[str, Option]:
    return {it.name: Option(it.name, it.default, **it.metadata) for it in dataclasses.fields(settings_class)}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
