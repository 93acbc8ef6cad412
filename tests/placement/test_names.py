"""Every name rule, on a kernel name seen in a real library, its source or a recording of it."""

import csv
from pathlib import Path

import pytest

from tensorcore_audit.placement.names.lookup import CATCH_ALL_RULES, NAME_RULES, name_facts
from tests.inputs.recordings import call, nsys_summary, trace
from tests.support import check

with Path(__file__).with_name("kernel_names.tsv").open(encoding="utf-8") as table:
    ROWS = list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))


@pytest.mark.parametrize("target", sorted({row["target"] for row in ROWS}))
def test_real_names_get_their_unit(target):
    rows = [row for row in ROWS if row["target"] == target]
    ops = check(nsys_summary(*((row["name"], 1, 1000) for row in rows)), "--target", target).json["ops"]
    assert [(op["kernels"][0]["name"], op["kernels"][0]["unit"]) for op in ops] == [
        (row["name"], row["unit"]) for row in rows
    ]


def test_each_name_is_placed_by_its_own_library():
    assert [name_facts(row["name"]).rule.library for row in ROWS] == [row["library"] for row in ROWS]


def test_every_rule_wins_for_some_real_name():
    winners = {name_facts(row["name"]).rule for row in ROWS}
    assert [rule.pattern for rule in (*NAME_RULES, *CATCH_ALL_RULES) if rule not in winners] == []


@pytest.mark.parametrize("name", ["void ", "()", "<>", "::"])
def test_a_name_with_no_function_in_it_is_unknown(name):
    assert check(trace(call(None, name))).json["ops"][0]["cause"] == "unrecognised-kernel"
