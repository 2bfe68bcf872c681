"""How deep JSON nests. Past a few hundred levels, whatever copies, validates or encodes it runs out of stack."""

from typing import Any


def nests_beyond(value: Any, levels: int) -> bool:
    """`[]` has one level, and `[{}]` two."""
    level: list[Any] = [[value]]
    for _ in range(levels + 1):
        children = (child for node in level for child in (node.values() if isinstance(node, dict) else node))
        if not (level := [child for child in children if isinstance(child, dict | list | tuple)]):
            return False
    return True
