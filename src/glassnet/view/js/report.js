// The report's page: its header, its findings, and the slider that chooses a sample for the sections.

import { diagramSection } from "./diagram.js";
import { button, html } from "./dom.js";
import { Layers } from "./layers.js";
import { padSection } from "./pad.js";
import { Samples } from "./samples.js";
import { goTo, section } from "./section.js";
import { Slider } from "./slider.js";
import { brief } from "./tensor.js";
import { timelineSection } from "./timeline.js";
import { Weights } from "./weights.js";

/** @import { PanelSpec } from "./panel.js" */
/** @import { Tensor } from "./tensor.js" */

/**
 * @typedef {object} Report From report/__init__.py.
 * @property {string} title
 * @property {boolean} standalone Whether it has a page to itself.
 * @property {string[]} facts
 * @property {string[]} findings
 * @property {{ row: number, truth?: number, predicted?: number }[]} samples
 * @property {string[]} words Each sample's letters or named cells, if the model knows them.
 * @property {import("./trace.js").Stage[]} stages
 * @property {string[]} classes
 * @property {PanelSpec | null} losses
 * @property {Tensor | null} probabilities
 * @property {PanelSpec[]} results
 * @property {PanelSpec[]} maps
 * @property {PanelSpec | null} confusion
 * @property {number[]} worst
 * @property {import("./pad.js").Pad | null} pad
 * @property {import("./weights.js").Parameter[]} parameters
 * @property {PanelSpec | null} allParameters
 * @property {import("./timeline.js").Timeline | null} timeline
 */

/**
 * @param {Report} report
 * @param {AbortSignal} signal
 */
export function reportView(report, signal) {
  const { stages, samples, timeline, allParameters, classes } = report;
  const layers = samples.length ? new Layers(report) : null;
  const weights = allParameters && new Weights(report.parameters, allParameters);
  /** @param {number} stage */
  const visit = (stage) => goTo(layers?.panels[stage] ?? weights?.panels.get(stages[stage].parameters[0]));
  const body = [
    diagramSection(stages, visit),
    layers && bySample(report, layers, signal),
    report.pad && padSection(report.pad, stages, classes),
    healthSection(report.findings, samples.length > 0),
    weights?.element,
    timeline && timelineSection(timeline, classes, samples[0]?.truth, signal),
  ];
  const main = html("main", {}, ...body);
  const links = Array.from(main.querySelectorAll("section"), (part) =>
    button(part.ariaLabel ?? "", () => part.scrollIntoView()),
  );
  return html(
    "div",
    { class: report.standalone ? "view" : "view framed" },
    html(
      "header",
      {},
      html("div", {}, html("h1", {}, report.title), html("p", { class: "lead" }, report.facts.join(" · "))),
      html("nav", {}, ...links, report.standalone && button("Light / dark", switchTheme)),
    ),
    main,
  );
}

/**
 * The sections that follow the chosen sample, under its slider.
 * @param {Report} report
 * @param {Layers} layers
 * @param {AbortSignal} signal
 */
function bySample(report, layers, signal) {
  const { samples, classes, losses } = report;
  const overview = report.maps.length ? new Samples(report, (sample) => slider.set(sample)) : null;
  const verdict = html("span", { class: "verdict" });
  /** @param {number} sample */
  const show = (sample) => {
    layers.show(sample);
    overview?.show(sample);
    const { truth, predicted } = samples[sample];
    const parts = [
      predicted !== undefined && `predicted ${classes[predicted]}`,
      truth !== undefined && `truth ${classes[truth]}`,
      losses && `loss ${brief(losses.frames.values[sample])}`,
    ];
    verdict.textContent = parts.filter(Boolean).join(" · ");
    verdict.classList.toggle("warning", truth !== undefined && truth !== predicted);
  };
  const slider = new Slider("Sample", samples.length, show, signal, (sample) => `${samples[sample].row}`);
  slider.set(0);
  const chooser = html("div", { class: "chooser" }, slider.element, verdict);
  return html("div", { class: "chosen" }, chooser, layers.element, overview?.element);
}

/**
 * @param {string[]} findings
 * @param {boolean} tried Whether the model ran on any data.
 */
function healthSection(findings, tried) {
  const fine = tried
    ? "Nothing looks wrong: no NaN, no layer of dead or saturated units, and no vanishing or exploding gradient."
    : "All weights are finite. With data, activations and gradients are checked too.";
  const items = findings.map((finding) => html("li", {}, finding));
  return section("Health", items.length ? "" : fine, items.length > 0 && html("ul", {}, ...items));
}

function switchTheme() {
  const { style } = document.documentElement;
  const dark = style.colorScheme
    ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
}
