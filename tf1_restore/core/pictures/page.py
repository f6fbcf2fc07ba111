"""The frame of a picture: its style, its text, and the page around it."""

from __future__ import annotations

import enum
import html
from typing import Iterable

from tf1_restore.core.wording import printable, printable_lines

_MAX_PASSAGES = 20


class Look(enum.Enum):
    """Each has a colour, a pattern and a sign, so that none depends on colour alone."""

    GOOD = "✓"
    ALTERED = "≈"
    NEW = "+"
    IDLE = "○"
    BAD = "✗"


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


def text(raw: str) -> str:
    """Anything from a file goes through this."""
    return html.escape(printable(raw))


def paragraphs(lines: Iterable[str]) -> str:
    return "".join(f"<p>{text(line)}</p>" for line in _few(lines))


def passages(title: str, items: Iterable[object]) -> str:
    blocks = (f"<pre>{html.escape(printable_lines(each))}</pre>" for each in _few(map(str, items)))
    return section(title, "".join(blocks))


def _few(items: Iterable[str]) -> list[str]:
    listed = list(items)
    more = len(listed) - _MAX_PASSAGES
    return listed if more <= 0 else [*listed[:_MAX_PASSAGES], f"and {more:,} more"]


def section(title: str, body: str) -> str:
    return f"<h3>{text(title)}</h3>{body}" if body else ""


def row(name: str, bar: str, number: str, remark: str, tag: str = "div") -> str:
    """`bar` is HTML, and the rest is text."""
    return (
        f'<{tag} class="row"><span class="name">{text(name)}</span>{bar}'
        f'<span class="number">{text(number)}</span><span>{text(remark)}</span></{tag}>'
    )


def bar(shares: Iterable[tuple[Look, float]]) -> str:
    fills = (f'<i class="{look.name}" style="width:{share:.1%}"></i>' for look, share in shares)
    return f'<span class="bar" aria-hidden="true">{"".join(fills)}</span>'


def picture(headline: str, *parts: str) -> str:
    """For a notebook. The last two classes keep it from reading `$...$` in a name as a formula."""
    return (
        f'<style>{_STYLE}</style><div class="tf1r tex2jax_ignore mathjax_ignore">'
        f"<h2>{text(headline)}</h2>{''.join(parts)}</div>"
    )


def page(title: str, body: str) -> str:
    return (
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f"<title>{text(title)}</title>"
        "<style>:root{color-scheme:light dark}body{margin:1.5rem;background:Canvas}</style>"
        f"</head><body>{body}</body></html>\n"
    )
