"""What all plots share. They are drawn without pyplot, so they need no display and touch no global figure."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from timehc_trl.store.terminal import one_line

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5b3f9e", "#8c564b", "#222222")
GREY = "#6b7280"
_LONGEST_NAME = 28
_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "timehc",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9ca3af",
    "axes.axisbelow": True,
    "grid.color": "#eceef1",
    "xtick.color": "#4b5563",
    "ytick.color": "#4b5563",
}


@dataclass(frozen=True)
class Plot:
    key: str
    title: str
    caption: str
    figure: Figure

    @cached_property
    def svg(self) -> bytes:
        output = io.BytesIO()
        with styled():
            self.figure.savefig(output, format="svg", metadata={"Date": None, "Creator": None})
        return output.getvalue()


@contextmanager
def styled() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        # The SVG keeps text as text, so the browser finds the glyphs that matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def short_label(name: str) -> str:
    """Both ends of a long name, since runs tend to differ at one of them."""
    line, half = one_line(name), _LONGEST_NAME // 2
    return line if len(line) <= _LONGEST_NAME else f"{line[: half - 1]}…{line[-half:]}"
