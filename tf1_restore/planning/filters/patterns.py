"""One pattern, and the names that it takes. The rules are in docs/options.md."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Callable, Iterable, NamedTuple

from tf1_restore.core.errors import UsageError
from tf1_restore.core.names import bare, natural_key, nearest
from tf1_restore.planning.catalog import Catalog

_MAX_PATTERN_LENGTH = 4096
# A name like this would be read as something else, if it were typed as a pattern.
_MISREAD = re.compile(r"[*?,]|^re:|^\s|\s$|^/|/$|^$")


class Found(NamedTuple):
    """The names that a pattern takes, and for a plain pattern the scopes in which it found them."""

    names: frozenset[str]
    places: tuple[str, ...] = ()

    @property
    def ambiguous(self) -> bool:
        return len(self.places) > 1


@dataclass(frozen=True)
class Pattern:
    """A plain name or scope, a glob, or a `re:` regex, as the user typed it."""

    text: str
    slim: bool = False  # it is a regex that matches the start of `name:0`, as in slim
    optional: bool = False  # one of slim's scopes to leave out, which this model may not have

    def __post_init__(self) -> None:
        if len(self.text) > _MAX_PATTERN_LENGTH:
            raise UsageError(f"A pattern has over {_MAX_PATTERN_LENGTH} characters. Shorten it.")
        if self.regex is not None:
            compile_regex(self.regex)
        elif not self.body:
            raise UsageError(f"The pattern {self.text!r} names nothing. Use '*' for everything.")

    @property
    def regex(self) -> str | None:
        if self.text.startswith("re:"):
            return self.text[3:]
        return self.text if self.slim else None

    @property
    def body(self) -> str:
        return bare(self.text).strip("/")

    @property
    def is_plain(self) -> bool:
        return self.regex is None and "*" not in self.text and "?" not in self.text

    def find(self, catalog: Catalog) -> Found:
        """Gives the names that the pattern takes. Followers go with their weights."""
        if self.slim and not self.text.startswith("re:"):
            return Found(self.taken_by_slim(catalog))
        if self.is_plain:
            found = self._find_plain(catalog)
        else:
            matches = self._matcher()
            found = Found(frozenset(name for name in catalog.entries if matches(name)))
        following = (name for name, owner in catalog.followers.items() if owner in found.names)
        return Found(found.names.union(following), found.places)

    def taken_by_slim(self, catalog: Catalog) -> frozenset[str]:
        """Gives the names that slim's rule would take for this text."""
        regex = compile_regex(self.text if self.slim else re.escape(self.text))
        return frozenset(
            name
            for name, entry in catalog.entries.items()
            if regex.match(name + ("/part_0:0" if entry.hints.partitioned else ":0"))
        )

    def near_miss(self, names: Iterable[str]) -> str | None:
        """Finds a scope that differs from the pattern only in case, in depth or by a letter."""
        wanted = self.text.replace("\\", "").lower().strip("/").split("/")
        for path in dict.fromkeys(tuple(name.split("/")) for name in names):
            for end in range(len(wanted), len(path) + 1):
                if all(map(_is_near, wanted, path[end - len(wanted) : end])):
                    return "/".join(path[:end])
        return None

    def alternatives(self, catalog: Catalog) -> list[str]:
        """Gives patterns like this one that do match."""
        if self.regex is not None:
            return []
        wanted = self.body.replace("**/", "").replace("*", "").replace("?", "")
        length = wanted.count("/") + 1
        runs = {
            "/".join(path[start : start + length])
            for path in (name.split("/") for name in catalog.leaders)
            for start in range(len(path) - length + 1)
        }
        choices = [
            pattern for run in nearest(wanted, sorted(runs)) for pattern in _taking(run, catalog)
        ]
        if wanted and length == 1 and any(wanted in run for run in runs):
            choices.insert(0, f"**/*{wanted}*")
        return choices

    def _find_plain(self, catalog: Catalog) -> Found:
        """Tries whole segments and then the beginnings of names, each on weights before slots."""
        for names in (catalog.leaders, catalog.followers):
            found = self._as_segments(names)
            if found.names:
                return found
        if not self.text.endswith(("/", ":0")):
            body = self.body
            for names in (catalog.leaders, catalog.followers):
                taken = frozenset(n for n in names if body in n and _has_prefix(n, body))
                if taken:
                    return Found(taken)
        return Found(frozenset())

    def _as_segments(self, names: Iterable[str]) -> Found:
        body, rooted = self.body, self.text.startswith("/")
        needle, places = f"/{body}/", {}
        for name in [name for name in names if body in name]:
            start = f"/{name}/".find(needle)
            if start == 0 or (start > 0 and not rooted):
                places[name] = name[: start + len(needle) - 2]
        return Found(frozenset(places), tuple(sorted(set(places.values()), key=natural_key)))

    def _matcher(self) -> Callable[[str], object]:
        if self.regex is None:
            glob = _compile_glob(self.body, rooted=self.text.startswith("/"))
            return lambda name: glob.match(name + "/")
        # Names have no `:0`, so in a regex it stands for the end of the name.
        return compile_regex(re.sub(r"(?<!\?):0(?=$|[$|)])", "$", self.regex)).search


