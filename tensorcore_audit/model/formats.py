"""What a kind of input can show. Later stages ask these questions, and never for a format's name."""

from msgspec import Struct


class InputFormat(Struct, frozen=True, kw_only=True):
    """Nothing has a default, so that a new reader answers each question on purpose."""

    name: str  # as reports give it
    shows_kernels: bool  # if not, every verdict is a prediction, which needs a target
    shows_shapes: bool
    shows_times: bool
    shows_sites: bool  # if not, each kernel is its own site
    is_recording: bool  # the kernels ran, so the GPU and the settings are what they were
    is_hand_written: bool  # its sites and rows are the author's word, and one site may list several routes
    absent_kernel_is_gap: bool  # if not, a contraction with no kernels is a library call, placed by rule
