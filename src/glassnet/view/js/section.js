// What the report's sections are built from.

import { html } from "./dom.js";
import { pictureSize } from "./layout.js";
import { Panel } from "./panel.js";

/** @import { Child } from "./dom.js" */
/** @import { PanelSpec } from "./panel.js" */

/**
 * @param {string} title
 * @param {string} lead One or two sentences on how to read it.
 * @param {Child[]} children
 */
export function section(title, lead, ...children) {
  const heading = [html("h2", {}, title), lead && html("p", { class: "lead" }, lead)];
  return html("section", { "aria-label": title }, ...heading, ...children);
}

/**
 * A panel at its first frame.
 * @param {PanelSpec} spec
 */
export function drawnPanel(spec) {
  const panel = new Panel(spec);
  panel.show(0);
  return panel;
}

/** @param {({ element: HTMLElement } | null)[]} parts */
export function panelRow(parts) {
  return html("div", { class: "panels" }, ...parts.map((part) => part?.element));
}

/**
 * The same picture, shrunk if it would not fit a box.
 * @param {PanelSpec} spec
 * @param {number} mostWidth
 * @param {number} mostHeight
 * @returns {PanelSpec}
 */
export function fitted(spec, mostWidth, mostHeight) {
  const { width, height } = pictureSize(spec.layout);
  const fit = Math.min(mostWidth / width, mostHeight / height);
  const cellPixels = Math.min(spec.cellPixels, Math.floor(fit) || fit);
  // A long sequence of few features would be a thread.
  const wider = spec.shape.length === 2 && height > 1.5 * width ? Math.min(mostWidth, 140) / width : 0;
  return { ...spec, cellPixels, cellWidth: Math.max(cellPixels, Math.min(16, Math.floor(wider))) };
}

/**
 * Small enough for several in a row, unless that would make its cells too small to point at.
 * @param {PanelSpec} spec
 */
export function compact(spec) {
  const small = fitted(spec, spec.shape.length === 1 && spec.layout.width <= 20 ? 176 : 256, 240);
  return small.cellPixels >= 2
    ? small
    : fitted({ ...spec, cellPixels: Math.min(2, spec.cellPixels) }, 960, 480);
}

/**
 * The same picture, small and bare.
 * @param {PanelSpec} spec
 * @param {number} side In pixels, at most.
 * @returns {PanelSpec}
 */
export function miniature(spec, side) {
  return { ...fitted(spec, side, side), legend: false, stats: false, markers: [] };
}

/**
 * Bring a panel into view, and flash it.
 * @param {Panel | undefined} panel
 */
export function goTo(panel) {
  panel?.element.scrollIntoView({ block: "center" });
  panel?.canvas.focus({ preventScroll: true });
  panel?.element.animate({ background: ["#3b82f666", "transparent"] }, 1200);
}
