"""Python's values and calls, to and from the JSON that the gate judges."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import inspect
import math
import os
import uuid
from collections.abc import Callable, Collection, Mapping
from typing import Any

# Unfit is raised for a value that has no JSON form, or contains itself.
Unfit = (TypeError, ValueError, RecursionError)

# These are their own JSON form. Sparing each a call matters in a large result.
_PLAIN = frozenset({str, int, bool, type(None)})


def to_json(value: Any) -> Any:
    """There is no fallback to str(): it could hide from the gate what the tool goes on to use."""
    if isinstance(value, enum.Enum):
        return to_json(value.value)
    if value is None or isinstance(value, (str, int)) or isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, (dict, Mapping)):
        members = {
            key if type(key) is str else str(to_json(key)): member if type(member) in _PLAIN else to_json(member)
            for key, member in value.items()
        }
        if len(members) != len(value):
            raise ValueError("two keys of a mapping have the same JSON form")
        return members
    if isinstance(value, list | tuple | set | frozenset):
        return [to_json(item) for item in value]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, decimal.Decimal | uuid.UUID):
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if dataclasses.is_dataclass(value):
        return {f.name: to_json(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if hasattr(value, "model_dump"):
        if _hides(value):
            raise TypeError(f"this {type(value).__name__} has a secret or excluded field, which the gate would not see")
        return to_json(value.model_dump(mode="json"))
    raise TypeError(f"this {type(value).__name__} has no JSON form")


def _hides(value: Any) -> bool:
    """Report whether a pydantic model holds anything that its dump leaves out or blanks."""
    if hasattr(value, "model_dump"):
        excluded = any(field.exclude for field in type(value).model_fields.values())
        return excluded or _hides(dict(value))
    if isinstance(value, Mapping):
        return any(map(_hides, value.values()))
    if isinstance(value, list | tuple | set | frozenset):
        return any(map(_hides, value))
    return hasattr(value, "get_secret_value")


def _like(old: Any, new: Any) -> Any:
    """Return new, in the type of the value that it replaces."""
    if to_json(old) == new:
        return old
    if new is None:
        return None
    if hasattr(old, "model_validate"):
        return old.model_validate(new)
    if dataclasses.is_dataclass(old):
        kind: Any = type(old)
        return kind(**{name: _like(getattr(old, name, None), member) for name, member in dict(new).items()})
    if isinstance(old, datetime.date | datetime.time):
        return old.fromisoformat(new)
    if isinstance(old, enum.Enum | decimal.Decimal | uuid.UUID | os.PathLike):
        kind = type(old)
        return kind(new)
    return new


class Arguments:
    """One call's arguments by name, defaults included, since the tool runs with those too."""

    def __init__(self, function: Callable[..., Any], ignore: Collection[str], args: Any, kwargs: Any) -> None:
        signature = inspect.signature(function)
        self._bound = signature.bind(*args, **kwargs)
        self._bound.apply_defaults()
        self._rest = next((p.name for p in signature.parameters.values() if p.kind is p.VAR_KEYWORD), "")
        self._ignore = {*ignore, *{"self", "cls"}.intersection(list(signature.parameters)[:1])}
        named = {name: value for name, value in self._bound.arguments.items() if name != self._rest}
        self._named = set(named)
        self._given = dict(**named, **self._bound.arguments.get(self._rest, {}))

    def as_json(self) -> dict[str, Any]:
        return {name: to_json(value) for name, value in self._given.items() if name not in self._ignore}

    def judged(self, final: Mapping[str, Any]) -> inspect.BoundArguments:
        """Return what the gate let through, even if the caller has changed an argument while it was held."""
        if missing := self._named - self._ignore - set(final):
            raise TypeError(f"they lack {', '.join(sorted(missing))}")
        rest = {name: value for name, value in self._given.items() if name in self._ignore - self._named}
        for name, value in final.items():
            if name in self._ignore or name not in self._named and not self._rest:
                raise TypeError(f"it takes no {name}")
            (self._bound.arguments if name in self._named else rest)[name] = _like(self._given.get(name), value)
        if self._rest:
            self._bound.arguments[self._rest] = rest
        return self._bound
