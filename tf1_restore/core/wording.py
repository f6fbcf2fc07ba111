"""How names, shapes, counts and long lists are written for people."""

from __future__ import annotations

from collections import Counter
from typing import Iterable, Sequence

from tf1_restore.core.index import ANY_SHAPE, Shape
from tf1_restore.core.names import natural_key, nearest

BUILD_A_GRAPH = (
    "Build the model first, in the graph that you pass. A model that is built in eager mode, the "
    "default of TensorFlow 2, is in no graph: call tf.compat.v1.disable_eager_execution() before "
    "you build it, or use tf1_restore.restore_into."
)


def printable(text: str) -> str:
    """Escapes control characters, so that a terminal shows them and does not obey them."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def printable_lines(text: str) -> str:
    """Escapes control characters as `printable` does, but keeps the line breaks."""
    return "\n".join(printable(line) for line in text.split("\n"))


def shape_text(shape: Shape) -> str:
    if shape == ANY_SHAPE:
        return "[...]"
    return "[" + ", ".join("?" if size < 0 else str(size) for size in shape) + "]"


def counted(count: int, noun: str, singular: str = "", plural: str = "") -> str:
    """Writes a count with its noun: `counted(2, "name", "is", "are")` is "2 names are"."""
    words = f"1 {noun} {singular}" if count == 1 else f"{count:,} {noun}s {plural}"
    return words.rstrip()


def size_text(byte_count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if byte_count < 999.95:
            return f"{byte_count:.0f} B" if unit == "B" else f"{byte_count:.1f} {unit}"
        byte_count /= 1000
    return f"{byte_count:.1f} TB"


def shortened(text: str, limit: int = 400) -> str:
    """Keeps only the two ends of a text that is too long to repeat in a message."""
    half = limit // 2
    return text if len(text) <= limit else f"{text[:half]}...{text[-half:]}"


def first_few(items: Sequence[str], limit: int = 5) -> str:
    """Lists the first items with commas between them, and counts the rest."""
    shown = ", ".join(printable(shortened(item)) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def at_most(lines: Sequence[str], limit: int, hint: str = "") -> list[str]:
    """Gives the first lines, and then one that counts the rest and ends with the hint."""
    if len(lines) <= limit:
        return list(lines)
    return [*lines[:limit], f"and {len(lines) - limit:,} more{hint}"]


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Offers the nearest choices in a sentence with a leading space. Without any, it is empty."""
    close = nearest(word, choices)
    return f" Did you mean {printable(' or '.join(close))}?" if close else ""


def fold(names: Iterable[str], limit: int) -> list[str]:
    """Sums names up in about `limit` lines, with the names of a scope as `scope/* (count)`."""
    ordered = sorted(map(printable, names), key=natural_key)
    if len(ordered) <= limit:
        return ordered
    paths = [name.split("/") for name in ordered]
    lines: list[str] = []
    counts: list[int] = []
    for depth in range(1, max(map(len, paths)) + 1):
        scopes = ["/".join(path[:depth]) + ("/*" if len(path) > depth else "") for path in paths]
        sizes = Counter(scopes)
        if len(sizes) > limit and lines:
            break
        members = dict(zip(scopes, ordered))
        lines = [members[scope] if n == 1 else f"{scope} ({n:,})" for scope, n in sizes.items()]
        counts = list(sizes.values())
    if len(lines) <= limit:
        return lines
    return [*lines[:limit], f"and {sum(counts[limit:]):,} more"]
