"""Values that plans and exemptions write the same way."""

import re
from collections.abc import Collection
from typing import Annotated

from msgspec import Meta

from tensorcore_audit.model import limits
from tensorcore_audit.model.problems import did_you_mean
from tensorcore_audit.model.sizes import Rows

Positive = Annotated[int, Meta(ge=1, le=limits.SIZE)]
Text = Annotated[str, Meta(min_length=1)]
RowsValue = Positive | Annotated[list[Positive], Meta(min_length=1, extra_json_schema={"maxItems": 2})]
Texts = Text | Annotated[list[Text], Meta(min_length=1)]


def as_tuple(value: str | list[str] | None) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value or ())


def parse_rows(value: int | list[int]) -> Rows:
    ends = [value] if isinstance(value, int) else value
    if len(ends) > 2:
        raise ValueError(f"rows is one number or [first, last]; write rows = [{min(ends)}, {max(ends)}]")
    if ends[0] > ends[-1]:
        raise ValueError(f"rows = {ends} matches nothing; write rows = {ends[::-1]}")
    return Rows(ends[0], ends[-1])


def parse_choice(what: str, value: str, choices: Collection[str]) -> str:
    choice = re.sub(r"[\s-]", "_", value.strip().lower())
    if choice not in choices:
        hint = did_you_mean(choice, choices) or f"; use one of {', '.join(choices)}"
        raise ValueError(f'unknown {what} "{value}"{hint}')
    return choice
