/** From a stroke of the pointer to a track. Past the first pass, the work is the same for any stroke. */

import { apart, bounds, clamp, mix, type Point, sum, wrap } from "./maths";
import { HALF_WIDTH, Track } from "./track";

const POINTS = 192;
/** In the stroke's own pixels. */
const SMALLEST = 40;
/** The root mean square distance from the middle, in metres. The training tracks have 6 to 10. */
const SIZE = 9;
const TIGHTEST_RADIUS = 1.5;
const MOST_PASSES = 300;
/** The widest gap that is closed, as a share of the stroke. That of a half circle is 0.64. */
const WIDEST_GAP = 0.7;
/** Between the centre lines of two stretches, so that the camera sees a verge between them. */
const CLEARANCE = 2 * HALF_WIDTH + 0.8;
/** Points nearer than this along the road are on one stretch. */
const ONE_STRETCH = 4;

/** A track, or a hint that says what to draw instead. The stroke's y is up. */
export function trackFromSketch(stroke: readonly Point[]): Track | string {
  const { width, height } = bounds(stroke);
  if (Math.max(width, height) < SMALLEST)
    return "That is too small for a track. Press and drag to draw a big loop.";
  const line = withoutOvershoot(evenly(stroke));
  if (apart(line[0], line[line.length - 1]) > WIDEST_GAP * sum(gaps(line))) {
    return "That is not a loop yet. Curve back to where you began.";
  }
  const points = smoothed(line);
  const crowded = !points || tooClose(points);
  if (crowded)
    return "That road would cross or touch itself. Draw one wide loop, with room between its sides.";
  return new Track(fromTheStraight(points));
}

const gaps = (line: readonly Point[]): number[] =>
  line.slice(1).map((point, index) => apart(point, line[index]));

/** Equally spaced along an open line, with both of its ends. */
function evenly(line: readonly Point[]): Point[] {
  const lengths = gaps(line);
  const spacing = sum(lengths) / POINTS;
  let [piece, behind] = [0, 0];
  return Array.from({ length: POINTS + 1 }, (_, index) => {
    while (piece < lengths.length - 1 && behind + lengths[piece] < index * spacing)
      behind += lengths[piece++];
    const share = clamp((index * spacing - behind) / (lengths[piece] || 1), 0, 1);
    return [mix(line[piece][0], line[piece + 1][0], share), mix(line[piece][1], line[piece + 1][1], share)];
  });
}

/** A hand seldom stops where it began, so the ends are cut where they pass nearest to each other. */
function withoutOvershoot(line: readonly Point[]): Point[] {
  let [first, last] = [0, POINTS];
  for (let start = 0; start < POINTS / 4; start++) {
    for (let end = (3 * POINTS) / 4; end <= POINTS; end++) {
      if (apart(line[start], line[end]) < apart(line[first], line[last])) [first, last] = [start, end];
    }
  }
  const meet = apart(line[first], line[last]) < sum(gaps(line)) / 12;
  return meet ? line.slice(first, last + 1) : [...line];
}

const at = <Item>(loop: readonly Item[], index: number): Item => loop[(index + loop.length) % loop.length];

/** Closed, equally spaced, centred and at full size. */
function tidied(line: readonly Point[]): Point[] {
  const loop = evenly([...line, line[0]]).slice(0, POINTS);
  const [middleX, middleY] = [0, 1].map((axis) => sum(loop.map((point) => point[axis])) / POINTS);
  const size = Math.sqrt(sum(loop.map((point) => apart(point, [middleX, middleY]) ** 2)) / POINTS);
  return loop.map(([x, y]) => [((x - middleX) * SIZE) / size, ((y - middleY) * SIZE) / size]);
}

function curvatures(loop: readonly Point[]): number[] {
  const headings = loop.map(([x, y], index) =>
    Math.atan2(at(loop, index + 1)[1] - y, at(loop, index + 1)[0] - x),
  );
  const spacing = sum(gaps(loop)) / (POINTS - 1);
  return headings.map(
    (heading, index) => Math.abs(wrap(heading - at(headings, index - 1), 2 * Math.PI)) / spacing,
  );
}

/** A few passes take out the hand's shake. Later ones ease only the corners that a car could not take. */
function smoothed(line: readonly Point[]): Point[] | undefined {
  let loop = tidied(line);
  for (let pass = 0; pass < MOST_PASSES; pass++) {
    const tight = curvatures(loop).map((curvature) => pass < 8 || curvature > 1 / TIGHTEST_RADIUS);
    if (!tight.includes(true)) return loop;
    loop = tidied(
      loop.map((point, index, all) => {
        if (![-3, -2, -1, 0, 1, 2, 3].some((offset) => at(tight, index + offset))) return point;
        const [before, after] = [at(all, index - 1), at(all, index + 1)];
        return [(before[0] + point[0] + after[0]) / 3, (before[1] + point[1] + after[1]) / 3];
      }),
    );
  }
  return undefined;
}

function tooClose(loop: readonly Point[]): boolean {
  const stretch = ONE_STRETCH / apart(loop[0], loop[1]);
  return loop.some((point, index) =>
    loop.some(
      (other, far) => Math.abs(wrap(far - index, POINTS)) > stretch && !(apart(point, other) >= CLEARANCE),
    ),
  );
}

/** A car at rest sees nothing, so it must start where straight ahead is right. */
function fromTheStraight(loop: readonly Point[]): Point[] {
  const bends = curvatures(loop);
  const ahead = bends.map((_, index) => sum([...bends, ...bends].slice(index, index + 12)));
  const start = ahead.indexOf(Math.min(...ahead));
  return [...loop.slice(start), ...loop.slice(0, start)];
}
