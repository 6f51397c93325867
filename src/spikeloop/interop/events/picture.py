"""What the network saw and did in a replay."""

from typing import NamedTuple

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from spikeloop._util.style import BLUE, ORANGE, as_png, literal
from spikeloop.controller.signals import Action, with_unit

MOST_KEPT, FRAMES_ACROSS, FRAMES_DOWN = 1024, 4, 2


class Moment(NamedTuple):
    seconds: float
    frame: np.ndarray
    actions: np.ndarray


class Album:
    """Evenly spaced steps of a replay of any length."""

    def __init__(self) -> None:
        self.moments: list[Moment] = []
        self._seen, self._every = 0, 1

    def offer(self, moment: Moment) -> None:
        if not self._seen % self._every:
            self.moments.append(moment._replace(frame=moment.frame.astype(np.int8)))
        self._seen += 1
        if len(self.moments) > MOST_KEPT:
            self.moments, self._every = self.moments[::2], 2 * self._every

    def picture(self, name: str, actions: tuple[Action, ...]) -> bytes:
        return as_png(lambda figure: self._draw(figure, name, actions))

    def _draw(self, figure: Figure, name: str, actions: tuple[Action, ...]) -> None:
        figure.set_figheight(6.5)
        thinned = f" One step in {self._every} is plotted." * (self._every > 1)
        figure.suptitle(f"What the network saw of {literal(name)}: ON orange, OFF blue.{thinned}")
        above, below = figure.subfigures(2, squeeze=False).flat
        times, colours = [each.seconds for each in self.moments], ListedColormap([BLUE, "#f2f3f6", ORANGE])
        # The first step of a drive sees nothing.
        spread = np.linspace(0, len(times) - 1, FRAMES_ACROSS * FRAMES_DOWN + 1)[1:]
        spread = spread if len(times) > len(spread) else np.arange(len(times), dtype=float)
        for place, index in enumerate(np.unique(spread.round().astype(int)), start=1):
            axes = above.add_subplot(FRAMES_DOWN, FRAMES_ACROSS, place, xticks=[], yticks=[])
            axes.imshow(self.moments[index].frame, colours, vmin=-1, vmax=1, interpolation="none")
            axes.set_title(f"{times[index]:.2f} s")
            axes.spines[:].set_visible(False)
        firing, *panels = below.subplots(1 + len(actions), sharex=True, squeeze=False).flat
        firing.plot(times, [np.count_nonzero(each.frame) for each in self.moments])
        firing.set(title="pixels that fired", ylim=(0, None))
        for index, (axes, action) in enumerate(zip(panels, actions, strict=True)):
            axes.plot(times, [each.actions[index] for each in self.moments])
            margin = 0.05 * (action.high - action.low)
            axes.set(
                title=literal(with_unit(action.name, action.unit)),
                ylim=(action.low - margin, action.high + margin),
            )
        panels[-1].set_xlabel("time from the first step (s)")
