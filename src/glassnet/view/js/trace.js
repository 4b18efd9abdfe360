// Following a number back through the graph, by the descriptions that report/reach.py gives.

import { ownValues } from "./panel.js";
import { frameOf, ravel, unravel } from "./tensor.js";

/** @import { PanelSpec } from "./panel.js" */
/** @import { Tensor } from "./tensor.js" */

/**
 * @typedef {object} Span Along one axis of an operand, `size` taps from `index[follows] * stride + start`.
 * @property {number | null} follows An axis of the result.
 * @property {number} size
 * @property {number} stride
 * @property {number[]} starts One for each sample, or one for all.
 * @property {number} dilation
 */
/**
 * @typedef {object} Operand An earlier stage, read through spans or through a table of copied elements.
 * @property {number} stage
 * @property {Span[]} [spans]
 * @property {Tensor} [copies]
 */
/**
 * @typedef {object} Stage
 * @property {string} name
 * @property {string} op
 * @property {string} rule
 * @property {string} shape
 * @property {number} weights
 * @property {string[]} parameters
 * @property {Operand[]} operands
 * @property {PanelSpec} panel
 * @property {boolean} traceable
 * @property {{ weight: Tensor, bias: Tensor | null, axis: number } | null} sum Kernels in the order of the taps.
 */

/** @param {Stage} stage */
export function frameShape(stage) {
  return stage.panel.frames.shape.slice(1);
}

/**
 * Where along an operand's axis a span starts, for one place of the result. Below 0 is padding.
 * @param {Span} span
 * @param {number} place
 * @param {number} sample
 */
function firstRead({ stride, starts }, place, sample) {
  return place * stride + (starts[sample] ?? starts[0]);
}

/**
 * For each of an operand's axes, the place in the result that it follows.
 * @param {Span[]} spans
 * @param {number[]} index
 */
function followed(spans, index) {
  return spans.map(({ follows }) => (follows === null ? 0 : index[follows]));
}

/**
 * The operand's elements that one element of a stage reads, in order. Padding is -1.
 * @param {Stage[]} stages
 * @param {Stage} stage
 * @param {Operand} operand
 * @param {number} element
 * @param {number} sample
 */
export function taps(stages, stage, { stage: source, spans = [], copies }, element, sample) {
  if (copies) return [frameOf(copies, sample)[element]];
  const [shape, { length }] = [frameShape(stages[source]), ownValues(stages[source].panel, sample)];
  let found = [0];
  followed(spans, unravel(element, frameShape(stage))).forEach((place, axis) => {
    const { size, dilation } = spans[axis];
    const first = firstRead(spans[axis], place, sample);
    const places = Array.from({ length: size }, (_, tap) => first + tap * dilation);
    found = found.flatMap((outer) =>
      places.map((at) => (outer < 0 || at < 0 || at >= shape[axis] ? -1 : outer * shape[axis] + at)),
    );
  });
  return found.map((at) => (at < length ? at : -1));
}

/**
 * For each stage, the elements that can affect the given one.
 * @param {Stage[]} stages In the order of computing.
 * @param {number} last
 * @param {number} element
 * @param {number} sample
 */
export function receptiveFields(stages, last, element, sample) {
  const fields = stages.map(() => /** @type {Set<number>} */ (new Set()));
  fields[last].add(element);
  for (let at = last; at >= 0; at--) {
    const stage = stages[at];
    for (const { stage: source, spans = [], copies } of stage.traceable ? stage.operands : []) {
      const table = copies && frameOf(copies, sample);
      const read = table
        ? Array.from(fields[at], (member) => table[member])
        : spread(fields[at], frameShape(stage), spans, frameShape(stages[source]), sample);
      const { length } = ownValues(stages[source].panel, sample);
      for (const tap of read) if (tap >= 0 && tap < length) fields[source].add(tap);
    }
  }
  return fields;
}

/**
 * All that some elements read through spans. Windows overlap, so the region grows along one axis at a time.
 * @param {Set<number>} elements
 * @param {number[]} shape Of the result.
 * @param {Span[]} spans
 * @param {number[]} sourceShape
 * @param {number} sample
 */
function spread(elements, shape, spans, sourceShape, sample) {
  const sizes = spans.map(({ follows }) => (follows === null ? 1 : shape[follows]));
  let region = new Uint8Array(product(sizes));
  for (const element of elements) region[ravel(followed(spans, unravel(element, shape)), sizes)] = 1;
  spans.forEach((span, axis) => {
    const [inner, length] = [product(sizes.slice(axis + 1)), sourceShape[axis]];
    const wider = new Uint8Array((region.length / sizes[axis]) * length);
    for (const member of marked(region)) {
      const [outer, place, rest] = unravel(member, [Infinity, sizes[axis], inner]);
      const first = firstRead(span, place, sample);
      const end = Math.min(length, first + span.size * span.dilation);
      for (let at = first; at < end; at += span.dilation) {
        if (at >= 0) wider[(outer * length + at) * inner + rest] = 1;
      }
    }
    region = wider;
  });
  return marked(region);
}

/** @param {number[]} sizes */
function product(sizes) {
  return sizes.reduce((total, size) => total * size, 1);
}

/** @param {Uint8Array} mask */
function marked(mask) {
  const places = [];
  for (let at = 0; at < mask.length; at++) if (mask[at]) places.push(at);
  return places;
}
