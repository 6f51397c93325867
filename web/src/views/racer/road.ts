/** The road, in metres with y up. */

import { dashPeriod } from "../../sim/camera";
import type { Point } from "../../sim/maths";
import type { Segment, Track } from "../../sim/track";
import { fill, type Pen, stroke, trace } from "../../ui/surface";
import { ink } from "../../ui/theme";
import { enter } from "./art";

/** `shown` is the part that is in the picture. */
export function drawRoad(pen: Pen, track: Track, shown: readonly Segment[] = track.segments): void {
  const even = track.halfWidths.every((sides) => sides.every((side) => side === track.widest));
  for (const [colour, margin] of [
    [ink("kerb", 0.14), 0.45],
    [ink("kerb"), 0.07],
    [ink("road"), 0],
  ] as const) {
    if (even) {
      traceLine(pen, track, shown);
      stroke(pen, colour, 2 * (track.widest + margin));
    } else {
      tracePieces(pen, track, shown, margin);
      fill(pen, colour);
    }
  }
  trace(pen, track.points);
  pen.closePath();
  pen.lineCap = "butt";
  stroke(pen, ink("paint", 0.55), 0.08, [dashPeriod(track) / 2]);

  enter(pen, { x: track.points[0][0], y: track.points[0][1], heading: track.startHeading });
  const [right, left] = track.halfWidths[0];
  const square = (right + left) / 8;
  pen.fillStyle = ink("paint");
  for (let across = 0; across < 8; across++) {
    pen.fillRect(-(across % 2) * square, across * square - right, square, square);
  }
  pen.restore();
}

function traceLine(pen: Pen, { points }: Track, shown: readonly Segment[]): void {
  pen.beginPath();
  shown.forEach(({ index, x, y }, place) => {
    if (shown[place - 1]?.index !== index - 1) pen.moveTo(x, y);
    pen.lineTo(...points[(index + 1) % points.length]);
  });
}

/** Piece by piece, since offset edges cross in tight bends. Each reaches back round its first corner. */
function tracePieces(pen: Pen, track: Track, shown: readonly Segment[], margin: number): void {
  pen.beginPath();
  for (const segment of shown) {
    const { index } = segment;
    const next = (index + 1) % track.points.length;
    const edge = (side: number): Point[] => {
      const beside = (point: number, { forwardX, forwardY }: Segment): Point => {
        const offset = (2 * side - 1) * (track.halfWidths[point][side] + margin);
        return [track.points[point][0] - offset * forwardY, track.points[point][1] + offset * forwardX];
      };
      return [
        beside(index, track.segments.at(index - 1) as Segment),
        beside(index, segment),
        beside(next, segment),
      ];
    };
    const [first, ...rest] = [...edge(0), ...edge(1).reverse()];
    pen.moveTo(...first);
    for (const point of rest) pen.lineTo(...point);
    pen.closePath();
  }
}
