// Every stage for the chosen sample, beside a card that says where a number came from.

import { Bars } from "./bars.js";
import { html } from "./dom.js";
import { explain } from "./explain.js";
import { Panel } from "./panel.js";
import { compact, miniature, panelRow, section } from "./section.js";
import { frameOf } from "./tensor.js";
import { receptiveFields } from "./trace.js";

/** @import { Report } from "./report.js" */

const INVITATION = "Point at any value, or reach it with Tab and the arrow keys.";

export class Layers {
  sample = 0;
  /** @type {{ stage: number, element: number } | null} */
  traced = null;

  /** @param {Report} report */
  constructor(report) {
    this.report = report;
    const { stages, results, losses } = report;
    this.panels = stages.map((stage) => new Panel(compact(stage.panel)));
    this.panels.forEach((panel, stage) => {
      panel.onpoint = (element) => this.trace({ stage, element });
    });
    // The input may have scrolled out of sight, so the card has a copy.
    this.input = new Panel(miniature(stages[0].panel, 140));
    this.results = [...results, ...(losses ? [losses] : [])].map((spec) => new Panel(compact(spec)));
    this.bars = report.probabilities && new Bars(report.classes);
    this.working = html("div", { class: "working" }, html("p", {}, INVITATION));
    this.words = html("p", { class: "words" });
    const card = html(
      "aside",
      {},
      html("h3", {}, "Where a number came from"),
      this.input.element,
      this.working,
    );
    this.element = section(
      "Layers",
      "The chosen sample at every stage, in order. Green outlines what the value under the pointer depends on.",
      report.words.length > 0 && this.words,
      html("div", { class: "layers" }, panelRow([...this.panels, this.bars, ...this.results]), card),
    );
  }

  /** @param {number} sample */
  show(sample) {
    this.sample = sample;
    for (const panel of [...this.panels, this.input, ...this.results]) panel.show(sample);
    const { probabilities, samples, words } = this.report;
    this.words.textContent = words[sample] ?? "";
    if (probabilities) this.bars?.draw(frameOf(probabilities, sample), samples[sample].truth);
    if (!this.traced) return;
    // Only a sequence's length can move a receptive field.
    if (this.report.stages.some((stage) => stage.panel.lengths)) this.trace(this.traced);
    else this.showWorking(this.traced);
  }

  /** @param {{ stage: number, element: number }} traced */
  trace(traced) {
    const { stages } = this.report;
    const { stage, element } = traced;
    const exists = element < this.panels[stage].values.length; // a shorter sequence may lack it
    this.traced = traced;
    const fields = receptiveFields(stages, stage, element, this.sample);
    const before = stages[stage].operands.map((operand) => operand.stage);
    this.panels.forEach((panel, at) => {
      const wanted = at === stage || before.includes(at) || !stages[at].operands.length;
      panel.outline(exists && wanted ? fields[at] : []);
    });
    this.input.outline(exists ? fields[0] : []);
    if (exists) this.showWorking(traced);
    else this.working.replaceChildren(html("p", {}, INVITATION));
  }

  /** @param {{ stage: number, element: number }} traced */
  showWorking({ stage, element }) {
    const { stages } = this.report;
    this.working.replaceChildren(
      html(
        "p",
        { class: "formula" },
        html("b", {}, `${stages[stage].name} ${this.panels[stage].describe(element)}`),
      ),
      explain(stages, stages[stage], element, this.sample),
    );
  }
}
