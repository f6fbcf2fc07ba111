"""Renders a picture as HTML that needs no script and no network."""

from __future__ import annotations

import html
import math
from collections import Counter
from typing import Iterable, Sequence

from tf1_restore.core.wording import at_most, printable, printable_lines
from tf1_restore.render.document import (
    Chart,
    Outcome,
    Picture,
    Point,
    Preformatted,
    Section,
    Status,
    Tree,
    log_share,
)
from tf1_restore.render.scope_tree import Scope, group_by_scope

_MAX_TEXTS = 20
_MAX_CHART_ROWS = 60
_BEST_TO_WORST = [Status.GOOD, Status.NEW, Status.IDLE, Status.ALTERED, Status.BAD]

# Text keeps the colour of what is around it, which a notebook's theme sets. The fills stand out
# from white and from near black.
_STYLE = """
.tf1r{font:14px/1.5 system-ui,sans-serif;max-width:68rem;overflow-wrap:anywhere}
.tf1r h2{font-size:1.25em;margin:.4em 0}
.tf1r h3{font-size:1em;margin:1.3em 0 .3em}
.tf1r p{margin:.3em 0}
.tf1r pre{font:12.5px/1.45 ui-monospace,monospace;white-space:pre-wrap;margin:.5em 0;
 padding:.5em .8em;border-left:4px solid #888;background:#8881;color:inherit}
.tf1r .row{display:grid;grid-template-columns:minmax(0,1fr) 10em 7em min(34vw,24em);gap:0 .8em;
 align-items:center;padding:1px 0;border-bottom:1px solid #8883;list-style:none}
.tf1r summary{cursor:pointer}
.tf1r summary::-webkit-details-marker{display:none}
.tf1r .row:hover{background:#8882}
.tf1r .name{font:13px/1.5 ui-monospace,monospace;padding-left:1.2em;text-indent:-1.2em}
.tf1r .name::before{content:"";display:inline-block;width:1.2em;text-indent:0}
.tf1r summary .name::before{content:"▸"}
.tf1r details[open]>summary .name::before{content:"▾"}
.tf1r details>div{margin-left:.9em}
.tf1r .number{text-align:right;font-variant-numeric:tabular-nums}
.tf1r .bar{display:flex;height:.9em}
.tf1r .bar i{min-width:3px}
.tf1r .chart .bar{background:linear-gradient(90deg,#8886 1px,#0000 0) 0/12.5%;
 border-right:1px solid #8886}
.tf1r .axis{display:flex;justify-content:space-between;font-size:.85em}
.tf1r .key{display:inline-block;margin-right:1.2em}
.tf1r .key i{display:inline-block;width:1.6em;height:.9em;margin-right:.3em;vertical-align:-.1em}
.tf1r i{box-sizing:border-box;border:1px solid;print-color-adjust:exact}
.tf1r .GOOD{color:#2b83c6;background:currentColor}
.tf1r .ALTERED{color:#b87d00;
 background:repeating-linear-gradient(45deg,currentColor 0 3px,#0000 0 5px)}
.tf1r .NEW{color:#00966d;background:repeating-linear-gradient(90deg,currentColor 0 2px,#0000 0 4px)}
.tf1r .IDLE{color:#858585}
.tf1r .BAD{color:#e0442e;
 background:repeating-conic-gradient(currentColor 0 25%,#0000 0 50%) 0/6px 6px}
@media(max-width:44rem){.tf1r .row{grid-template-columns:minmax(0,1fr) 5em 6em}
 .tf1r .row>:nth-child(4){grid-column:1/-1;padding-left:1.1em}}
"""


def fragment(picture: Picture) -> str:
    """Gives the picture with its style sheet, as a notebook takes it."""
    # The last two classes keep a notebook from reading `$...$` in a name as a formula.
    return (
        f'<style>{_STYLE}</style><div class="tf1r tex2jax_ignore mathjax_ignore">'
        f"<h2>{_escaped(picture.headline)}</h2>{''.join(map(_section, picture.sections))}</div>"
    )


def page(title: str, body: str) -> str:
    """Wraps a fragment in a whole page, whose policy forbids scripts and requests."""
    return (
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f"<title>{_escaped(title)}</title>"
        "<style>:root{color-scheme:light dark}body{margin:1.5rem;background:Canvas}</style>"
        f"</head><body>{body}</body></html>\n"
    )


