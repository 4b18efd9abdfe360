// Training, replayed: one slider moves along the curves and through the snapshots.

import { Bars } from "./bars.js";
import { html } from "./dom.js";
import { Panel } from "./panel.js";
import { compact, panelRow, section } from "./section.js";
import { Slider } from "./slider.js";
import { frameOf } from "./tensor.js";

/** @import { PanelSpec } from "./panel.js" */
/** @import { Tensor } from "./tensor.js" */

/**
 * @typedef {object} Timeline
 * @property {string} curves SVG from curves.py, which holds none of the user's text.
 * @property {number[]} steps Of the snapshots.
 * @property {{ title: string, panels: PanelSpec[] }[]} groups
 * @property {Tensor | null} probabilities
 */

/**
 * @param {Timeline} timeline
 * @param {string[]} classes
 * @param {number | undefined} truth
 * @param {AbortSignal} signal
 */
export function timelineSection({ curves, steps, groups, probabilities }, classes, truth, signal) {
  const charts = html("div", { class: "panels" });
  charts.innerHTML = curves;
  const bars = new Bars(classes);
  if (probabilities) charts.append(bars.element);
  const rows = groups.map(({ panels }) =>
    panels.map((spec) => new Panel({ ...compact(spec), stats: false })),
  );
  /** @param {number} snapshot */
  const show = (snapshot) => {
    for (const panel of rows.flat()) panel.show(snapshot);
    for (const cursor of charts.querySelectorAll(".now")) {
      for (const end of ["x1", "x2"]) cursor.setAttribute(end, `${steps[snapshot]}`);
    }
    if (probabilities) bars.draw(frameOf(probabilities, snapshot), truth);
  };
  const slider = new Slider("Snapshot", steps.length, show, signal, (snapshot) => `step ${steps[snapshot]}`);
  slider.set(steps.length - 1);
  return section(
    "Training",
    "The network as it was at each snapshot. Weights keep one scale throughout; the others are scaled anew.",
    html("div", { class: "replay" }, slider.element),
    charts,
    ...groups.flatMap(({ title }, at) => [html("h3", {}, title), panelRow(rows[at])]),
  );
}
