// Each parameter beside its gradient, with histograms, and all parameters in one picture.

import { html, svg } from "./dom.js";
import { pictureSize } from "./layout.js";
import { drawnPanel, fitted, panelRow, section } from "./section.js";
import { brief } from "./tensor.js";

/** @import { Panel, PanelSpec } from "./panel.js" */

/** @typedef {{ panel: PanelSpec, histogram: { counts: number[], low: number, high: number } }} Distribution */
/** @typedef {{ name: string, parts: Distribution[] }} Parameter Its values, then any gradient. */

const CARD_PICTURE = 190; // pixels across, where two pictures share a card

export class Weights {
  /**
   * @param {Parameter[]} parameters
   * @param {PanelSpec} together Without its frames.
   */
  constructor(parameters, together) {
    /** @type {Map<string, Panel>} */
    this.panels = new Map();
    const cards = parameters.map(({ name, parts }) => {
      const wide = pictureSize(parts[0].panel.layout).width > CARD_PICTURE / 2;
      const panels = parts.map(({ panel, histogram }) => {
        const drawn = drawnPanel(wide ? fitted(panel, 1280, 360) : fitted(panel, CARD_PICTURE, 260));
        drawn.element.append(histogramOf(histogram));
        return drawn;
      });
      this.panels.set(name, panels[0]);
      return html("div", { class: wide ? "card wide" : "card" }, panelRow(panels));
    });
    const overview = html(
      "div",
      { class: "card wide" },
      panelRow([endToEnd([...this.panels.values()], together)]),
    );
    const gradients = parameters.some(({ parts }) => parts.length > 1)
      ? " A gradient is the slope of the loss on the samples shown; training moves each weight the other way."
      : "";
    this.element = section(
      "Weights",
      `Red is positive and blue negative.${gradients}`,
      html("div", { class: "cards" }, ...cards, overview),
    );
  }
}

/**
 * @param {Panel[]} panels
 * @param {PanelSpec} spec
 */
function endToEnd(panels, spec) {
  const values = new Float32Array(spec.shape[0]);
  let end = 0;
  const starts = panels.map((panel) => {
    values.set(panel.values, end);
    end += panel.values.length;
    return end - panel.values.length;
  });
  const whole = drawnPanel(fitted({ ...spec, frames: { shape: [1, values.length], values } }, 1280, 400));
  whole.describe = (element) => {
    const owner = starts.findLastIndex((start) => start <= element);
    return `${panels[owner].spec.label} ${panels[owner].describe(element - starts[owner])}`;
  };
  return whole;
}

/** @param {Distribution["histogram"]} histogram */
function histogramOf({ counts, low, high }) {
  const [tallest, step] = [Math.max(1, ...counts), (high - low) / counts.length];
  const bars = counts.map((count, bin) => {
    const height = count && Math.max(0.03, count / tallest);
    const label = `${count} from ${brief(low + bin * step)} to ${brief(low + (bin + 1) * step)}`;
    return svg("rect", { x: bin, y: 1 - height, width: 0.85, height }, svg("title", {}, label));
  });
  const box = { viewBox: `0 0 ${counts.length} 1`, preserveAspectRatio: "none" };
  return html(
    "div",
    { class: "histogram" },
    svg("svg", { ...box, role: "img", "aria-label": "Histogram" }, ...bars),
    html("div", {}, html("span", {}, brief(low)), html("span", {}, brief(high))),
  );
}
