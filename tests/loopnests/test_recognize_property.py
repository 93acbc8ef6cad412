"""Random loop nests are run on the CPU. None that is accepted may differ from the matrix product."""

import ctypes
import random
import subprocess

import numpy as np
import pytest

from tests.doubles.cpu import HAVE_COMPILER
from tests.support import tca, write

NESTS = 400
MARGIN = 4096  # elements on each side of a matrix, which a mutated index stays within


class Nest:
    """Each choice is an equivalent spelling or, now and then, a mutation."""

    def __init__(self, rng):
        self.rng, self.is_mutated = rng, False
        self.sizes = dict(zip("MNK", (rng.randint(1, 6) for _ in range(3)), strict=True))
        self.size = {name: rng.choice([name, str(size)]) for name, size in self.sizes.items()}

    def pick(self, spellings, *mutations):
        mutates = bool(mutations) and self.rng.random() < 0.06
        self.is_mutated |= mutates
        return self.rng.choice(mutations if mutates else spellings)

    def loop(self, v, body):
        size = self.size[{"i": "M", "j": "N", "k": "K"}[v]]
        start = self.pick(["0"], "1", "-1", "M - N")
        test = self.pick(
            [f"{v} < {size}", f"{v} <= {size} - 1", f"{size} > {v}"],
            f"{v} <= {size}",
            f"{v} < {size} - 1",
            f"{v} < N",
            f"{v} < {size} && {v} < 2",
        )
        step = self.pick([f"{v}++", f"++{v}", f"{v} = {v} + 1"], f"{v} += 2", f"{v}++, {v}++")
        extra = self.pick([""], f"if ({v} == 1) break;", f"{v} += {v} & 1;", "C[0] += 1;", "A++;", "s = 0;")
        return self.pick(
            [
                f"for (int {v} = {start}; {test}; {step}) {{ {body} {extra} }}",
                f"{{ int {v} = {start}; while ({test}) {{ {body} {extra} {step}; }} }}",
                f"for (int {v} = {size} - 1; {v} >= {start}; {v}--) {{ {body} }}",
            ],
            f"{{ int {v} = {start}; while ({test}) {{ {step}; {body} }} }}",
            f"for (int {v} = {size} - 1; {v} > 0; {v}--) {{ {body} }}",
        )

    def element(self, array, row, column, stride):
        array = self.pick([array], *"ABC") if array != "C" else array
        stride = self.pick([self.size[stride]], *self.size.values(), f"({self.size[stride]} + 1)")
        row, column = self.pick(
            [(row, column)], (column, row), (row, row), (row, f"{column} / 2"), (row, f"{column} + 1")
        )
        return self.pick(
            [f"{array}[{row} * {stride} + {column}]", f"(*({array} + {column} + {stride} * {row}))"]
        )

    def out(self):
        return self.element("C", "i", "j", "N")

    def add_to(self, target):
        factors = [self.element("A", "i", "k", "K"), self.element("B", "k", "j", "N")]
        self.rng.shuffle(factors)
        term = self.pick(
            ["{} * {}", "(long){} * {}"], "{} + {}", "(signed char){} * {}", "{} * {} * 2"
        ).format(*factors)
        condition = self.pick([""], "if (i != j)", "if (k < 2)")
        return condition + self.pick(
            [
                f"{target} += {term};",
                f"{target} = {term} + {target};",
                f"{{ int p = {term}; {target} += p; }}",
            ],
            f"{target} = {term};",
            f"{target} -= {term};",
        )

    def body(self):
        first, second = self.rng.sample("ij", 2)
        form = self.rng.randrange(4)
        if form == 0:
            start = self.pick(["s = 0;", f"s = {self.out()};"], "", "s = 1;", "short s = 0;")
            store = self.pick([f"{self.out()} = s;"], f"{self.out()} += s;", f"{self.out()} = s + s;")
            return self.loop(first, self.loop(second, start + self.loop("k", self.add_to("s")) + store))
        if form == 1:
            parts = [
                self.loop(second, f"{self.out()} = 0;"),
                self.loop("k", self.loop(second, self.add_to(self.out()))),
            ]
            return self.loop(first, "".join(self.pick([parts], parts[::-1])))
        nest = self.add_to(self.out())
        if form == 2:
            clear = f"{self.out()} = {self.pick(['0'], '1')};"
            inner = self.pick([clear + self.loop("k", nest)], self.loop("k", clear + nest))
            return self.loop(first, self.loop(second, inner))
        for v in self.rng.sample("ijk", 3):
            nest = self.loop(v, nest)
        return nest


@pytest.mark.skipif(not HAVE_COMPILER, reason="needs g++")
@pytest.mark.parametrize("seed", range(3))
def test_no_accepted_nest_differs_from_the_matrix_product(seed, tmp_path):
    rng, data = random.Random(seed), np.random.default_rng(seed)
    nests = [Nest(rng) for _ in range(NESTS)]
    head = 'extern "C" void f{}(int* A, int* B, int* C, int M, int N, int K) {{ int s = 0; {} }}\n'
    source = write("nests.cpp", "".join(head.format(index, nest.body()) for index, nest in enumerate(nests)))
    subprocess.run(["g++", "-shared", "-fPIC", "-fwrapv", "-w", source, "-o", "nests.so"], check=True)
    library = ctypes.CDLL(str(tmp_path / "nests.so"))
    verdicts = tca("recognize", source, "--format", "json").json["functions"]
    agreeing = 0
    for nest, found in zip(nests, verdicts, strict=True):
        memory = data.integers(-1000, 1000, (3, 2 * MARGIN), np.int32)
        expected = memory.copy()
        pointers = (ctypes.c_void_p(each[MARGIN:].ctypes.data) for each in memory)
        library[found["name"]](*pointers, *nest.sizes.values())
        assert nest.is_mutated or found["verdict"] == "matmul", found
        if found["verdict"] == "matmul":
            m, n, k = (nest.sizes.get(found[axis], found[axis]) for axis in "mnk")
            c, a, b = (expected["ABC".index(name), MARGIN:] for name in found["formula"] if name in "ABC")
            product = a[: m * k].reshape(m, k) @ b[: k * n].reshape(k, n)
            c[: m * n] = c[: m * n] * found["accumulates"] + product.ravel()
            assert np.array_equal(memory, expected), found
            agreeing += 1
    assert NESTS // 10 < agreeing < NESTS * 3 // 4
