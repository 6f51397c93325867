/** The network, step for step as Python's `Pilot`. */

import { type Action, type Live, neuronCount, unpack } from "../data";
import { RunningLayer } from "./layer";
import { clamp, sum } from "./maths";

/** The action for an output of the readout, from −1 at its low limit to 1 at its high one. */
function deflection({ gain, offset }: Action, output: number): number {
  return Math.tanh((gain * output + offset) / 2);
}

/** The same action in its own units. */
export function squash(action: Action, output: number): number {
  const { low, high } = action;
  return clamp(low + ((high - low) * (1 + deflection(action, output))) / 2, low, high);
}

function joined(head: Float64Array, tail: Float64Array): Float64Array {
  const both = new Float64Array(head.length + tail.length);
  both.set(head);
  both.set(tail, head.length);
  return both;
}

export class Pilot {
  /** Of all hidden layers, side by side, and 0 in one that does not spike. */
  readonly spikes: Uint8Array;
  /** The same neurons' outputs from 0 to 1, to draw. Each step makes a new array, so a caller may keep it. */
  activity: Float32Array;
  private readonly typical: number[];
  private readonly limits?: Float64Array[];
  private readonly route: Float64Array[];
  private readonly convolutions: number;
  private readonly hidden: RunningLayer[];
  private readonly readout: RunningLayer;

  /** A neuron that is marked in `silenced` sends nothing. */
  constructor(
    private readonly controller: Live,
    silenced: Uint8Array = new Uint8Array(neuronCount(controller.layers)),
  ) {
    this.typical = controller.readings.flatMap(({ typical, count }) => Array<number>(count).fill(typical));
    this.limits = controller.limits?.map(unpack);
    this.route = controller.route.map(unpack);
    this.convolutions = controller.hidden.filter((layer) => layer.convolution).length;
    this.hidden = controller.hidden.map((layer, index) => {
      const first = neuronCount(controller.layers.slice(0, index));
      return new RunningLayer(layer, silenced.subarray(first));
    });
    this.readout = new RunningLayer(controller.readout);
    this.spikes = new Uint8Array(silenced.length);
    this.activity = new Float32Array(silenced.length);
  }

  reset(): void {
    for (const layer of [...this.hidden, this.readout]) layer.reset();
  }

  step(readings: readonly number[]): number[] {
    const { actions, feedback } = this.controller;
    const last = feedback ? actions.map((action, index) => deflection(action, this.output(index))) : [];
    const inputs = readings
      .map((value, index) => this.limited(value, index) / this.typical[index])
      .concat(last);
    const [first, others] = this.route.map((indices) => indices.map((index) => inputs[index]));
    let signal: Float64Array = first;
    for (const [index, layer] of [...this.hidden, this.readout].entries()) {
      signal = layer.step(index === this.convolutions ? joined(signal, others) : signal);
    }
    this.gatherOutputs();
    return actions.map((action, index) => squash(action, this.output(index)));
  }

  private limited(value: number, index: number): number {
    return this.limits ? clamp(value, this.limits[0][index], this.limits[1][index]) : value;
  }

  private gatherOutputs(): void {
    this.activity = new Float32Array(this.spikes.length);
    let first = 0;
    for (const [index, { outputs }] of this.hidden.entries()) {
      const { spiking } = this.controller.layers[index];
      if (spiking) this.spikes.set(outputs, first);
      this.activity.set(spiking ? outputs : outputs.map((value) => 1 - 1 / (1 + Math.abs(value))), first);
      first += outputs.length;
    }
  }

  /** The sum of one action's membranes, over the banks of the readout. */
  private output(action: number): number {
    const { length } = this.controller.actions;
    return sum(this.readout.membranes.filter((_, neuron) => neuron % length === action));
  }
}
