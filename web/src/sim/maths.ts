export type Point = readonly [x: number, y: number];
export type Random = () => number;

export const clamp = (value: number, low: number, high: number): number =>
  Math.min(Math.max(value, low), high);
export const mix = (from: number, to: number, share: number): number => from + (to - from) * share;
export const sigmoid = (value: number): number => 1 / (1 + Math.exp(-value));
export const wrap = (value: number, period: number): number => value - period * Math.round(value / period);
export const apart = (a: Point, b: Point): number => Math.hypot(a[0] - b[0], a[1] - b[1]);

/** `after`, with some of its parts only `share` of the way there from `before`. */
export function between<Part extends string, State extends Record<Part, number>>(
  before: Record<Part, number>,
  after: State,
  parts: readonly Part[],
  share: number,
): State {
  return {
    ...after,
    ...Object.fromEntries(parts.map((part) => [part, mix(before[part], after[part], share)])),
  };
}

export function sum(values: ArrayLike<number>): number {
  let total = 0;
  for (let index = 0; index < values.length; index++) total += values[index];
  return total;
}

/** The lowest and the highest of the values that are finite. */
export function range(values: Iterable<number>): [low: number, high: number] {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return low <= high ? [low, high] : [0, 0];
}

export function bounds(points: readonly Point[]): { middle: Point; width: number; height: number } {
  const [left, right] = range(points.map(([x]) => x));
  const [bottom, top] = range(points.map(([, y]) => y));
  return { middle: [(left + right) / 2, (bottom + top) / 2], width: right - left, height: top - bottom };
}

export function normal(random: Random = Math.random): number {
  return Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
}
