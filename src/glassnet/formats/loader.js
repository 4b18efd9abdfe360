// Runs a model that glassnet saved as .wasm, in a browser or in Node.
//
//   const net = await load(bytes);
//   net.predict(input);             // flat, row-major arrays for one sample
//   net.reset(); net.step(input);   // a model of sequences, one step at a time

/**
 * An input or an output. It has `scale` elements, times `(time + offset) / stride` for each of `lengths`.
 * @typedef {{name: string, dtype: "float32" | "int32" | "bool", shape: (number | null)[],
 *   scale: number, lengths: [number, number][]}} Port
 */
/** @typedef {{inputs: Port[], outputs: Port[], seeded: boolean}} Signature */

const ARRAYS = { float32: Float32Array, int32: Int32Array, bool: Uint8Array };
const PAGE = 65536;
const STACK = 16 * PAGE;

/** @param {Port} port @param {number} time */
const sizeOf = (port, time) =>
  port.lengths.reduce((size, [offset, stride]) => size * Math.floor((time + offset) / stride), port.scale);

/** @param {BufferSource} bytes the content of the .wasm file */
export async function load(bytes) {
  const module = await WebAssembly.compile(bytes);
  const [section] = WebAssembly.Module.customSections(module, "glassnet");
  if (!section) throw new Error("this module was not written by glassnet");
  const about = JSON.parse(new TextDecoder().decode(section));
  const [shortest, longest] = about.times;
  /** @type {Record<string, Signature>} */
  const signatures = about.functions;

  // The memory holds the weights, then the stack, the workspace, the seed, and each input and output.
  let end = 0;
  /** @param {number} count bytes */
  const reserve = (count) => {
    const start = end;
    end += Math.ceil(count / 64) * 64;
    return start;
  };
  reserve(about.dataBytes + STACK);
  const stackTop = end;
  const workspace = reserve(about.workspaceBytes);
  const seed = reserve(4);
  const ports = Object.values(signatures).flatMap(({ inputs, outputs }) => [...inputs, ...outputs]);
  const addresses = new Map(ports.map((port) => [port, reserve(4 * sizeOf(port, longest))]));
  const memory = new WebAssembly.Memory({ initial: Math.ceil(end / PAGE) });
  const env = {
    __linear_memory: memory,
    __stack_pointer: new WebAssembly.Global({ value: "i32", mutable: true }, stackTop),
    __indirect_function_table: new WebAssembly.Table({ element: "anyfunc", initial: 0 }),
  };
  const { exports } = await WebAssembly.instantiate(module, { env });

  /** @param {Port} port @param {number} time */
  const view = (port, time) => new ARRAYS[port.dtype](memory.buffer, addresses.get(port), sizeOf(port, time));

  /** @param {string} name @param {ArrayLike<number>[]} arrays @returns {any} */
  function call(name, arrays) {
    if (!signatures[name]) throw new Error(`this model needs its whole input at once, so it has no ${name}`);
    const { inputs, outputs, seeded } = signatures[name];
    if (arrays.length !== inputs.length) {
      throw new RangeError(`expected ${inputs.length} arrays, one for each input, got ${arrays.length}`);
    }
    const timed = inputs.findIndex((port) => port.lengths.length);
    const time = timed < 0 ? shortest : Math.floor(arrays[timed].length / inputs[timed].scale);
    if (!(time >= shortest && time <= longest)) {
      throw new RangeError(`expected a sequence of ${shortest} to ${longest} steps, got ${time}`);
    }
    inputs.forEach((port, place) => {
      if (arrays[place].length !== sizeOf(port, time)) {
        throw new RangeError(
          `expected ${sizeOf(port, time)} numbers for ${port.name}, got ${arrays[place].length}`,
        );
      }
      view(port, time).set(arrays[place]);
    });
    new Int32Array(memory.buffer, seed, 1)[0] = Math.random() * 2 ** 31;
    const [from, to] = [inputs, outputs].map((list) => list.map((port) => addresses.get(port)));
    const run = /** @type {Function} */ (exports[name]);
    run(...from, ...(seeded ? [seed] : []), ...to, workspace, time);
    const results = outputs.map((port) => view(port, time).slice());
    return about.single ? results[0] : results;
  }

  return {
    inputs: signatures.predict.inputs,
    outputs: signatures.predict.outputs,
    /** @type {{classes?: string[], alphabet?: string}} */
    metadata: about.metadata,
    /** @param {ArrayLike<number>[]} arrays */
    predict: (...arrays) => call("predict", arrays),
    /** @param {ArrayLike<number>[]} arrays */
    step: (...arrays) => call("step", arrays),
    reset: () => void call("reset", []),
  };
}
