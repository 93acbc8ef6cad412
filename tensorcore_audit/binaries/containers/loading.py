"""Which build of a kernel the driver would load."""

from typing import NamedTuple

from tensorcore_audit.binaries.containers.fatbin import Bundle, Image
from tensorcore_audit.model.architectures import RENAMED
from tensorcore_audit.model.targets import Target

OLDEST_ASSEMBLED = 75  # CUDA 13 dropped everything before Turing


class Choice(NamedTuple):
    image: Image
    arch: str  # of the machine code; PTX is assembled for it
    ptx: Image | None  # what the code was assembled from, if that is at hand


def _family(sm: int) -> int:
    return RENAMED.get(sm, sm) // 10


def runs_on(image: Image, sm: int) -> bool:
    if image.kind == "ir" or image.sm > sm:
        return False
    if image.suffix == "a":
        return image.sm == sm
    return _family(image.sm) == _family(sm) or (image.kind == "ptx" and not image.suffix)


def _choice(image: Image, bundle: Bundle, sm: int) -> Choice:
    if image.kind == "ptx":
        return Choice(image, f"sm_{max(sm, OLDEST_ASSEMBLED)}{image.suffix}", image)
    twin = next((each for each in bundle if each.kind == "ptx" and each.arch == image.arch), None)
    return Choice(image, image.arch, twin)


def _every_architecture(bundle: Bundle) -> list[Choice]:
    compiled = {image.arch for image in bundle if image.kind == "cubin"}
    return [
        _choice(image, bundle, image.sm)
        for image in bundle
        if image.kind == "cubin" or (image.kind == "ptx" and image.arch not in compiled)
    ]


def _is_usable(image: Image, sm: int) -> bool:
    return runs_on(image, sm) and (image.kind == "cubin" or sm >= OLDEST_ASSEMBLED)


def _preference(image: Image) -> tuple[bool, int, str]:
    return image.kind == "cubin", image.sm, image.suffix


def choose(bundle: Bundle, target: Target | None) -> list[Choice]:
    """The best compatible cubin, else the newest PTX. With no target, every architecture."""
    if target is None:
        return _every_architecture(bundle)
    usable = [image for image in bundle if _is_usable(image, target.sm)]
    best = max(map(_preference, usable), default=None)
    return [_choice(image, bundle, target.sm) for image in usable if _preference(image) == best]
