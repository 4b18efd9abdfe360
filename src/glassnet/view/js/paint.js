// Colouring a frame's cells and its legend.

/** @import { Layout } from "./layout.js" */
/** @import { Tensor, Values } from "./tensor.js" */

/**
 * @typedef {object} Scale
 * @property {Tensor} table 256 RGB colours.
 * @property {boolean} centred
 * @property {number[] | null} range Null where each frame has its own.
 * @property {Record<string, number[]>} notFinite
 */

/**
 * @param {Scale} scale
 * @param {{ min: number, max: number }} extremes Of the frame.
 */
export function rangeOf({ range, centred }, { min, max }) {
  if (range) return range;
  if (min > max) return [0, 0];
  const reach = Math.max(-min, max);
  return centred && min < max ? [-reach, reach] : [min, max];
}

/**
 * @param {Uint8ClampedArray} pixels
 * @param {Int32Array} elements For each pixel.
 * @param {Values} values
 * @param {Layout} layout
 * @param {Scale} scale
 * @param {number[]} range
 */
export function paint(pixels, elements, values, { channels, channel_stride }, scale, [low, high]) {
  const table = scale.table.values;
  const span = high / 2 - low / 2; // halved, since the width can overflow where the ends do not
  for (let cell = 0; cell < elements.length; cell++) {
    const at = cell * 4;
    const filled = elements[cell] >= 0 && elements[cell] < values.length;
    pixels[at + 3] = filled ? 255 : 0;
    if (!filled) continue;
    for (let channel = 0; channel < channels; channel++) {
      const value = values[elements[cell] + channel * channel_stride];
      if (!Number.isFinite(value)) {
        pixels.set(scale.notFinite[Number.isNaN(value) ? "nan" : value > 0 ? "inf" : "-inf"], at);
        break;
      }
      const share = span ? (value / 2 - low / 2) / span : 0.5;
      const level = Math.round(Math.max(0, Math.min(1, share)) * 255);
      if (channels > 1) pixels[at + channel] = level;
      else for (let i = 0; i < 3; i++) pixels[at + i] = table[level * 3 + i];
    }
  }
}

/**
 * The CSS background of a colour bar.
 * @param {Scale} scale
 * @param {boolean} flat
 */
export function colourBar({ table }, flat) {
  const levels = Array.from({ length: 18 }, (_, stop) => (flat ? 128 : stop * 15));
  const stops = levels.map((level) => `rgb(${table.values.subarray(level * 3, level * 3 + 3)})`);
  return `linear-gradient(to right, ${stops})`;
}
