/** The neuron models, each as its file in `spikeloop/controller/neurons`. */

import { type Kind, type NeuronParameters, type Packed, unpack } from "../data";

/** One step of one neuron, from its input current to its output. */
export type Step = (neuron: number, current: number) => number;
/** Makes the step, which moves `membranes` on. Any further state is the step's own, and starts at 0. */
type Model = (parameters: NeuronParameters, membranes: Float64Array) => Step;

const decayOf = (tau: Packed): Float64Array => unpack(tau).map((steps) => Math.exp(-1 / steps));
const spike = (excess: number): number => Number(excess >= 0);

const li: Model = ({ tau }, membranes) => {
  const decay = decayOf(tau);
  return (neuron, current) => {
    membranes[neuron] = decay[neuron] * membranes[neuron] + current;
    return membranes[neuron];
  };
};

const relu: Model = (parameters, membranes) => {
  const charge = li(parameters, membranes);
  return (neuron, current) => Math.max(0, charge(neuron, current));
};

/** A neuron fires at its threshold plus its `rise`. */
function lif(parameters: NeuronParameters, membranes: Float64Array, rise = membranes.map(() => 0)): Step {
  const [charge, threshold] = [li(parameters, membranes), unpack(parameters.threshold)];
  const toZero = parameters.reset === "zero";
  return (neuron, current) => {
    const fired = spike(charge(neuron, current) - threshold[neuron] - rise[neuron]);
    if (fired) membranes[neuron] = toZero ? 0 : membranes[neuron] - threshold[neuron];
    return fired;
  };
}

/** The same neurons behind a synapse, if the layer has one. */
function withSynapse(model: Model): Model {
  return (parameters, membranes) => {
    const fire = model(parameters, membranes);
    if (!parameters.synapse_tau) return fire;
    const [decay, synapses] = [decayOf(parameters.synapse_tau), membranes.map(() => 0)];
    return (neuron, current) => {
      synapses[neuron] = decay[neuron] * synapses[neuron] + (1 - decay[neuron]) * current;
      return fire(neuron, synapses[neuron]);
    };
  };
}

const alif: Model = (parameters, membranes) => {
  const [adaptation, sinking] = [unpack(parameters.adaptation), decayOf(parameters.adaptation_tau)];
  const rise = membranes.map(() => 0);
  const fire = lif(parameters, membranes, rise);
  return (neuron, current) => {
    const fired = fire(neuron, current);
    rise[neuron] = sinking[neuron] * rise[neuron] + adaptation[neuron] * fired;
    return fired;
  };
};

const lateLif: Model = (parameters, membranes) => {
  const { reset, fires_late } = parameters;
  const [charge, threshold] = [li(parameters, membranes), unpack(parameters.threshold)];
  return (neuron, current) => {
    const crossed = spike(membranes[neuron] - threshold[neuron]);
    const charged = charge(neuron, current);
    const membrane = reset === "zero" ? charged * (1 - crossed) : charged - crossed * threshold[neuron];
    const fired = fires_late ? crossed : spike(membrane - threshold[neuron]);
    membranes[neuron] = reset === "subtract-at-once" ? charged - fired * threshold[neuron] : membrane;
    return fired;
  };
};

const population: Model = (_, membranes) => (neuron, current) => {
  const charged = membranes[neuron] + Math.exp(-0.5 * current ** 2);
  const fired = spike(charged - 1);
  membranes[neuron] = charged - fired;
  return fired;
};

const delta: Model = ({ tau }, membranes) => {
  const decay = decayOf(tau);
  return (neuron, current) => {
    const level = decay[neuron] * membranes[neuron];
    const fired = spike(current - level - 1);
    membranes[neuron] = level + fired - spike(level - current - 1);
    return fired;
  };
};

export const MODELS: Record<Kind, Model> = {
  lif,
  cuba: withSynapse(lif),
  alif,
  "late-lif": withSynapse(lateLif),
  li,
  relu,
  population,
  delta,
};
