"""Plans of linear layers, each given as its site, its dtype and its sizes."""

from tests.support import write

SMALL, LARGE = "rows = 16\nn = 16\nk = 16", "rows = 4096\nn = 4096\nk = 4096"
RANGE = "rows = [1, 1024]\nn = 4096\nk = 4096"


def plan(*ops, name="plan.toml"):
    tables = (
        f'[[op]]\nsite = "{site}"\nop = "linear"\ndtype = "{dtype}"\n{keys}\n' for site, dtype, keys in ops
    )
    return write(name, 'target = "H100"\n' + "".join(tables))
