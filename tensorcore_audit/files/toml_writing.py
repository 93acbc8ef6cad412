"""Values as TOML, in which text stays text."""

import re
from collections.abc import Mapping
from typing import Any

import tomlkit

_LONGEST_LINE = 100


def toml_value(value: object) -> Any:
    if isinstance(value, str):  # tomlkit writes the escape character as \e, which TOML 1.0 lacks
        return tomlkit.value(
            re.sub(r"(\\\\)|\\e", lambda match: match[1] or r"\u001b", tomlkit.string(value).as_string())
        )
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(toml_value, value))
        return array.multiline(len(array) > 1 and len(array.as_string()) > _LONGEST_LINE)
    return tomlkit.item(value)


def entry_text(header: str, values: Mapping[str, object]) -> str:
    return f"{header}\n" + "".join(
        f"{key} = {toml_value(value).as_string()}\n" for key, value in values.items() if value is not None
    )
