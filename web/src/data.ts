/** What Python puts into the page. `spikeloop/viz/page` writes these shapes. */

export interface Packed {
  kind: "bits" | "float32" | "float64";
  length: number;
  base64: string;
}

export interface Reading {
  name: string;
  unit: string;
  meaning: string;
  typical: number;
  count: number;
}

export interface Action {
  name: string;
  unit: string;
  meaning: string;
  low: number;
  high: number;
  gain: number;
  offset: number;
}

type Pair = [rows: number, columns: number];
export type Image = [rows: number, columns: number, channels: number];

export interface Convolution {
  image: Image;
  kernel: Pair;
  strides: Pair;
  padding: [top_and_bottom: number[], left_and_right: number[]];
  positions: Pair;
}

/** Each neuron's, under the names of the controller file. A layer has those of its kind. */
export interface NeuronParameters {
  tau: Packed;
  threshold: Packed;
  reset: "zero" | "subtract" | "subtract-at-once";
  synapse_tau?: Packed;
  adaptation: Packed;
  adaptation_tau: Packed;
  fires_late: boolean;
}

export type Kind = "lif" | "cuba" | "alif" | "late-lif" | "li" | "relu" | "population" | "delta";

export interface Layer extends NeuronParameters {
  kind: Kind;
  /** A row for each input, or in a convolution for each value of a patch. */
  weight: Packed;
  bias: Packed;
  recurrent?: Packed;
  convolution: Convolution | null;
  /** The membranes at the start, if they are not 0. */
  initial?: Packed;
}

/** What it takes to draw a hidden layer. */
export interface Outline {
  name: string;
  size: number;
  spiking: boolean;
  /** Of a convolution. Its neurons are in this order, with the channels innermost. */
  maps: Image | null;
}

export interface Imperfections {
  action_delay?: number;
  action_lag?: number;
  reading_delay?: number;
  threshold_spread?: number;
  leak_rate?: number;
  shot_rate?: number;
  hot_pixels?: number;
  dead_pixels?: number;
}

export interface SensorFlaws {
  noise: number;
  bias: number;
  drift: number;
  reading_quantisation: number;
  outliers: number;
  drops: number;
}

export interface ActuatorFlaws {
  dead_band: number;
  action_quantisation: number;
}

interface Common {
  name: string;
  notes: string[];
  dt: number;
  readings: Reading[];
  actions: Action[];
  layers: Outline[];
}

export interface Live extends Common {
  view: "drone" | "racer";
  hidden: Layer[];
  /** One or more banks, each with a neuron for every action. */
  readout: Layer;
  /** Whether the first layer also reads the last actions, after the readings, each from −1 to 1. */
  feedback: boolean;
  /** The guard's, for each value of the readings. A controller with no ranges has none. */
  limits: [low: Packed, high: Packed] | null;
  /** Which inputs the first layer reads, and which the first dense layer reads after the convolutions. */
  route: [first: Packed, others: Packed];
  /** Those of the world, where they may differ from the built-in one's. */
  parameters: Record<string, number>;
  imperfections: Imperfections;
  /** The amounts for each reading and each action, in its own unit. */
  sensors: SensorFlaws[];
  actuators: ActuatorFlaws[];
  outlierSize: number;
  /** The racer's: its camera's columns and rows, and the tracks from files. */
  resolution: [number, number];
  circuits: Circuit[];
}

/** Both arrays have two values for each point: x and y, and the widths to the right and to the left. */
export interface Circuit {
  name: string;
  points: Packed;
  halfWidths: Packed;
}

/** Every array has a row for each step. */
export interface Episode {
  title: string;
  steps: number;
  readings: Packed[];
  actions: Packed;
  /** For each hidden layer, from 0 to 1: a value for each neuron, or for each feature map. */
  rasters: Packed[];
  /** Their number, if any layer spikes. */
  spikes: Packed | null;
  /** Of the quadrotor: its position, then its attitude as a quaternion x, y, z, w. */
  pose: Packed | null;
}

export interface Recorded extends Common {
  view: "recorded";
  episodes: Episode[];
}

export type Exhibit = Live | Recorded;

export const neuronCount = (layers: readonly Outline[]): number =>
  layers.reduce((count, { size }) => count + size, 0);

export function unpack({ kind, length, base64 }: Packed): Float64Array {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  if (kind === "bits") {
    return Float64Array.from({ length }, (_, index) => (bytes[index >> 3] >> (7 - (index & 7))) & 1);
  }
  return Float64Array.from(new (kind === "float32" ? Float32Array : Float64Array)(bytes.buffer));
}

export function unpackRows(packed: Packed, rows: number): Float64Array[] {
  const values = unpack(packed);
  const width = values.length / rows;
  return Array.from({ length: rows }, (_, row) => values.subarray(row * width, (row + 1) * width));
}
