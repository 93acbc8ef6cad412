"""What decides an attention call's backend, beside its sizes and dtype."""

from typing import Literal, get_args

from msgspec import Struct

Backend = Literal["flash", "efficient", "cudnn", "math"]
Form = Literal["three-dimensions", "one-key-head", "irregular", "strided-mask"]


class Sdpa(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    form: Form | None = None  # how its operands differ from four dense dimensions
    backends: tuple[Backend, ...] = get_args(Backend)  # that are switched on
