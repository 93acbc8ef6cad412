"""Random plans and policies, judged by the gate and by a judge that tries every row."""

import random
from fnmatch import fnmatchcase

import pytest

from tests.inputs.documents import plan, policy
from tests.support import check, tca

SITES = ("l.0.a", "l.0.b", "l.1.a", "l.12.b", "h")
CAUSES = ("no-tile", "gemv", "dequant-gemv", "tf32-off")
ROUNDS = 50


def random_rows(rng):
    first = rng.choice((1, 1, 2, rng.randint(1, 30)))
    return [first, first + rng.choice((0, 3, rng.randint(0, 30)))]


def random_op(rng):
    op = {
        "site": rng.choice(SITES),
        "op": "linear",
        "dtype": rng.choice(("f16", "f32")),
        "rows": random_rows(rng),
    }
    op |= {"n": rng.choice((4, 64, 64, 128)), "k": 64, "count": rng.randint(1, 4)}
    return op | some(rng, {"weights": "s4", "mode": rng.choice(("p", "d"))})


def some(rng, options, chance=0.3):
    return {key: value for key, value in options.items() if rng.random() < chance}


def random_selectors(rng):
    rows = rng.choice(("*", "*", "1*", "*2", "1", str(rng.randint(1, 30))))
    options = {
        "rows": random_rows(rng),
        "shapes": [f"{rows}x{rng.choice(('*', 4, 64, '1*'))}x64" for _ in range(rng.randint(1, 2))],
        "dtypes": [rng.choice(("f16", "f32"))],
        "weights": [rng.choice(("s4", "f32"))],
        "modes": [rng.choice(("p", "d"))],
    }
    return {"sites": [rng.choice((*SITES, "*", "*", "l.*", "*.a"))]} | some(rng, options, 0.25)


def random_exemption(rng):
    caps = {"max_count": rng.randint(1, 5), "causes": rng.sample(CAUSES, 2)}
    kind = rng.choices(("backlog", "shape"), (12, 1))[0]
    return {"kind": kind, "reason": "r"} | random_selectors(rng) | some(rng, caps, 0.4)


def cause_at(op, m):
    """Where an A100 runs a PyTorch linear layer."""
    if op["n"] < 8:
        return "no-tile"
    if "weights" in op and m <= 16:
        return "dequant-gemv"
    if m == 1:
        return "gemv"
    return "tf32-off" if op["dtype"] == "f32" else None


def selects(entry, op, m, *, if_unknown):
    values = {
        "sites": op["site"],
        "dtypes": op["dtype"],
        "weights": op.get("weights", op["dtype"]),
        "modes": op.get("mode"),
        "shapes": f"{m}x{op['n']}x{op['k']}",
        "causes": cause_at(op, m),
    }
    first, last = entry.get("rows", (m, m))
    return first <= m <= last and all(
        if_unknown if value is None else any(fnmatchcase(value, pattern) for pattern in entry[key])
        for key, value in values.items()
        if key in entry
    )


def every_row(op):
    return range(op["rows"][0], op["rows"][1] + 1)


def judge_by_brute_force(ops, requirements, exemptions):
    """Each op's verdict and open rows, and whether the gate passes."""
    spent, verdicts, is_refuted = [0] * len(exemptions), [], False
    for op in ops:
        required = [
            m
            for m in every_row(op)
            if not requirements or any(selects(each, op, m, if_unknown=True) for each in requirements)
        ]
        calls = {m: op["count"] for m in required if cause_at(op, m)}
        for index, entry in sorted(enumerate(exemptions), key=lambda pair: "max_count" in pair[1]):
            rows = [m for m in calls if selects(entry, op, m, if_unknown=False)]
            if rows and entry["kind"] == "shape" and op["n"] >= 8:
                is_refuted = True
            elif rows:
                granted = min(max(calls[m] for m in rows), entry.get("max_count", 1000) - spent[index])
                spent[index] += granted
                calls |= {m: max(calls[m] - granted, 0) for m in rows}
        still_open = [m for m, left in calls.items() if left]
        verdicts.append(("violation" if still_open else "exempt" if calls else "ok", still_open))
    gates_something = not requirements or any(
        selects(each, op, m, if_unknown=True) for each in requirements for op in ops for m in every_row(op)
    )
    return verdicts, gates_something and not is_refuted, not any(rows for _, rows in verdicts)


def verdicts_of(report):
    def open_rows(op):
        ranges = op["violating_rows"] or [[op["m"], op["m"]]] * (op["verdict"] == "violation")
        return [m for first, last in ranges for m in range(first, last + 1)]

    return [(op["verdict"], open_rows(op)) for op in report["ops"]]


@pytest.mark.parametrize("seed", range(6))
def test_the_gate_baseline_and_prune_agree_with_a_judge_that_tries_every_row(seed):
    rng = random.Random(seed)
    for _ in range(ROUNDS):
        ops = [random_op(rng) for _ in range(rng.randint(1, 6))]
        requirements = [random_selectors(rng) for _ in range(rng.choice((0, 0, 1, 3)))]
        exemptions = [random_exemption(rng) for _ in range(rng.randint(0, 5))]
        path, text = plan(*ops), policy(*exemptions, require=requirements).read_text()
        expected, is_sound, is_covered = judge_by_brute_force(ops, requirements, exemptions)
        report = check(path).json
        assert (verdicts_of(report), report["passed"]) == (expected, is_sound and is_covered), (ops, text)

        assert tca("prune", path).code == 0
        pruned = check(path).json
        assert (verdicts_of(pruned), pruned["passed"]) == (expected, report["passed"]), (ops, text)

        assert tca("baseline", path).code == check(path).code == int(not is_sound), (ops, text)
