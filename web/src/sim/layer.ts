/** One layer's connections and neurons, step for step as Python's `Layer`. */

import { type Convolution, type Layer, unpack } from "../data";
import { MODELS, type Step } from "./models";

/** For each position, which value of the image each entry of its patch is, or −1 in the padding. */
function patchesOf({ image, kernel, strides, padding, positions }: Convolution): Int32Array[] {
  const [rows, columns, channels] = image;
  return Array.from({ length: positions[0] * positions[1] }, (_, position) => {
    const top = Math.floor(position / positions[1]) * strides[0] - padding[0][0];
    const left = (position % positions[1]) * strides[1] - padding[1][0];
    return Int32Array.from({ length: kernel[0] * kernel[1] * channels }, (_, entry) => {
      const pixel = Math.floor(entry / channels);
      const [row, column] = [top + Math.floor(pixel / kernel[1]), left + (pixel % kernel[1])];
      const inside = row >= 0 && row < rows && column >= 0 && column < columns;
      return inside ? (row * columns + column) * channels + (entry % channels) : -1;
    });
  });
}

/** Adds `signal @ weight` to `sums`, or that of one patch of the signal. Most inputs are 0, and cost little. */
function accumulate(
  sums: Float64Array,
  signal: Float64Array,
  weight: Float64Array,
  patch?: Int32Array,
): void {
  const [inputs, size] = [(patch ?? signal).length, sums.length];
  for (let row = 0; row < inputs; row++) {
    const input = patch ? patch[row] : row;
    if (input < 0 || signal[input] === 0) continue;
    const value = signal[input];
    for (let column = 0; column < size; column++) sums[column] += value * weight[row * size + column];
  }
}

export class RunningLayer {
  readonly membranes: Float64Array;
  /** Those of the last step. */
  readonly outputs: Float64Array;
  private readonly weight: Float64Array;
  private readonly bias: Float64Array;
  private readonly recurrent?: Float64Array;
  private readonly currents: Float64Array;
  /** A dense layer is one position that sees the whole signal. */
  private readonly positions: { currents: Float64Array; patch?: Int32Array }[];
  private respond: Step;

  /** A neuron that is marked in `silenced` sends nothing, to its own layer either. */
  constructor(
    private readonly layer: Layer,
    private readonly silenced?: Uint8Array,
  ) {
    this.weight = unpack(layer.weight);
    this.bias = unpack(layer.bias);
    this.recurrent = layer.recurrent && unpack(layer.recurrent);
    [this.membranes, this.outputs, this.currents] = [0, 1, 2].map(() => new Float64Array(this.bias.length));
    const patches = layer.convolution ? patchesOf(layer.convolution) : [undefined];
    const channels = this.bias.length / patches.length;
    this.positions = patches.map((patch, position) => ({
      currents: this.currents.subarray(position * channels, (position + 1) * channels),
      patch,
    }));
    this.respond = this.atRest();
  }

  reset(): void {
    this.respond = this.atRest();
  }

  step(signal: Float64Array): Float64Array {
    const { currents, outputs, recurrent, respond, silenced } = this;
    currents.set(this.bias);
    for (const position of this.positions) accumulate(position.currents, signal, this.weight, position.patch);
    if (recurrent) accumulate(currents, outputs, recurrent);
    for (let neuron = 0; neuron < outputs.length; neuron++) {
      const output = respond(neuron, currents[neuron]);
      outputs[neuron] = silenced?.[neuron] ? 0 : output;
    }
    return outputs;
  }

  private atRest(): Step {
    const { layer, membranes } = this;
    this.outputs.fill(0);
    membranes.fill(0).set(layer.initial ? unpack(layer.initial) : []);
    return MODELS[layer.kind](layer, membranes);
  }
}
