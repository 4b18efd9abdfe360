// Class probabilities as bars, with the true class marked.

import { html } from "./dom.js";
import { exact } from "./tensor.js";

/** @import { Values } from "./tensor.js" */

const MOST_BARS = 10;

/** @param {number} share */
function percent(share) {
  return Number.isNaN(share) ? "NaN" : `${(share * 100).toFixed(2)}%`;
}

export class Bars {
  rows = html("div", { class: "rows" });
  element = html("figure", { class: "bars" }, html("figcaption", {}, "Probabilities"), this.rows);

  /** @param {string[]} classes */
  constructor(classes) {
    this.classes = classes;
  }

  /**
   * @param {Values} probabilities
   * @param {number} [truth]
   */
  draw(probabilities, truth) {
    const ranked = Array.from(probabilities.keys()).sort((a, b) => probabilities[b] - probabilities[a]);
    const shown = ranked.filter((label, rank) => rank < MOST_BARS || label === truth).sort((a, b) => a - b);
    const rows = shown.map((label) => {
      const wrong = truth !== undefined && label !== truth;
      const bar = html("i", { class: label !== ranked[0] ? "" : wrong ? "wrong" : "likeliest" });
      bar.style.width = `${probabilities[label] * 100}%`;
      return html(
        "div",
        { title: exact(probabilities, label), class: label === truth ? "truth" : "" },
        html("span", {}, (label === truth ? "✓ " : "") + this.classes[label]),
        html("span", { class: "track" }, bar),
        html("span", {}, percent(probabilities[label])),
      );
    });
    this.rows.replaceChildren(...rows);
  }
}
