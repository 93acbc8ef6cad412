"""Which build of a kernel the driver would load."""

from typing import NamedTuple

from tensorcore_audit.binaries.containers.fatbin import Bundle, Image
from tensorcore_audit.model.targets import Target

OLDEST_ASSEMBLED = 75  # CUDA 13 dropped everything before Turing


class Choice(NamedTuple):
    image: Image
    arch: str  # of the machine code; PTX is assembled for it
    ptx: Image | None  # what the code was assembled from, if that is at hand


def runs_on(image: Image, sm: int) -> bool:
    if image.kind == "ir" or image.sm > sm:
        return False
    if image.suffix == "a":
        return image.sm == sm
    return image.sm // 10 == sm // 10 or (image.kind == "ptx" and not image.suffix)


def _choice(image: Image, bundle: Bundle, sm: int) -> Choice:
    if image.kind == "ptx":
        return Choice(image, f"sm_{max(sm, OLDEST_ASSEMBLED)}{image.suffix}", image)
    twin = next((each for each in bundle if each.kind == "ptx" and each.arch == image.arch), None)
    return Choice(image, image.arch, twin)


def choose(bundle: Bundle, target: Target | None) -> list[Choice]:
    """The best compatible cubin, else the newest PTX. With no target, every architecture."""
    if target is None:
        compiled = {image.arch for image in bundle if image.kind == "cubin"}
        listed = [
            each
            for each in bundle
            if each.kind == "cubin" or (each.kind == "ptx" and each.arch not in compiled)
        ]
        return [_choice(image, bundle, image.sm) for image in listed]
    usable = [
        image
        for image in bundle
        if runs_on(image, target.sm) and (image.kind == "cubin" or target.sm >= OLDEST_ASSEMBLED)
    ]
    rank = {(image.kind == "cubin", image.sm, bool(image.suffix), image.arch, image.kind) for image in usable}
    best = [image for image in usable if (image.arch, image.kind) == max(rank)[3:]]
    return [_choice(image, bundle, target.sm) for image in best]
