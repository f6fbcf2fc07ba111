"""Plans from names and shapes alone."""

from tf1_restore.core.index import Entry
from tf1_restore.operations.arguments.keywords import parse_options
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.indexed_source import IndexedSource
from tf1_restore.planning.restore_planner import plan_restore
from tf1_restore.planning.rewrite_planner import Edits, plan_rewrite


def index(described):
    """From a string of names, or from a dict of shapes or entries."""
    shapes = dict.fromkeys(described.split(), (2,)) if isinstance(described, str) else described
    return {n: s if isinstance(s, Entry) else Entry(tuple(s), "float32") for n, s in shapes.items()}


def plan(target, source=None, unlisted=(), **options):
    catalog = Catalog(index(target if source is None else source), by_alias=True)
    offers = [IndexedSource("ckpt", catalog, parse_options(options))]
    return plan_restore(index(target), offers, unlisted=index(unlisted or {}))


def taken(target, source=None, **options):
    result = plan(target, source, **options)
    assert not result.problems, str(result)
    return " ".join(result.restored)


def problem(target, source=None, **options):
    (only,) = plan(target, source, **options).problems
    return str(only)


def rewrite_plan(source, strip_training_state=False, **options):
    indexed = IndexedSource("ckpt", Catalog(index(source)), parse_options(options))
    return plan_rewrite([indexed], Edits(strip_training_state))


def plan_of_parts(target, *parts):
    """Each part is a source and its options."""
    offers = [IndexedSource("ckpt", Catalog(index(s)), parse_options(o)) for s, o in parts]
    return plan_restore(index(target), offers)
