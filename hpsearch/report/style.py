"""What all figures share. Figures are built as plain dicts, since Plotly's classes are slow to validate."""

import html
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from hpsearch.analysis.wording import number, shortened

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Spec = dict[str, Any]

INK, MUTED, GRID = "#1c2733", "#5d6b7a", "#e8ecf0"
TEAL, AMBER, GREY, RED, VIOLET = "#12788c", "#e08a12", "#96a3b0", "#c4453c", "#7a5fb5"
SERIES = (TEAL, AMBER, VIOLET, RED, "#4c9a52", "#3d6fc4", "#b5559b", "#8a6d3b")
SHADES = [[0, "#f3f8f9"], [1, "#45a5b5"]]  # light enough for dark text throughout

# How each state is named and drawn. A hollow mark is a score that more epochs might have bettered.
STATES = {
    "paused": ("stopped early", GREY, "circle-open"),
    "interrupted": ("interrupted", VIOLET, "diamond-open"),
    "running": ("running", VIOLET, "circle-open"),
    "failed": ("failed", RED, "x-open"),
    "diverged": ("diverged", RED, "x"),
    "finished": ("finished", TEAL, "circle"),
}

_FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, 'Liberation Sans', sans-serif"
_AXIS: Spec = {"automargin": True, "zeroline": False, "gridcolor": GRID, "linecolor": GRID}
_AXIS |= {"exponentformat": "e", "minexponent": 5}


@dataclass(frozen=True)
class Chart:
    title: str
    data: list[Spec]
    x: Spec
    y: Spec
    caption: str = ""
    height: int = 320
    least_width: int = 0  # below this it scrolls sideways, so that its labels never collide
    layout: Spec | None = None

    @property
    def spec(self) -> Spec:
        layout = {
            "height": self.height,
            "margin": {"l": 10, "r": 14, "t": 24, "b": 10},
            "font": {"family": _FONT, "size": 12, "color": MUTED},
            "paper_bgcolor": "white",
            "plot_bgcolor": "white",
            "hovermode": "closest",
            "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
            "xaxis": _AXIS | self.x,
            "yaxis": _AXIS | self.y,
        }
        return {"data": self.data, "layout": layout | (self.layout or {})}

    def figure(self) -> "Figure":
        from plotly.graph_objects import Figure

        title = {"text": text(self.title, 80), "y": 1, "yanchor": "top", "pad": {"t": 12}}
        return Figure(self.spec).update_layout(title=title, margin_t=70, height=self.height + 46, template="none")


class ScoreAxis:
    """An axis on which a few very bad scores do not flatten the rest: those worse than `limit` are clipped to it."""

    def __init__(self, scores: Any, sign: int, title: str) -> None:
        values = np.sort(np.asarray(scores, float))
        values = values[np.isfinite(values)][::sign]
        self.title, self.sign, self.limit = title, sign, sign * math.inf
        self.log = bool(sign == 1 and len(values) and 0 < values[0] < values[len(values) * 3 // 4] / 20)
        self.ends = values[[0, -1]] if len(values) else values
        if len(values) >= 8:
            best, most, worst = (np.log if self.log else np.asarray)(values[[0, len(values) * 3 // 4, -1]])
            if abs(worst - best) > 6 * abs(most - best) > 0:
                self.limit = self.ends[1] = (math.exp if self.log else float)(best + 3 * (most - best))

    def beyond(self, values: Any) -> np.ndarray:
        return self.sign * np.asarray(values, float) > self.sign * self.limit

    def clipped(self, values: Any) -> list[float | None]:
        return numbers(np.where(self.beyond(values), self.limit, values))

    def cut_at(self, score: float) -> "ScoreAxis":
        """End the axis at this score, unless no score is better."""
        if len(self.ends) and math.isfinite(score) and self.sign * score > self.sign * self.ends[0]:
            self.limit = self.ends[1] = score
            self.log = self.sign == 1 and 0 < self.ends[0] < score / 20
        return self

    def axis(self, fixed: bool = False) -> Spec:
        spec = axis(self.title, self.ends if self.log else None)
        if fixed and math.isfinite(self.limit):
            low, high = sorted(np.log10(self.ends) if self.log else self.ends)
            spec["range"] = [float(low - (high - low) * 0.04), float(high + (high - low) * 0.04)]
        return spec


def text(words: str, length: int = 28) -> str:
    """Shortened and escaped, since Plotly reads every label as HTML."""
    return html.escape(shortened(words, length), quote=False)


def numbers(values: Any) -> list[float | None]:
    """For JSON: eight significant digits, and None for what is not finite."""
    return [float(f"{value:.8g}") if math.isfinite(value) else None for value in np.asarray(values, float).tolist()]


def axis(title: str, log_over: Any = None, **more: Any) -> Spec:
    """`log_over` makes it logarithmic, with ticks for these values' range."""
    spec: Spec = {"title": {"text": text(title, 40), "standoff": 8, "font": {"size": 12}}} if title else {}
    if log_over is not None:
        ticks = log_ticks(np.nanmin(log_over), np.nanmax(log_over))
        spec |= {"type": "log", "tickvals": ticks, "ticktext": list(map(number, ticks))}
    return spec | more


def log_if_wide(values: Any) -> Any:
    """For `axis`: the values, if they are positive and span more than a factor of 30."""
    finite = np.asarray(values, float)[np.isfinite(np.asarray(values, float))]
    return finite if len(finite) and 0 < finite.min() < finite.max() / 30 else None


def log_ticks(low: float, high: float) -> list[float]:
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    for digits in ((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 5, 7)):
        ticks = [float(f"{digit}e{power}") for power in range(first, last + 1) for digit in digits]
        if len(ticks := [tick for tick in ticks if low / 1.1 <= tick <= high * 1.1]) >= 3:
            return ticks[:: math.ceil(len(ticks) / 6)]
    return [float(low), float(high)]


def named_axis(labels: Iterable[str], title: str = "", length: int = 22, **more: Any) -> Spec:
    """Names at 0, 1, 2, ...; a category axis would merge equal ones and read some as numbers or dates."""
    names = [text(label, length) for label in labels]
    return axis(
        title, tickvals=list(range(len(names))), ticktext=names, showgrid=False, ticklabeloverflow="allow", **more
    )


def time_unit(seconds: float) -> tuple[str, int]:
    return ("seconds", 1) if seconds < 600 else ("minutes", 60) if seconds < 18_000 else ("hours", 3600)


def line(x: Any, y: Any, name: str, colour: str, width: float = 2, shape: str = "linear", **more: Any) -> Spec:
    drawn = {"color": colour, "width": width, "shape": shape, "dash": more.pop("dash", "solid")}
    mode = "lines" if len(x) > 1 else "markers"
    trace = {"type": "scatter", "mode": mode, "x": numbers(x), "y": numbers(y), "name": text(name), "line": drawn}
    return trace | {"marker": {"color": colour}} | more


def faint(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"
