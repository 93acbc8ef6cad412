"""Plans and exemptions."""

import tomlkit

from tests.support import write


def linear(site="fc", **changes):
    """An fp32 library call, which PyTorch runs on CUDA cores. None drops a key."""
    op = {"site": site, "op": "linear", "dtype": "f32", "rows": 64, "n": 256, "k": 128} | changes
    return {key: value for key, value in op.items() if value is not None}


def plan(*ops, name="plan.toml", target="A100", **head):
    return write(name, tomlkit.dumps({"version": 1, "target": target, **head, "op": list(ops)}))


def backlog(**keys):
    return {"kind": "backlog", "reason": "Not ported yet."} | keys


def shape(**keys):
    return {"kind": "shape", "reason": "No tile to fill."} | keys


def declared(match, unit):
    return {"match": match, "unit": unit, "reason": "We wrote it."}


def policy(*exempt, require=(), kernel=(), budget=None, name="exemptions.toml"):
    tables = {"require": require, "exempt": exempt, "kernel": kernel}
    return write(
        name,
        tomlkit.dumps(
            {"version": 1}
            | ({"budget": budget} if budget else {})
            | {key: list(v) for key, v in tables.items() if v}
        ),
    )
