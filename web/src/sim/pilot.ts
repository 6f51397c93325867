/** The network, step for step as Python's `Pilot`. */

import { type Action, type Layer, type Live, unpack } from "../data";
import { clamp, sum } from "./maths";

class Neurons {
  readonly membranes: Float64Array;
  private readonly weight: Float64Array;
  private readonly bias: Float64Array;
  private readonly decay: Float64Array;
  private readonly current: Float64Array;

  constructor(layer: Layer) {
    this.weight = unpack(layer.weight);
    this.bias = unpack(layer.bias);
    this.decay = unpack(layer.tau).map((tau) => Math.exp(-1 / tau));
    this.membranes = new Float64Array(this.bias.length);
    this.current = new Float64Array(this.bias.length);
  }

  charge(signal: ArrayLike<number>): void {
    const { membranes, weight, bias, decay, current } = this;
    const size = current.fill(0).length;
    for (let input = 0; input < signal.length; input++) {
      const value = signal[input];
      if (value === 0) continue;
      for (let neuron = 0; neuron < size; neuron++) current[neuron] += value * weight[input * size + neuron];
    }
    for (let neuron = 0; neuron < size; neuron++) {
      membranes[neuron] = decay[neuron] * membranes[neuron] + (current[neuron] + bias[neuron]);
    }
  }
}

/** The action for a readout membrane. */
export function squash({ low, high, gain, offset }: Action, membrane: number): number {
  return clamp(low + ((high - low) * (1 + Math.tanh((gain * membrane + offset) / 2))) / 2, low, high);
}

export class Pilot {
  /** Of all LIF layers, side by side. Each step makes a new array, so a caller may keep it. */
  spikes: Uint8Array;
  private readonly typical: number[];
  private readonly hidden: { neurons: Neurons; threshold: Float64Array; toZero: boolean }[];
  private readonly readout: Neurons;

  /** A neuron that is marked in `silenced` sends no spikes. */
  constructor(
    private readonly controller: Live,
    private readonly silenced: Uint8Array = new Uint8Array(sum(controller.layerSizes)),
  ) {
    this.typical = controller.readings.flatMap(({ typical, count }) => Array<number>(count).fill(typical));
    this.hidden = controller.hidden.map((layer) => ({
      neurons: new Neurons(layer),
      threshold: unpack(layer.threshold),
      toZero: layer.reset === "zero",
    }));
    this.readout = new Neurons(controller.readout);
    this.spikes = new Uint8Array(silenced.length);
  }

  reset(): void {
    for (const { neurons } of this.hidden) neurons.membranes.fill(0);
    this.readout.membranes.fill(0);
  }

  step(readings: readonly number[]): number[] {
    this.spikes = new Uint8Array(this.spikes.length);
    let signal: ArrayLike<number> = readings.map((value, index) => value / this.typical[index]);
    let first = 0;
    for (const { neurons, threshold, toZero } of this.hidden) {
      neurons.charge(signal);
      neurons.membranes.forEach((charged, neuron, membranes) => {
        if (charged < threshold[neuron]) return;
        membranes[neuron] = toZero ? 0 : charged - threshold[neuron];
        this.spikes[first + neuron] = 1 - this.silenced[first + neuron];
      });
      signal = this.spikes.subarray(first, first + threshold.length);
      first += threshold.length;
    }
    this.readout.charge(signal);
    return this.controller.actions.map((action, index) => squash(action, this.readout.membranes[index]));
  }
}
