// One array as a picture, with its legend, its markers and the value under the pointer.

import { html, svg } from "./dom.js";
import { cellElements, cellOf, pictureSize } from "./layout.js";
import { colourBar, paint, rangeOf } from "./paint.js";
import { brief, exact, frameOf, shapeText, summarise, unravel } from "./tensor.js";

/** @import { Layout } from "./layout.js" */
/** @import { Scale } from "./paint.js" */
/** @import { Tensor, Values } from "./tensor.js" */

/** @typedef {{ elements: number[], color: string, width: number, shape: string, faded: boolean }} Marker */
/**
 * @typedef {object} PanelSpec From `Panel.spec` in panel.py.
 * @property {string} label
 * @property {Tensor} frames
 * @property {number[]} shape
 * @property {number[]} steps
 * @property {number[]} [lengths] Of each frame's first axis, where sequences differ.
 * @property {Layout} layout
 * @property {number} cellPixels
 * @property {number} [cellWidth] Where cells are wider than high.
 * @property {Scale} scale
 * @property {boolean} legend
 * @property {boolean} stats
 * @property {string} note
 * @property {Marker[]} markers
 */

const MOST_CROSSES = 2000; // beyond these, colour alone marks what is not finite
/** @type {Record<string, number[]>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/**
 * A frame's values, up to the end of its sequence.
 * @param {PanelSpec} spec
 * @param {number} frame
 */
export function ownValues({ frames, lengths }, frame) {
  const values = frameOf(frames, frame);
  return lengths ? values.subarray(0, (values.length / frames.shape[1]) * lengths[frame]) : values;
}

export class Panel {
  /** @type {(element: number) => void} Called when the pointer or the keys reach an element. */
  onpoint = () => {};
  /** @type {(element: number) => void} Called on a click or Enter. */
  onpick = () => {};
  /** The element pointed at, or -1. */
  pointed = -1;

  /** @param {PanelSpec} spec */
  constructor(spec) {
    this.spec = spec;
    this.values = frameOf(spec.frames, 0);
    this.size = pictureSize(spec.layout);
    this.elements = cellElements(spec.layout, this.values.length);
    const { width, height } = this.size;
    this.image = new ImageData(width, height);

    const description = `${spec.label || "Array"}, ${shapeText(spec.shape)}. Arrow keys read its values.`;
    this.canvas = html("canvas", { width, height, tabindex: 0, role: "img", "aria-label": description });
    this.crosses = svg("path", { class: "crosses" });
    this.field = svg("path", { class: "field" });
    this.cursor = svg("path", { class: "cursor" });
    this.markers = spec.markers.map(({ color, width }) =>
      svg("path", { class: "marker", stroke: color, "stroke-width": width }),
    );
    const faded = spec.markers
      .filter((marker) => marker.faded)
      .map(({ elements, shape, color }) =>
        svg("path", { class: "faded", stroke: color, d: this.outlines(elements, shape) }),
      );
    const marks = [this.crosses, ...faded, ...this.markers, this.field, this.cursor];
    const overlay = svg("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" }, ...marks);
    this.number = html("span", { class: "number" });
    const { cellWidth = spec.cellPixels } = spec;
    const picture = html("div", { class: "picture" }, this.canvas, overlay, this.number);
    picture.style.width = `${Math.max(1, width * cellWidth)}px`;
    this.canvas.style.aspectRatio = `${width * cellWidth} / ${height * spec.cellPixels}`;