def compile_regex(expression: str) -> re.Pattern[str]:
    try:
        return re.compile(expression)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise UsageError(f"{expression!r} is not a valid regular expression: {error}.") from None


def exact_pattern(place: str, catalog: Catalog) -> str:
    """Gives a pattern that takes `place` and no other."""
    if _MISREAD.search(place):
        return f"re:^{re.escape(place)}(/|$)"
    return place if Pattern(place).find(catalog).places == (place,) else f"/{place}"


def _taking(segments: str, catalog: Catalog) -> list[str]:
    """Gives a pattern for the segments. If they recur: one for the shallowest and one for all."""
    if _MISREAD.search(segments):
        return [f"re:(^|/){re.escape(segments)}(/|$)"]
    found = Pattern(segments).find(catalog)
    if not found.ambiguous:
        return [segments]
    shallowest = min(found.places, key=lambda place: place.count("/"))
    return [exact_pattern(shallowest, catalog), f"**/{segments}"]


@lru_cache(maxsize=4096)
def _is_near(typed: str, segment: str) -> bool:
    return segment.lower().startswith(typed) or bool(nearest(typed, [segment], cutoff=0.8))


def split_list(text: str) -> list[str]:
    """Splits a comma-separated list. A `re:` item runs to the end of the text."""
    items = text.split(",")
    for position, item in enumerate(items):
        if item.lstrip().startswith("re:"):
            items[position:] = [",".join(items[position:])]
            break
    return [item.strip() for item in items if item.strip()]


def _has_prefix(name: str, prefix: str) -> bool:
    """Tells whether the name begins with the prefix, without splitting a number."""
    if not name.startswith(prefix):
        return False
    return not (prefix[-1].isdigit() and name[len(prefix) : len(prefix) + 1].isdigit())


def _compile_glob(glob: str, *, rooted: bool) -> re.Pattern[str]:
    """Gives a regex that matches the start of `name + "/"` if the glob takes that name.

    `fnmatch` knows no segments, and before Python 3.9 its time grows exponentially with the stars.
    Here each piece after a `*` or `**` keeps the first place where it fits, which loses no match.
    """
    groups = itertools.count()

    def first_place(skip: str, piece: str) -> str:
        # A look-ahead is never backtracked into. Atomic groups need Python 3.11.
        group = f"g{next(groups)}"
        return f"(?=(?P<{group}>{skip}{piece}))(?P={group})"

    def segment_regex(segment: str) -> str:
        first, *rest = (re.escape(text).replace(r"\?", "[^/]") for text in f"{segment}/".split("*"))
        return first + "".join(first_place("[^/]*?", piece) for piece in rest)

    runs = [""] if rooted else ["", ""]  # the segments between one `**` and the next
    for segment in glob.split("/"):
        if segment == "**":
            runs.append("")
        else:
            runs[-1] += segment_regex(segment)
    return re.compile(runs[0] + "".join(first_place("(?:[^/]*/)*?", run) for run in runs[1:]))
