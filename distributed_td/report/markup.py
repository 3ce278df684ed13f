"""The pieces of a self-contained HTML page. Each escapes the text that it is given."""

from collections.abc import Iterable, Sequence
from importlib.resources import files

from distributed_td.report.charts import Picture
from distributed_td.report.text import escaped

STYLE = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def opening(kind: str) -> str:
    """How each page of a kind begins, which tells it from a user's own file."""
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta name="generator" content="distributed-td {kind}">\n'
    )


def document(kind: str, title: str, body: Iterable[str], policy: str = _POLICY) -> str:
    """A whole page around pieces of markup. `policy` is its Content-Security-Policy."""
    parts = [
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="referrer" content="no-referrer">',
        '<link rel="icon" href="data:,">',
        element("title", title),
        f'<style>{STYLE}</style>\n</head>\n<body class="page">\n<main class="dtd">',
        element("h1", title),
        *body,
        "</main>\n</body>\n</html>\n",
    ]
    return opening(kind) + "\n".join(parts)


def fragment(body: Iterable[str]) -> str:
    """The same for a notebook's cell. The style applies to nothing outside it."""
    return "\n".join([f'<div class="dtd"><style>{STYLE}</style>', *body, "</div>"])


def element(tag: str, text: object, kind: str = "") -> str:
    attribute = f' class="{kind}"' if kind else ""
    return f"<{tag}{attribute}>{escaped(text)}</{tag}>"


def table(rows: Iterable[Sequence[str]], heads: Sequence[str] = ()) -> str:
    """The first cell of each row is its heading."""
    lines = ["<tr>" + "".join(element("th", head) for head in heads) + "</tr>"] if heads else []
    for head, *cells in rows:
        line = element("th", head) + "".join(element("td", cell) for cell in cells)
        lines.append(f"<tr>{line}</tr>")
    kind = "scrolls wide" if heads else "scrolls"
    return f'<div class="{kind}"><table>' + "\n".join(lines) + "</table></div>"


def gallery(pictures: Sequence[Picture], drawings: Iterable[str]) -> str:
    """Each picture's SVG, with its caption."""
    figures = (
        f'<figure><div role="img" aria-label="{escaped(picture.title)}">{svg}</div>'
        f"{element('figcaption', picture.caption)}</figure>"
        for picture, svg in zip(pictures, drawings, strict=True)
    )
    return '<div class="gallery">' + "\n".join(figures) + "</div>"