    this.legend = html("div", { class: "legend" });
    this.stats = html("div", { class: "stats" });
    this.warning = html("div", { class: "warning" });
    this.readout = html("output", { class: "readout", popover: "manual" });
    this.element = html(
      "figure",
      { class: "panel" },
      html("figcaption", {}, spec.label),
      picture,
      spec.legend && spec.layout.channels === 1 && this.legend,
      spec.stats && this.stats,
      this.warning,
      spec.note && html("div", { class: "note" }, spec.note),
      this.readout,
    );
    this.listen();
  }

  /** @param {number} frame */
  show(frame) {
    this.spec.markers.forEach(({ elements, shape }, i) => {
      this.markers[i].setAttribute(
        "d",
        this.outlines([elements[Math.min(frame, elements.length - 1)]], shape),
      );
    });
    this.draw(ownValues(this.spec, frame));
  }

  /** @param {Values} values One frame. */
  draw(values) {
    const { layout, scale, frames, lengths, steps } = this.spec;
    const rows = values.length / (frameOf(frames, 0).length / frames.shape[1]);
    const shape = lengths && steps[0] === 1 ? this.spec.shape.with(0, rows) : this.spec.shape;
    this.values = values;
    const summary = summarise(values);
    const [low, high] = rangeOf(scale, summary);
    paint(this.image.data, this.elements, values, layout, scale, [low, high]);
    this.canvas.getContext("2d")?.putImageData(this.image, 0, 0);

    const ends = low < high ? [brief(low), brief(high)] : [brief(low, 7)];
    this.legend.replaceChildren(...ends.map((end) => html("span", {}, end)));
    this.legend.style.backgroundImage = colourBar(scale, low === high);
    const extremes =
      summary.min <= summary.max && values.length > 1
        ? [`min ${brief(summary.min)}`, `max ${brief(summary.max)}`]
        : [];
    this.stats.replaceChildren(
      ...[shapeText(shape), ...extremes].flatMap((part) => [html("span", {}, part), " "]),
    );
    const counts = [summary.nan && `${summary.nan} NaN`, summary.infinite && `${summary.infinite} infinite`];
    this.warning.textContent = counts.filter(Boolean).join(", ");
    const single = values.length === 1;
    this.number.textContent = single ? brief(values[0]) : "";
    this.crosses.setAttribute("d", this.outlines(single ? [] : summary.bad.slice(0, MOST_CROSSES), "cross"));
    if (this.pointed >= values.length) this.point(-1);
    if (this.pointed >= 0) this.readout.textContent = this.describe(this.pointed);
  }

  /**
   * Outline the region that some elements cover.
   * @param {Iterable<number>} elements
   */
  outline(elements) {
    const cells = Array.from(elements, (element) => cellOf(this.spec.layout, element));
    const stride = this.size.width + 1;
    const covered = new Set(cells.map(({ x, y }) => y * stride + x));
    const edges = cells.map(({ x, y }) => {
      const at = y * stride + x;
      const top = covered.has(at - stride) ? "" : `M${x} ${y}h1`;
      const bottom = covered.has(at + stride) ? "" : `M${x} ${y + 1}h1`;
      const left = covered.has(at - 1) ? "" : `M${x} ${y}v1`;
      const right = covered.has(at + 1) ? "" : `M${x + 1} ${y}v1`;
      return top + bottom + left + right;
    });
    this.field.setAttribute("d", edges.join(""));
  }

  /**
   * An SVG path with one shape on each element.
   * @param {number[]} elements
   * @param {string} shape
   */
  outlines(elements, shape = "box") {
    const paths = elements.map((element) => {
      const { x, y } = cellOf(this.spec.layout, element);
      if (shape === "cross") return `M${x} ${y}l1 1m0 -1l-1 1`;
      if (shape === "circle") return `M${x} ${y + 0.5}a.5 .5 0 0 0 1 0a.5 .5 0 0 0 -1 0`;
      return `M${x} ${y}h1v1h-1z`;
    });
    return paths.join("");
  }

  /**
   * An element's index in the user's array, and its exact value.
   * @param {number} element
   */
  describe(element) {
    const { frames, steps, layout } = this.spec;
    /** @param {number} at */
    const indexOf = (at) => unravel(at, frames.shape.slice(1)).map((i, axis) => i * steps[axis]);
    const channels = Array.from({ length: layout.channels }, (_, c) => element + c * layout.channel_stride);
    const last = indexOf(channels[channels.length - 1]);
    const index = indexOf(element).map((i, axis) => (i === last[axis] ? i : ":"));
    const text = channels.map((at) => exact(this.values, at)).join(", ");
    return index.length ? `[${index.join(", ")}] = ${text}` : text;
  }

  /** @param {number} element Or -1 for none. */
  point(element) {
    this.pointed = element;
    this.cursor.setAttribute("d", this.outlines(element < 0 ? [] : [element]));
    this.readout.textContent = element < 0 ? "" : this.describe(element);
    if (this.readout.isConnected) this.readout.togglePopover(element >= 0);
    if (element < 0) return;
    const box = this.canvas.getBoundingClientRect();
    const { x, y } = cellOf(this.spec.layout, element);
    const left = box.left + ((x + 1) / this.size.width) * box.width + 10;
    const top = box.top + (y / this.size.height) * box.height - 34;
    this.readout.style.left = `${Math.max(0, Math.min(left, innerWidth - this.readout.offsetWidth - 20))}px`;
    this.readout.style.top = `${Math.max(0, top)}px`;
    this.onpoint(element);
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  elementAt(x, y) {
    const { width, height } = this.size;
    const element = x >= 0 && x < width && y >= 0 && y < height ? this.elements[y * width + x] : -1;
    return element < this.values.length ? element : -1;
  }

  listen() {
    /** @param {PointerEvent} event */
    const follow = ({ clientX, clientY }) => {
      const box = this.canvas.getBoundingClientRect();
      const x = Math.floor(((clientX - box.left) / box.width) * this.size.width);
      const y = Math.floor(((clientY - box.top) / box.height) * this.size.height);
      this.point(this.elementAt(x, y));
    };
    const pick = () => this.pointed >= 0 && this.onpick(this.pointed);
    this.canvas.addEventListener("pointermove", follow);
    this.canvas.addEventListener("pointerdown", follow);
    this.canvas.addEventListener("click", pick);
    // A finger leaves as soon as it lifts, so its value stays until the focus moves on.
    this.canvas.addEventListener("pointerleave", (event) => event.pointerType !== "touch" && this.point(-1));
    this.canvas.addEventListener("pointercancel", () => this.point(-1));
    this.canvas.addEventListener("blur", () => this.point(-1));
    this.canvas.addEventListener("keydown", (event) => {
      if (event.key === "Enter") pick();
      else if (event.key in ARROWS) this.step(ARROWS[event.key]);
      else return;
      event.preventDefault();
      event.stopPropagation();
    });
  }

  /** @param {number[]} direction */
  step([dx, dy]) {
    if (this.pointed < 0) {
      this.point(0);
      return;
    }
    const { x, y } = cellOf(this.spec.layout, this.pointed);
    const pastAnyGap = [1, 2].map((distance) => this.elementAt(x + dx * distance, y + dy * distance));
    this.point(pastAnyGap.find((element) => element >= 0) ?? this.pointed);
  }
}
