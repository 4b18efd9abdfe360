// Arrays of numbers: unpacking, indexing, and their values as text.

/** @typedef {Float32Array | Float64Array | Int32Array | Uint8Array} Values */
/** @typedef {{ shape: number[], values: Values }} Tensor */
/** @typedef {{ dtype: keyof typeof TYPED_ARRAYS, shape: number[], packed: string }} PackedTensor */

const TYPED_ARRAYS = { float32: Float32Array, float64: Float64Array, int32: Int32Array, uint8: Uint8Array };

/**
 * @param {PackedTensor} tensor
 * @returns {Promise<Tensor>}
 */
export async function unpack({ dtype, shape, packed }) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Response(bytes).body?.pipeThrough(new DecompressionStream("deflate"));
  return { shape, values: new TYPED_ARRAYS[dtype](await new Response(stream).arrayBuffer()) };
}

/**
 * One entry along axis 0. Past the end, the last entry holds.
 * @param {Tensor} tensor
 * @param {number} frame
 */
export function frameOf({ shape, values }, frame) {
  const size = values.length / shape[0];
  const start = Math.min(frame, shape[0] - 1) * size;
  return values.subarray(start, start + size);
}

/**
 * @param {number} element
 * @param {number[]} shape
 */
export function unravel(element, shape) {
  const index = shape.map(() => 0);
  let rest = element;
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    index[axis] = rest % shape[axis];
    rest = Math.floor(rest / shape[axis]);
  }
  return index;
}

/**
 * @param {number[]} index
 * @param {number[]} shape
 */
export function ravel(index, shape) {
  return index.reduce((element, at, axis) => element * shape[axis] + at, 0);
}

/**
 * The finite extremes, and the elements that are not finite.
 * @param {Values} values
 */
export function summarise(values) {
  let [min, max, nan] = [Infinity, -Infinity, 0];
  const bad = [];
  for (let i = 0; i < values.length; i++) {
    const value = values[i];
    if (Number.isFinite(value)) {
      if (value < min) min = value;
      if (value > max) max = value;
    } else {
      bad.push(i);
      if (Number.isNaN(value)) nan++;
    }
  }
  return { min, max, nan, infinite: bad.length - nan, bad };
}

/**
 * A few significant digits, at any magnitude.
 * @param {number} value
 */
export function brief(value, digits = 3) {
  if (!Number.isFinite(value)) return String(value).replace("Infinity", "inf");
  const isWhole = Number.isInteger(value) || Math.abs(value) >= 10 ** digits; // zeros would pass for true digits
  if (isWhole && Math.abs(value) < 1e6) return String(Math.round(value));
  const rounded = Number(value.toPrecision(digits));
  return Math.abs(rounded) < 1e-3 || Math.abs(rounded) >= 1e6 ? rounded.toExponential() : String(rounded);
}

/**
 * The shortest text that reads back as the same number in the array's own type.
 * @param {Values} values
 * @param {number} element
 */
export function exact(values, element) {
  const value = values[element];
  if (!Number.isFinite(value)) return brief(value);
  if (!(values instanceof Float32Array)) return String(value);
  let digits = 1;
  while (Math.fround(Number(value.toPrecision(digits))) !== value) digits++;
  return brief(value, digits);
}

/** @param {(number | string)[]} shape */
export function shapeText(shape) {
  return shape.length ? shape.join("×") : "scalar";
}
