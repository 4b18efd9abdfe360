// The drawing pad: the compiled model runs on each stroke, and every stage follows.

import { load } from "../../formats/loader.js";
import { Bars } from "./bars.js";
import { button, html } from "./dom.js";
import { Ink } from "./ink.js";
import { Panel } from "./panel.js";
import { compact, panelRow, section } from "./section.js";

/** @import { Stage } from "./trace.js" */

/**
 * @typedef {object} Pad From report/pad.py.
 * @property {{ values: Uint8Array<ArrayBuffer> }} module It gives each stage after the input, then any probabilities.
 * @property {number} width
 * @property {number} height
 * @property {number} paper
 * @property {number} ink
 * @property {boolean} centred
 * @property {boolean} classifies
 */

/**
 * @param {Pad} pad
 * @param {Stage[]} stages
 * @param {string[]} classes
 */
export function padSection(pad, stages, classes) {
  const network = load(pad.module.values);
  const panels = stages.map(({ panel }) =>
    panel.steps.every((step) => step === 1) ? new Panel({ ...compact(panel), stats: false }) : null,
  );
  const bars = pad.classifies ? new Bars(classes) : null;
  const answer = html("output", { class: "answer" });
  const centring = html("input", { type: "checkbox" });
  centring.checked = pad.centred;

  const run = async () => {
    const { predict, inputs } = await network;
    const grey = ink.image(pad.width, pad.height, centring.checked);
    const image = Float32Array.from(
      { length: inputs[0].scale },
      (_, at) => pad.paper + (pad.ink - pad.paper) * grey[at % grey.length],
    );
    const values = [image, ...predict(image)];
    for (const [stage, panel] of panels.entries()) panel?.draw(values[stage]);
    if (!bars) return;
    const probabilities = values[stages.length];
    bars.draw(probabilities);
    const likeliest = classes[probabilities.indexOf(Math.max(...probabilities))];
    answer.textContent = ink.strokes.length ? `It reads ${likeliest}` : "";
  };
  const update = () =>
    run().catch((error) => answer.replaceChildren(`The model cannot run in this browser: ${error.message}`));
  const ink = new Ink(update);
  centring.addEventListener("change", update);
  update();

  const controls = html(
    "p",
    {},
    button("Clear", () => ink.clear()),
    html("label", {}, centring, " Scale and centre it"),
  );
  return section(
    "Draw",
    "Draw in the square with a mouse or a finger. The model runs in this page, and every stage follows.",
    html(
      "div",
      { class: "pad" },
      html("div", {}, ink.element, controls, answer, bars?.element),
      panelRow(panels),
    ),
  );
}
