"""One row for each GPU, or family of GPUs."""

from typing import NamedTuple


class Peaks(NamedTuple):
    """Published figures for the largest edition: dense TFLOP/s with fp32 accumulation, and GB/s."""

    fp32: float
    tf32: float | None
    f16: float
    s8: float | None
    bandwidth: float


class Gpu(NamedTuple):
    pattern: str  # over the lower-case words of a name; the matched words are the model's name
    sm: int
    peaks: Peaks | None = None
    tensor_cores: bool = True


_EDITION = r"( ti)?( super)?( d)?( laptop)?"
_PLAIN = r"(?! (ti|super|d|laptop)\b)"

# The first match wins.
GPUS = (
    Gpu(rf"gtx 16[356]0{_EDITION}|mx ?[45]50|t(400|500|550|600|1000|1200|2000)", 75, tensor_cores=False),
    Gpu(rf"gtx 10[5-8]0{_EDITION}|p4|p40|titan xp", 61, tensor_cores=False),
    Gpu("p100", 60, tensor_cores=False),
    Gpu("v100", 70, Peaks(15.7, None, 125, None, 900)),
    Gpu("v100s|gv100|titan v", 70),
    Gpu("xavier", 72),
    Gpu(r"rtx \d{3,4}( sff)? ada", 89),
    Gpu(r"rtx pro \d{3,4}d?", 120),
    Gpu("t4", 75, Peaks(8.1, None, 65, 130, 320)),
    Gpu(rf"t4g|rtx 20[678]0{_EDITION}|titan rtx|quadro rtx [3-8]000", 75),
    Gpu(r"rtx a\d{3,4}", 86),
    Gpu("a100", 80, Peaks(19.5, 156, 312, 624, 2039)),
    Gpu("a100x|a800|a30", 80),
    Gpu("a10", 86, Peaks(31.2, 62.5, 125, 250, 600)),
    Gpu(f"rtx 3090{_PLAIN}", 86, Peaks(35.6, 35.6, 71.2, 284, 936)),
    Gpu(rf"a10g|a40|a16|a2|rtx (2050|30[5-9]0){_EDITION}", 86),
    Gpu("orin", 87),
    Gpu("l4", 89, Peaks(30.3, 60, 121, 242, 300)),
    Gpu("l40s", 89, Peaks(91.6, 183, 362, 733, 864)),
    Gpu(f"rtx 4090{_PLAIN}", 89, Peaks(82.6, 82.6, 165.2, 660.6, 1008)),
    Gpu(rf"l40|l20|l2|rtx 40[5-9]0{_EDITION}", 89),
    Gpu("h100", 90, Peaks(66.9, 494.7, 989.4, 1978.9, 3350)),
    Gpu("h200", 90, Peaks(67, 494.5, 989, 1979, 4800)),
    Gpu("h800|h20|gh200", 90),
    Gpu("b200", 100, Peaks(75, 1100, 2250, 4500, 7700)),
    Gpu("b100|gb200", 100),
    Gpu("b300|gb300", 103),
    Gpu("thor", 110),
    Gpu(f"rtx 5090{_PLAIN}", 120, Peaks(104.8, 104.8, 209.5, 838, 1792)),
    Gpu(rf"rtx 50[5-9]0{_EDITION}", 120),
    Gpu("gb10|dgx spark", 121),
)
