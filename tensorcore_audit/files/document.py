"""A hand-written TOML or JSON file, validated so that every mistake is reported with its line."""

import json
from collections.abc import Callable
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import tomli

from tensorcore_audit.files.lines import KeyPath, key_lines
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.graph import Location
from tensorcore_audit.model.problems import AuditError, Problem, did_you_mean, refusal

S = TypeVar("S", bound=msgspec.Struct)
T = TypeVar("T")

FORMAT_VERSION = 1


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(pairs)
    if len(table) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f'the key "{max(keys, key=keys.count)}" is given twice')
    return table


@cache
def _fields(shape: type[msgspec.Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(shape)}


class Document:
    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self.problems: list[Problem] = []
        try:
            is_json = text.lstrip().startswith("{")
            self.data: dict[str, Any] = (
                json.loads(text, object_pairs_hook=_unique_keys) if is_json else tomli.loads(text)
            )
        except (tomli.TOMLDecodeError, json.JSONDecodeError) as error:
            source_line = "".join(text.split("\n")[error.lineno - 1 : error.lineno]).strip()[:100]
            raise refusal(Code.BAD_SYNTAX, f"{error.msg}: {source_line}", path, error.lineno) from error
        except (ValueError, RecursionError) as error:
            raise refusal(Code.BAD_SYNTAX, str(error), path) from error
        self._lines = key_lines(text)
        version = self.data.get("version", FORMAT_VERSION)
        if version != FORMAT_VERSION or isinstance(version, bool):
            message = f"version = {version!r} is not known; this release reads version {FORMAT_VERSION}"
            raise refusal(Code.UNKNOWN_VERSION, message, path, self.line(("version",)))

    def line(self, at: KeyPath) -> int:
        return next((self._lines[at[:end]] for end in range(len(at), 0, -1) if at[:end] in self._lines), 1)

    def location(self, at: KeyPath) -> Location:
        return Location(str(self.path), self.line(at))

    def complain(self, at: KeyPath, message: str, code: Code = Code.BAD_VALUE) -> None:
        self.problems.append(Problem.of(code, message, self.path, self.line(at)))

    def raise_if_invalid(self) -> None:
        if self.problems:
            raise AuditError(*sorted(self.problems, key=lambda problem: problem.line or 0))

    def parsed(self, at: KeyPath, parse: Callable[[Any], T], value: object) -> T | None:
        """Apply a parser that raises ValueError to a value that may be absent."""
        try:
            return None if value is None else parse(value)
        except ValueError as error:
            self.complain(at, str(error))
            return None

    def table(self, at: KeyPath, shape: type[S], data: object, nested: tuple[str, ...] = ()) -> S:
        """Check each key on its own. A bad or missing value becomes None, so that checking can go on.

        Keys in `nested` hold tables, which the caller checks in turn.
        """
        fields = _fields(shape)
        values: dict[str, Any] = {field.name: None for field in fields.values() if field.required}
        if not isinstance(data, dict):
            self.complain(at, "expected a table")
            return shape(**values)
        for key, value in data.items():
            if key not in fields:
                hint = did_you_mean(key, fields) or f"; the keys here are {', '.join(fields)}"
                self.complain((*at, key), f'unknown key "{key}"{hint}', Code.UNKNOWN_KEY)
            elif key not in nested:
                try:
                    plain = value.isoformat() if isinstance(value, date) else value
                    values[fields[key].name] = msgspec.convert(plain, fields[key].type)
                except msgspec.ValidationError as error:
                    self.complain((*at, key), f"{key}: {error}")
        for key, field in fields.items():
            if field.required and key not in data:
                self.complain(at, f'"{key}" is required', Code.MISSING_KEY)
        return shape(**values)

    def valid_table(self, at: KeyPath, shape: type[S], data: object) -> S | None:
        """None where any key is at fault."""
        known = len(self.problems)
        table = self.table(at, shape, data)
        return table if len(self.problems) == known else None

    def table_at(self, at: KeyPath) -> dict[str, Any]:
        """As it was written, without defaults. Empty where something else stands there."""
        found: Any = self.data
        for step in at:
            found = found[step]
        return found if isinstance(found, dict) else {}

    def tables(self, key: str, shape: type[S], nested: tuple[str, ...] = ()) -> list[tuple[KeyPath, S]]:
        """The elements of a top-level array of tables."""
        items = self.data.get(key, [])
        if not isinstance(items, list):
            self.complain((key,), f"write [[{key}]], with two brackets, for each entry")
            return []
        return [
            ((key, index), self.table((key, index), shape, item, nested)) for index, item in enumerate(items)
        ]
