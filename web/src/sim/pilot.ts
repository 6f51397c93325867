/** The network, step for step as Python's `Pilot`. */

import { type Action, type Layer, type Live, type Packed, unpack } from "../data";
import { clamp, sum } from "./maths";

const decayOf = (tau: Packed): Float64Array => unpack(tau).map((steps) => Math.exp(-1 / steps));

class Neurons {
  readonly membranes: Float64Array;
  private readonly weight: Float64Array;
  private readonly bias: Float64Array;
  private readonly decay: Float64Array;
  private readonly synapseDecay: Float64Array;
  private readonly synapses: Float64Array;
  private readonly current: Float64Array;

  constructor(layer: Layer) {
    this.weight = unpack(layer.weight);
    this.bias = unpack(layer.bias);
    this.decay = decayOf(layer.tau);
    // A synapse that keeps nothing passes its input on unchanged.
    this.synapseDecay = layer.synapse_tau ? decayOf(layer.synapse_tau) : new Float64Array(this.bias.length);
    this.synapses = new Float64Array(this.bias.length);
    this.membranes = new Float64Array(this.bias.length);
    this.current = new Float64Array(this.bias.length);
  }

  reset(): void {
    this.synapses.fill(0);
    this.membranes.fill(0);
  }

  charge(signal: ArrayLike<number>): void {
    const { membranes, weight, bias, decay, synapseDecay, synapses, current } = this;
    const size = current.fill(0).length;
    for (let input = 0; input < signal.length; input++) {
      const value = signal[input];
      if (value === 0) continue;
      for (let neuron = 0; neuron < size; neuron++) current[neuron] += value * weight[input * size + neuron];
    }
    for (let neuron = 0; neuron < size; neuron++) {
      const kept = synapseDecay[neuron];
      synapses[neuron] = kept * synapses[neuron] + (1 - kept) * (current[neuron] + bias[neuron]);
      membranes[neuron] = decay[neuron] * membranes[neuron] + synapses[neuron];
    }
  }
}

/** The action for an output of the readout, from −1 at its low limit to 1 at its high one. */
function deflection({ gain, offset }: Action, output: number): number {
  return Math.tanh((gain * output + offset) / 2);
}

/** The same action in its own units. */
export function squash(action: Action, output: number): number {
  const { low, high } = action;
  return clamp(low + ((high - low) * (1 + deflection(action, output))) / 2, low, high);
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
    for (const { neurons } of this.hidden) neurons.reset();
    this.readout.reset();
  }

  step(readings: readonly number[]): number[] {
    this.spikes = new Uint8Array(this.spikes.length);
    const { actions, feedback } = this.controller;
    const last = feedback ? actions.map((action, index) => deflection(action, this.output(index))) : [];
    let signal: ArrayLike<number> = readings.map((value, index) => value / this.typical[index]).concat(last);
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
    return actions.map((action, index) => squash(action, this.output(index)));
  }

  /** The sum of one action's membranes, over the banks of the readout. */
  private output(action: number): number {
    const { length } = this.controller.actions;
    return sum(this.readout.membranes.filter((_, neuron) => neuron % length === action));
  }
}
