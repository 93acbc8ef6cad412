"""The smallest PTX kernel that issues a given matrix instruction."""

import re

_BITS = {
    "f64": 64,
    "f32": 32,
    "tf32": 32,
    "s32": 32,
    "f16": 16,
    "bf16": 16,
    "s4": 4,
    "u4": 4,
    "e2m1": 4,
    "b1": 1,
}
_TYPE = re.compile(r"b?f16|t?f32|f64|s32|[su][48]|b1|e\dm\d")
_KERNEL = """
.visible .entry {name}(.param .u64 data) {{
  .reg .b64 %p, %l<160>; .reg .b32 %r<160>; .reg .pred %on;
  ld.param.u64 %p, [data];
  {loads}
  setp.ne.b32 %on, %r0, 0;
  {body}
  {stores}
  ret;
}}
"""


class _Registers:
    """Hands out registers, which the kernel loads before the instruction and stores after it."""

    def __init__(self):
        self.used = {"%r0": 32}

    def one(self, bits=32):
        name = f"%{'l' if bits == 64 else 'r'}{len(self.used)}"
        self.used[name] = bits
        return name

    def tile(self, elements, dtype, threads=32, bits=None):
        width = 64 if dtype == "f64" else 32
        count = elements * (bits or _BITS.get(dtype, 8)) // threads // width
        return "{" + ", ".join(self.one(width) for _ in range(count)) + "}"


def _warp_mma(text, registers, m, n, k, types):
    is_wmma, is_sparse = text.startswith("wmma"), ".sp" in text
    result, operand = types[0], "f16" if len(types) == 2 else types[1]
    threads = 8 if (m, n, k, operand) == (8, 8, 4, "f16") else 32
    bits = 8 if "f8f6f4" in text else None
    # A WMMA fragment of halves has one size whatever the tile.
    a, b = (512, 512) if is_wmma and operand == "f16" else (m * k // (1 + is_sparse), k * n)
    sums = registers.tile(m * n, result, threads)
    operands = [sums, *(registers.tile(each, operand, threads, bits) for each in (a, b)), sums]
    operands += [registers.one(), "0"] if is_sparse else []
    operands += [registers.one(), "{0, 0}", registers.one(), "{0, 0}"] if "block_scale" in text else []
    return f"{text} {', '.join(operands)};"


def _wgmma(text, note, registers, m, n, k, types):
    operands = [registers.tile(m * n, types[0], 128)]
    operands += [registers.tile(m * k, types[1], 128) if note else registers.one(64), registers.one(64)]
    operands += [registers.one(), "0"] if ".sp" in text else []
    operands += ["%on"] if types[0] == "s32" else ["%on", "1", "1"]
    operands += ["0"] * (1 if note else 2) if types[1] in ("f16", "bf16") else []
    wait = "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
    return f"wgmma.fence.sync.aligned; {text} {', '.join(operands)}; {wait}"


def _tcgen05(text, note, registers):
    def address():
        return f"[{registers.one()}]"

    operands = [address(), address() if note else registers.one(64), registers.one(64)]
    operands += [address()] if ".sp" in text else []
    operands += [registers.one(), *([address(), address()] if "block_scale" in text else []), "%on"]
    return f"{text} {', '.join(operands)};"


def kernel(name, instruction):
    """A note in brackets after the instruction puts its first operand in registers or tensor memory."""
    (text, _, note), registers = instruction.partition(" "), _Registers()
    if text.startswith("tcgen05"):
        body = _tcgen05(text, note, registers)
    else:
        sizes = map(int, re.search(r"m(\d+)n(\d+)k(\d+)", text).groups())
        types = list(filter(_TYPE.fullmatch, text.split(".")))
        is_group = text.startswith("wgmma")
        body = (
            _wgmma(text, note, registers, *sizes, types)
            if is_group
            else _warp_mma(text, registers, *sizes, types)
        )
    slots = [(each, bits, f"[%p+{8 * at}]") for at, (each, bits) in enumerate(registers.used.items())]
    return _KERNEL.format(
        name=name,
        loads=" ".join(f"ld.global.b{bits} {each}, {slot};" for each, bits, slot in slots),
        body=body,
        stores=" ".join(f"st.global.b{bits} {slot}, {each};" for each, bits, slot in slots),
    )


def module(arch, *kernels):
    return f".version 8.8\n.target {arch}\n.address_size 64\n{''.join(kernels)}"