def _section(section: Section) -> str:
    title, content = section
    if isinstance(content, Tree):
        body = _tree(content)
    elif isinstance(content, Chart):
        body = _chart(content.points)
    elif isinstance(content, Preformatted):
        texts = at_most(content.texts, _MAX_TEXTS)
        body = "".join(f"<pre>{html.escape(printable_lines(text))}</pre>" for text in texts)
    else:
        body = "".join(map(_paragraph, at_most(content.texts, _MAX_TEXTS)))
    return f"<h3>{_escaped(title)}</h3>{body}" if title and body else body


def _tree(tree: Tree) -> str:
    if not tree.leaves:
        return ""
    root, is_complete = group_by_scope(tree)
    legend = "".join(
        f'<span class="key"><i class="{status.name}"></i>{status.value} {_escaped(word)}</span>'
        for word, status in sorted(root.counts, key=_legend_order)
    )
    note = "Some scopes are shown only as totals. Use a filter to look inside them."
    return f"<p>{legend}</p>{_children(root)}{'' if is_complete else _paragraph(note)}"


def _children(parent: Scope) -> str:
    total = sum(leaf.parameters for leaf in parent.leaves) or 1
    return "".join(_scope(child, total) for child in parent.children)


def _scope(scope: Scope, total: int) -> str:
    """Gives a scope's row, with its children folded under it. A full bar is `total` parameters."""
    sizes: Counter[Outcome] = Counter()
    for leaf in scope.leaves:
        sizes[leaf.outcome] += leaf.parameters
    outcomes = sorted(sizes, key=_legend_order)
    bar = _bar((each.status, sizes[each] / total) for each in outcomes)
    number = f"{sum(sizes.values()):,}"
    if len(scope.leaves) == 1:
        _, _, (word, status), remark = scope.leaves[0]
        detail = f": {remark}" if remark else ""
        return _row(scope.label, bar, number, f"{status.value} {word}{detail}")
    tally = "  ".join(f"{o.status.value} {scope.counts[o]:,} {o.word}" for o in outcomes)
    if not scope.children:
        return _row(scope.label, bar, number, tally)
    return (
        f"<details{' open' if scope.is_expanded else ''}>"
        f"{_row(scope.label, bar, number, tally, 'summary')}<div>{_children(scope)}</div></details>"
    )


def _legend_order(outcome: Outcome) -> tuple[int, str]:
    return list(Status).index(outcome.status), outcome.word


def _chart(points: Sequence[Point]) -> str:
    """Gives a row for each point. In a long model, neighbours share the row of their worst."""
    if not points:
        return ""
    step = math.ceil(len(points) / _MAX_CHART_ROWS)
    worst = [max(points[at : at + step], key=_severity) for at in range(0, len(points), step)]
    note = _paragraph(f"Each row is the worst of {step:,} neighbouring layers.") if step > 1 else ""
    axis = '<span class="axis"><span>1e-8</span><span>1e-4</span><span>1</span></span>'
    return f'{note}<div class="chart">{_row("", axis, "", "")}{"".join(map(_point, worst))}</div>'


def _severity(point: Point) -> tuple[int, float, float]:
    return _BEST_TO_WORST.index(point.outcome.status), log_share(point.value), point.value or 0


def _point(point: Point) -> str:
    name, value, (word, status) = point
    bar = _bar([(status, log_share(value))] if value else [])
    number = "" if value is None or math.isinf(value) else f"{value:.2g}"
    return _row(name, bar, number, f"{status.value} {word}")


def _row(name: str, bar_html: str, number: str, remark: str, tag: str = "div") -> str:
    return (
        f'<{tag} class="row"><span class="name">{_escaped(name)}</span>{bar_html}'
        f'<span class="number">{_escaped(number)}</span><span>{_escaped(remark)}</span></{tag}>'
    )


def _bar(shares: Iterable[tuple[Status, float]]) -> str:
    fills = (f'<i class="{status.name}" style="width:{share:.1%}"></i>' for status, share in shares)
    return f'<span class="bar" aria-hidden="true">{"".join(fills)}</span>'


def _paragraph(text: str) -> str:
    return f"<p>{_escaped(text)}</p>"


def _escaped(text: str) -> str:
    return html.escape(printable(text))
