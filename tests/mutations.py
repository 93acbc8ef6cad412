"""Damages one file in many seeded ways, and prints the exit codes and each run that crashed.

Run as `python -m tests.mutations ROUNDS FILE ARGUMENT...`, so that the memory cap and a hang
hit a process of its own.
"""

import faulthandler
import io
import json
import random
import resource
import sys
import tomllib
import zipfile
from collections import Counter
from pathlib import Path

import tomlkit

from tests.support import tca

MEMORY_CAP, SECONDS_PER_RUN = 2 << 30, 120
WRONG_VALUES = [True, -1, 0, 2**62, 1.5, 1e308, "", "x\0", [], [[]], [-1, "x"], {}, {"x": 1}]
WRONG_CELLS = [b"", b"-1", b"nan", b"1e999", b"9" * 400, b"x", b'"']


def truncated(data, rng):
    return data[: rng.randrange(len(data))]


def flipped(data, rng):
    damaged = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 8))):
        damaged[rng.randrange(len(damaged))] ^= rng.choice((1, 2, 4, 8, 16, 32, 64, 128, 255))
    return bytes(damaged)


def _slots(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ():
        yield tree, key
        yield from _slots(tree[key])


def _retyped(tree, rng, values):
    parent, key = rng.choice(list(_slots(tree)))
    parent[key] = rng.choice(values)
    if rng.random() < 0.15:
        del parent[key]
    return tree


def retyped_json(data, rng):
    return json.dumps(_retyped(json.loads(data), rng, [None, 10**400, *WRONG_VALUES])).encode()


def retyped_toml(data, rng):
    return tomlkit.dumps(_retyped(tomllib.loads(data.decode()), rng, WRONG_VALUES)).encode()


def retyped_csv(data, rng):
    pieces = data.split(b'"')
    pieces[rng.randrange(1, len(pieces), 2)] = rng.choice(WRONG_CELLS)
    return b'"'.join(pieces)


def retyped_pt2(data, rng):
    damaged = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(damaged, "w") as new:
        for member in old.infolist():
            new.writestr(member, retyped_json(old.read(member), rng))
    return damaged.getvalue()


RETYPED = {".json": retyped_json, ".toml": retyped_toml, ".csv": retyped_csv, ".pt2": retyped_pt2}


def main(rounds, name, *args):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    path, codes, crashes = Path(name), Counter(), []
    original, retyped = path.read_bytes(), RETYPED.get(path.suffix, flipped)
    for seed in range(int(rounds)):
        mutate = (truncated, flipped, retyped, retyped)[seed % 4]
        path.unlink()  # the last run may still have it mapped
        path.write_bytes(mutate(original, random.Random(seed)))
        faulthandler.dump_traceback_later(SECONDS_PER_RUN, exit=True, file=sys.__stderr__)
        try:
            result = tca(*args)
            assert "out of memory" not in result.err, result.err
            assert result.code != 2 or "error[" in result.err, result.text
            codes[result.code] += 1
        except Exception as error:
            crashes.append(f"seed {seed}, {mutate.__name__}: {error!r}")
    print(json.dumps({"codes": list(codes), "crashes": crashes}))


if __name__ == "__main__":
    main(*sys.argv[1:])
