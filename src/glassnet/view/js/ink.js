// A square to draw on, and its strokes as a small image.

import { html } from "./dom.js";

const PAD = 280; // pixels along a side
const PEN = 0.085; // of the side
const DIGIT = 20 / 28; // MNIST fits a digit in this share of the image

export class Ink {
  /** @type {number[][][]} Lines of points, from 0 to 1 across the pad. */
  strokes = [];
  element = html("canvas", {
    class: "ink",
    width: PAD,
    height: PAD,
    role: "img",
    "aria-label": "Drawing pad",
  });

  /** @param {() => void} onchange */
  constructor(onchange) {
    this.onchange = onchange;
    /** @param {PointerEvent} event */
    const extend = ({ pointerId, offsetX, offsetY }) => {
      if (!this.element.hasPointerCapture(pointerId)) return;
      this.strokes.at(-1)?.push([offsetX / this.element.clientWidth, offsetY / this.element.clientHeight]);
      this.redraw();
    };
    this.element.addEventListener("pointerdown", (event) => {
      this.element.setPointerCapture(event.pointerId);
      this.strokes.push([]);
      extend(event);
    });
    this.element.addEventListener("pointermove", extend);
  }

  clear() {
    this.strokes = [];
    this.redraw();
  }

  redraw() {
    strokeOn(this.element, this.strokes);
    this.onchange();
  }

  /**
   * Brightness from 0 to 1, row by row.
   * @param {number} width
   * @param {number} height
   * @param {boolean} centred Whether to scale the drawing, and centre its mass, as MNIST does.
   */
  image(width, height, centred) {
    const canvas = html("canvas", { width, height });
    const points = this.strokes.flat();
    if (!centred || !points.length) return brightness(strokeOn(canvas, this.strokes));

    const axes = [0, 1].map((axis) => points.map((point) => point[axis]));
    const middle = axes.map((along) => (Math.min(...along) + Math.max(...along)) / 2);
    const extent = Math.max(0.15, ...axes.map((along) => Math.max(...along) - Math.min(...along)));
    /** @param {number[]} centre */
    const placed = (centre) => {
      /** @param {number[]} point */
      const moved = (point) =>
        point.map((at, axis) => ((at - middle[axis]) * (DIGIT - PEN)) / extent + centre[axis]);
      const strokes = this.strokes.map((stroke) => stroke.map(moved));
      return brightness(strokeOn(canvas, strokes));
    };
    let [mass, x, y] = [0, 0, 0];
    placed([0.5, 0.5]).forEach((ink, at) => {
      mass += ink;
      x += (ink * (at % width)) / width;
      y += (ink * Math.floor(at / width)) / height;
    });
    return placed([1 - x / mass, 1 - y / mass]);
  }
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {number[][][]} strokes
 */
function strokeOn(canvas, strokes) {
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { willReadFrequently: true }));
  pen.reset();
  pen.scale(canvas.width, canvas.height);
  Object.assign(pen, { strokeStyle: "#fff", lineWidth: PEN, lineCap: "round", lineJoin: "round" });
  for (const stroke of strokes) {
    pen.moveTo(stroke[0][0] + 1e-4, stroke[0][1]); // so that a tap leaves a dot
    for (const [x, y] of stroke) pen.lineTo(x, y);
  }
  pen.stroke();
  return pen;
}

/** @param {CanvasRenderingContext2D} pen */
function brightness(pen) {
  const { data } = pen.getImageData(0, 0, pen.canvas.width, pen.canvas.height);
  return Float32Array.from({ length: data.length / 4 }, (_, at) => data[at * 4 + 3] / 255);
}
