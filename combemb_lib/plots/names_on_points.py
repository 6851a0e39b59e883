"""Names on a scatter plot that keep apart from one another and inside the panel, whatever its final size."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.patheffects import withStroke
from matplotlib.text import Annotation, Text
from scipy.spatial import KDTree

from combemb_lib.plots.style import BLACK

_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_DIRECTIONS = np.c_[np.sin(_ANGLES), np.cos(_ANGLES)]
_GAPS = np.array([2, 5, 9, 14, 20, 28, 38, 50, 65, 85])  # typographic points, between a name and its place
_CLEARANCE = 1.0  # likewise, round a name
_COVERING_COSTS = 12  # as much as a gap of this size, for a name that hides many points


class NamesOnPoints(Artist):
    """Moves the names just before they are drawn. Earlier ones choose first, and one without room is left out."""

    def __init__(self, ax: Axes, points: np.ndarray) -> None:
        super().__init__()
        self.ax, self.points, self.names = ax, points[:: len(points) // 1500 + 1], list[Annotation]()
        self.set(zorder=0, in_layout=False)
        ax.add_artist(self)

    def add(self, text: str, place: np.ndarray, size: float, bold: bool) -> None:
        line = {"arrowstyle": "-", "linewidth": 0.4, "color": BLACK, "shrinkA": 0, "shrinkB": 0}
        name = self.ax.annotate(text, (place[0], place[1]), (0, 0), textcoords="offset points", arrowprops=line)
        name.set(ha="center", va="center", size=size, weight="bold" if bold else "normal", zorder=5, in_layout=False)
        name.set_bbox({"pad": 0.5, "facecolor": "none", "edgecolor": "none"})  # where the line ends
        name.set_path_effects([withStroke(linewidth=1.8, foreground="white")])
        self.names.append(name)

    def draw(self, renderer: RendererBase) -> None:
        scale = np.asarray(renderer.points_to_pixels(1))
        points, (low, high) = self.ax.transData.transform(self.points) / scale, self.ax.bbox.get_points() / scale
        places = self.ax.transData.transform(np.reshape([name.xy for name in self.names], (-1, 2))) / scale
        centres, halves = places, np.zeros_like(places)  # what is taken: at first, only the places themselves
        for name, place in zip(self.names, places, strict=True):
            name.set_visible(True)
            half = np.array(Text.get_window_extent(name, renderer).size) / scale / 2 + _CLEARANCE
            to_edge = 1 / np.abs(_DIRECTIONS / half).max(axis=1)
            options = place + ((_GAPS[:, None] + to_edge)[..., None] * _DIRECTIONS).reshape(-1, 2)
            options = options.clip(low + half, high - half)
            gaps = np.linalg.norm((np.abs(options - place) - half).clip(0), axis=1)
            covered = KDTree(points / half).query_ball_point(options / half, 1, p=np.inf, return_length=True)
            is_free = (np.abs(options[:, None] - centres) >= half + halves).any(axis=2).all(axis=1)
            best = np.where(is_free, gaps + _COVERING_COSTS * covered / (covered + 5), np.inf).argmin()
            name.set(visible=bool(is_free[best] and (2 * half <= high - low).all()), position=options[best] - place)
            if name.get_visible():
                centres, halves = np.vstack([centres, options[best]]), np.vstack([halves, half])
