// All samples at once: maps of loss and probabilities, the confusion matrix and the worst mistakes.

import { button, fill, html } from "./dom.js";
import { Panel } from "./panel.js";
import { drawnPanel, miniature, section } from "./section.js";
import { brief } from "./tensor.js";

/** @import { PanelSpec } from "./panel.js" */
/** @import { Report } from "./report.js" */

const LARGEST_TABLE = 20; // classes; a larger confusion matrix is a picture

export class Samples {
  /**
   * @param {Report} report
   * @param {(sample: number) => void} choose
   */
  constructor(report, choose) {
    const { maps, confusion, worst, samples } = report;
    this.maps = maps.map((spec) => new Panel(spec));
    for (const panel of this.maps) {
      panel.onpick = (element) => choose(element % panel.spec.layout.width);
    }
    const cards = worst.map((sample) => mistakeCard(report, sample, choose));
    const gallery = html("div", { class: "mistakes" }, ...(cards.length ? cards : ["None."]));
    const title = samples[0].truth !== undefined ? "Mistakes, worst first" : "Highest losses first";
    this.element = section(
      "Samples",
      "The maps have a column for each sample, and mark the chosen one. Click a column or a mistake to choose it.",
      html(
        "div",
        { class: "panels" },
        html("div", { class: "maps" }, ...this.maps.map((panel) => panel.element)),
        confusion && confusionTable(confusion, report.classes),
        (samples[0].truth !== undefined || cards.length > 0) &&
          html("figure", { class: "worst" }, html("figcaption", {}, title), gallery),
      ),
    );
  }

  /** @param {number} sample */
  show(sample) {
    for (const panel of this.maps) {
      panel.show(sample);
      const [rows, columns] = [panel.spec.layout.height, panel.spec.layout.width];
      panel.outline(Array.from({ length: rows }, (_, row) => row * columns + sample));
    }
  }
}

/**
 * @param {Report} report
 * @param {number} sample
 * @param {(sample: number) => void} choose
 */
function mistakeCard({ stages, samples, losses, classes }, sample, choose) {
  const { row, truth, predicted } = samples[sample];
  const picture = new Panel({ ...miniature(stages[0].panel, 84), label: `Sample ${row}`, note: "" });
  picture.show(sample);
  picture.element.inert = true;
  return fill(
    button("", () => choose(sample)),
    { "aria-label": `Sample ${row}` },
    picture.element,
    truth !== undefined && html("div", {}, `${classes[truth]} read as ${classes[predicted ?? 0]}`),
    losses && html("div", { class: "note" }, `loss ${brief(losses.frames.values[sample])}`),
  );
}

/**
 * @param {PanelSpec} spec
 * @param {string[]} names
 */
function confusionTable(spec, names) {
  const [classes, counts] = [spec.shape[0], spec.frames.values];
  if (classes > LARGEST_TABLE) return drawnPanel(spec).element;
  const labels = Array.from({ length: classes }, (_, label) => label);
  const largest = Math.max(...counts);
  const rows = labels.map((truth) => {
    const cells = labels.map((predicted) => {
      const count = counts[truth * classes + predicted];
      const cell = html("td", {}, count ? brief(count) : "·");
      const tint = truth === predicted ? "var(--accent)" : "#f0323c";
      const strength = count ? 14 + 46 * Math.sqrt(count / largest) : 0;
      cell.style.background = `color-mix(in srgb, ${tint} ${strength}%, transparent)`;
      return cell;
    });
    return html("tr", {}, html("th", { scope: "row" }, names[truth]), ...cells);
  });
  const head = html(
    "tr",
    {},
    html("th"),
    ...labels.map((label) => html("th", { scope: "col" }, names[label])),
  );
  return html(
    "figure",
    { class: "confusion" },
    html("figcaption", {}, spec.label),
    html("table", {}, head, ...rows),
  );
}
