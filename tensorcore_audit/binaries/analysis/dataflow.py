"""Tells multiply-accumulate work from element-wise work, by where operands come from.

Counting FMAs cannot: softmax, GELU and division are full of them. The mark of a contraction is
that products of two different loaded values are summed. Every pass runs over all functions at once.
"""

from typing import NamedTuple

import numpy as np

from tensorcore_audit.binaries.decoding.program import Index, Mask, Program, where
from tensorcore_audit.binaries.decoding.vocabulary import Role

# Derived from a load; from a reciprocal, root or exponential; from such a function of a load.
_LOADED, _TAINTED, _CURVED = 1, 2, 4
_REACH = 10  # how many instructions a value is followed through
_LOOP_REACH = 24
_CHAIN = 3  # a rotation or a complex product sums two products; a contraction sums more
_TREE_DISTANCE = 64
_SUMS_PRODUCT, _ADDS_LOADED, _SCALED, _ADDS_ANY = 1, 2, 4, 8


class Finding(NamedTuple):
    position: int
    reason: str


class _Analysis:
    def __init__(self, program: Program, eligible: Mask) -> None:
        self.program, self.role, self.sources = program, program.role, program.sources
        self.eligible = eligible
        self.findings: dict[int, Finding] = {}
        self.open = np.zeros(len(program.starts), np.bool_)
        self.open[program.function[eligible[:-2] & np.isin(self.role[:-2], (Role.MULTIPLY, Role.DOT))]] = True
        self.flags = np.where(self.role == Role.LOAD, _LOADED, 0).astype(np.uint8)
        self.flags[self.role == Role.SPECIAL] = _TAINTED
        # So starts the sine of a large argument, whose mantissa is then multiplied by a table of 2/pi.
        self.flags[program.sets_sign_bit()] = _TAINTED
        self.origin = np.arange(len(self.role), dtype=np.int32)
        self.is_product = np.zeros(len(self.role), np.bool_)
        self.is_pair = np.zeros(len(self.role), np.bool_)  # a product but for what its factors went through
        self.terms = np.zeros(len(self.role), np.uint8)

    def undecided(self) -> Mask:
        return np.append(self.open.take(self.program.function), [False, False])

    def found(self, positions: Index, reason: str) -> None:
        positions = positions[self.eligible[positions]]
        functions, first = np.unique(self.program.function[positions], return_index=True)
        for function, position in zip(functions.tolist(), positions[first].tolist(), strict=True):
            self.findings.setdefault(function, Finding(position, reason))
        self.open[functions] = False

    def trace_values(self, nodes: Index, reach: int) -> Index:
        """Mark what derives from loads, and which load. Returns the nodes that do."""
        a, b, c = self.sources[:, nodes]
        special = nodes[self.role.take(nodes) == Role.SPECIAL]
        for _ in range(reach):
            self.flags[nodes] |= self.flags.take(a) | self.flags.take(b) | self.flags.take(c)
            self.flags[special] |= (self.flags.take(special) & _LOADED) * np.uint8(_CURVED)
        nodes = nodes[self.flags.take(nodes) & _LOADED != 0]
        sources = self.sources[:, nodes]
        # One parent each, so that values computed from the same value agree on their origin.
        rank = np.where(sources == self.program.constant, 0, sources)
        parent = np.where(self.flags.take(sources) & _LOADED, rank, -1).max(axis=0)
        self.origin[nodes] = np.where(parent == 0, self.program.constant, parent)
        moving = nodes
        while len(moving):
            before = self.origin.take(moving)
            self.origin[moving] = after = self.origin.take(before)
            moving = moving[after != before]
        return np.asarray(nodes, np.int32)

    def are_data(self, nodes: Index, loads: Index) -> Mask:
        """Two different loads, and not two integers from local memory, which hold indices and strides."""
        local = self.program.vocabulary.traits["local"].take(self.program.keys.take(loads, mode="clip"))
        differ: Mask = (loads[0] != loads[1]) & (self.program.is_float.take(nodes) | ~(local[0] & local[1]))
        return differ

    def mark_products(self, nodes: Index) -> None:
        nodes = nodes[self.role.take(nodes) >= Role.MULTIPLY]
        a, b = self.sources[:2, nodes]
        fa, fb = self.flags.take(a), self.flags.take(b)
        # Division and indexing multiply by reciprocals, so one float, or both integers, must be plain.
        tainted = np.where(self.program.is_float.take(nodes), fa & fb & _CURVED, (fa | fb) & _TAINTED)
        differ = (fa & fb & _LOADED != 0) & self.are_data(nodes, self.origin.take([a, b]))
        self.is_product[nodes] = differ & (tainted == 0)
        # Each factor may be a loaded value over a norm or a scale. A division's last step adds its estimate.
        is_scaled = self.is_product | self.is_product.take(self.sources[2])
        self.is_product[nodes] |= differ & is_scaled.take(a) & is_scaled.take(b)
        # Gates often share one wide load. An exponential's last step, a scaling by shifted bits, is none.
        is_last_step = ~(self.program.is_float.take(a) | self.program.is_float.take(b))
        gates = (fa & fb & _LOADED != 0) & ((fa | fb) & _CURVED != 0) & (a != b) & ~is_last_step
        self.is_pair[nodes] = differ | gates

    def mark_bit_products(self, nodes: Index) -> None:
        """A binary network multiplies with XOR or AND, and sums with a bit count."""
        nodes = nodes[self.program.having("bit_count").take(nodes)]
        operands = self.sources[:, self.sources[1, nodes]]
        loaded = np.where(self.flags.take(operands) & _LOADED, operands, -1)
        negates = (loaded >= 0).sum(axis=0) == 1
        operands = np.where(negates, self.sources[:, loaded.max(axis=0)], operands)
        origins = np.where(self.flags.take(operands) & _LOADED, self.origin.take(operands), -1)
        newest = origins.max(axis=0)
        self.is_product[nodes] = ((origins >= 0) & (origins != newest)).any(axis=0)

    def unmark_addresses(self) -> None:
        """Indices times strides are a sum of products too, but one that only ever scales into an address."""
        program = self.program
        suspects = np.zeros(len(self.open), np.bool_)
        suspects[program.function[where(self.is_product & ~program.is_float)]] = True
        accesses = np.append(suspects.take(program.function), [False, False]) & (self.role >= Role.LOAD)
        at = where(
            accesses & (self.role <= Role.ATOMIC) & ~program.having("shared") & ~program.having("local")
        )
        linear, frontier = program.having("linear"), program.all_writers(at, 0, np.ones(len(at), np.bool_))
        while len(frontier := np.unique(frontier[linear.take(frontier)])):
            linear[frontier] = self.is_product[frontier] = False
            is_wide = program.vocabulary.width.take(program.keys.take(frontier)) > 1
            is_product = self.role.take(frontier) == Role.MULTIPLY  # whose factors are never wide
            operands = (
                program.all_writers(frontier, each, is_wide & ~(is_product & (each < 2))) for each in range(3)
            )
            frontier = np.concatenate(list(operands))

    def plain_chains(self) -> None:
        """Most GEMMs multiply loaded registers directly. Settling those first saves most of the work."""
        multiplies = self.undecided() & (self.role >= Role.MULTIPLY) & (self.role <= Role.DOT)
        self.program.link(multiplies)
        nodes = where(multiplies)
        a, b, c = self.sources[:, nodes]
        direct = np.zeros(len(self.role), np.bool_)
        direct[nodes] = (self.role.take(a) == Role.LOAD) & (self.role.take(b) == Role.LOAD)
        direct[nodes] &= (a != b) & (self.program.is_float.take(nodes) | (self.role.take(nodes) == Role.DOT))
        chained = direct.take(nodes) & direct.take(c) & direct.take(self.sources[2].take(c))
        self.found(nodes[chained], "sums a chain of products of loaded values")

    def count_terms(self, nodes: Index) -> None:
        """How many products each value sums, up to _CHAIN."""
        role, product = self.role.take(nodes), self.is_product.take(nodes)
        a, b, c = self.sources[:, nodes]
        multiplies = role >= Role.MULTIPLY
        # A factor keeps its terms only when scaled by something that was not loaded.
        both_loaded = multiplies & (self.flags.take(a) & self.flags.take(b) & _LOADED != 0)
        lost = both_loaded | (role == Role.LIMIT) | (role == Role.SPECIAL)
        operands = [np.where(lost, self.program.none, a), np.where(lost, self.program.none, b)]
        operands.append(np.where(role == Role.SPECIAL, self.program.none, c))
        own = np.where(role == Role.DOT, _CHAIN, 1).astype(np.uint8) * product
        across_warp = np.where(self.program.having("warp_sum").take(nodes), _CHAIN, 1).astype(np.uint8)
        adds, is_new = role >= Role.ADD, product | (role == Role.SHUFFLE)
        newest = np.zeros(len(self.role), np.int32)  # tells a second product from a second use of the first
        for _ in range(_REACH):
            terms, latest = self.terms.take(operands[0]), newest.take(operands[0])
            for operand in operands[1:]:
                more, other = self.terms.take(operand), newest.take(operand)
                terms = np.where(adds & (other != latest), terms + more, np.maximum(terms, more))
                latest = np.maximum(latest, other)
            self.terms[nodes] = terms = np.minimum(terms * across_warp + own, _CHAIN)
            newest[nodes] = np.where(is_new & (terms > 0), nodes, latest)
        self.found(nodes[self.terms.take(nodes) >= _CHAIN], "sums several products of loaded values")

    def _step(self, nodes: Index, operand: int) -> Index:
        """What passing through each node does to the value in this operand."""
        role, is_float = self.role.take(nodes), self.program.is_float.take(nodes)
        sources = self.sources[:, nodes]
        flags, terms = self.flags.take(sources), self.terms.take(sources)
        multiplies, is_factor = role >= Role.MULTIPLY, operand < 2
        others = [each for each in range(3) if each != operand]
        sums = np.where(multiplies & is_factor, terms[2], terms[others].max(axis=0)) > 0
        if not is_factor:  # as in count_terms: a square or an exponential of a product is no longer one
            sums &= ~(multiplies & (flags[0] & flags[1] & _LOADED != 0))
        added = np.where(multiplies & is_factor, flags[2], flags[others[0]] | flags[others[1]])
        sums = (role >= Role.ADD) & (sums | (self.is_product.take(nodes) & (not is_factor)))
        adds_any = (role >= Role.ADD) & is_float & (added & _LOADED != 0)
        is_gated = self.is_pair.take(
            sources[2] if is_factor else nodes
        )  # an LSTM's input gate times its input
        adds_loaded = adds_any & ((added & _CURVED == 0) | (multiplies & is_gated))
        scaled = (
            multiplies
            & is_float
            & is_factor
            & (flags[operand] & _TAINTED == 0)
            & (flags[others[0]] != _TAINTED)
        )
        adds = adds_loaded * _ADDS_LOADED | adds_any * _ADDS_ANY
        return np.asarray(sums * _SUMS_PRODUCT | adds | scaled * _SCALED, np.int32)

    def loop_carried(self, nodes: Index) -> None:
        """Walk back from the value that a loop carries until the instruction that receives it."""
        stores = self.undecided() & (self.role == Role.STORE) & (self.program.loop >= 0)
        self.program.link(stores)
        is_stored = np.zeros(len(self.role), np.bool_)
        is_stored[self._behind_moves(self.sources[1, where(stores)])] = True
        for operand in (2, 0, 1):
            nodes = nodes[self.open.take(self.program.function.take(nodes))]
            carried = self.program.carried(nodes, operand)
            keep = (self.role.take(carried) <= Role.DOT) & (self.flags.take(carried) & _LOADED != 0)
            goal, at = nodes[keep], carried[keep]
            state = self._step(goal, operand)
            for _ in range(_LOOP_REACH):
                closed = at == goal
                self.found(
                    goal[closed & (state & _SUMS_PRODUCT != 0)], "sums products of loaded values in a loop"
                )
                # An online softmax also scales its sum and adds an exponential, but keeps only the last one.
                gated = (state & _ADDS_ANY != 0) & is_stored.take(goal)
                recurs = closed & (state & _SCALED != 0) & ((state & _ADDS_LOADED != 0) | gated)
                self.found(goal[recurs], "scales a state and adds a loaded value in a loop: a recurrence")
                going = ~closed & self.open.take(self.program.function.take(goal))
                goal, at, state = goal[going], at[going], state[going]
                if not len(goal):
                    break
                state = np.concatenate([state | self._step(at, each) for each in range(3)])
                goal, at = np.tile(goal, 3), self.sources[:, at].ravel()
                alive = (at >= goal) & (self.role.take(at) <= Role.DOT)
                packed = np.unique((goal[alive].astype(np.int64) << 32 | at[alive]) << 4 | state[alive])
                goal, at, state = (
                    each.astype(np.int32) for each in (packed >> 36, packed >> 4 & 0x3FFFFFF, packed & 15)
                )

    def _behind_moves(self, nodes: Index) -> Index:
        for _ in range(3):
            sources = self.sources[:, nodes]
            loaded = np.where(self.flags.take(sources) & _LOADED, sources, -1).max(axis=0)
            # HADD2 with a zero operand converts from half precision.
            converts = (self.role.take(nodes) == Role.ADD) & ((sources != self.program.none).sum(axis=0) == 1)
            nodes = np.where(((self.role.take(nodes) == Role.MOVE) | converts) & (loaded >= 0), loaded, nodes)
        return nodes

    def sums_in_memory(self) -> None:
        program = self.program
        writes = self.undecided() & ((self.role == Role.STORE) | (self.role == Role.ATOMIC))
        program.link(writes)
        stores = where(writes & (self.terms.take(self.sources[1]) > 0))
        self.found(
            stores[self.role[stores] == Role.ATOMIC], "adds a product of loaded values to memory atomically"
        )

        local = program.having("local")  # where a thread keeps an array of sums, or of states
        sums = self._behind_moves(self.sources[1, stores])
        for operand in range(3):
            old = self._behind_moves(self.sources[operand, sums])
            updates = (self.role[old] == Role.LOAD) & (old != program.constant) & (program.loop[stores] >= 0)
            updates &= (self.role[sums] == Role.ADD) | (
                (self.role[sums] >= Role.MULTIPLY) & ((operand == 2) | local[stores])
            )
            store, load = stores[updates], old[updates]
            program.link(np.isin(np.arange(len(self.role)), load))
            address = self.sources[0, store]
            loops = program.loop[store]
            is_fixed = (address < program.loop_heads[loops]) & (program.carried(store, 0) == program.none)
            repeated = (self.sources[0, load] == address) & (is_fixed | program.loop_is_nested[loops])
            self.found(store[repeated], "adds products of loaded values to the same memory in a loop")

        shared = program.having("shared")
        first, second = shared.take(self.sources[0]), shared.take(self.sources[1])
        adds_shared = (self.role == Role.ADD) & (first | second)
        chained = adds_shared.take(self.sources[0]) | adds_shared.take(self.sources[1])
        trees = where(adds_shared & ((first & second) | chained | (program.loop >= 0)))
        staged = stores[shared[stores]]
        following = np.append(trees, program.none + _TREE_DISTANCE)[np.searchsorted(trees, staged)]
        same_function = program.function.take(following, mode="clip") == program.function[staged]
        reduced = same_function & (following - staged < _TREE_DISTANCE)
        self.found(staged[reduced], "stores a product of loaded values that shared memory then sums")


def find_accumulations(program: Program, eligible: Mask) -> dict[int, Finding]:
    """For each function that multiplies and accumulates, one deciding instruction among the eligible."""
    analysis = _Analysis(program, eligible)
    analysis.plain_chains()
    computing = analysis.undecided() & (program.role <= Role.DOT)
    program.link(computing)
    nodes = where(computing)
    loaded = analysis.trace_values(nodes, _REACH)
    analysis.mark_products(loaded)
    analysis.mark_bit_products(loaded)
    analysis.unmark_addresses()
    analysis.count_terms(loaded)
    analysis.loop_carried(nodes[program.loop.take(nodes) >= 0])
    analysis.sums_in_memory()
    return analysis.findings
