// The arithmetic behind one number, written out from the values that the model computed.

import { html } from "./dom.js";
import { brief, exact, frameOf, unravel } from "./tensor.js";
import { frameShape, taps } from "./trace.js";

/** @import { Stage } from "./trace.js" */

const LISTED_TERMS = 9;

/**
 * @param {Stage[]} stages
 * @param {Stage} stage
 * @param {number} element
 * @param {number} sample
 * @returns {HTMLElement}
 */
export function explain(stages, stage, element, sample) {
  if (!stage.operands.length) return html("p", {}, "This is an input: it came from the data.");
  if (!stage.traceable) return html("p", {}, "This stage is too large to trace.");
  const read = stage.operands.map((operand) => {
    const source = stages[operand.stage];
    const values = frameOf(source.panel.frames, sample);
    return { source, values, elements: taps(stages, stage, operand, element, sample) };
  });
  if (stage.sum) {
    const { source, values, elements } = read[0];
    const unit = unravel(element, frameShape(stage))[stage.sum.axis];
    const kernel = stage.sum.weight.values.subarray(unit * elements.length);
    const terms = elements.map((at, tap) => ({
      place: at < 0 ? "padding" : `[${unravel(at, frameShape(source)).join(", ")}]`,
      value: at < 0 ? 0 : values[at],
      weight: kernel[tap],
    }));
    return sumTable(source.name, terms, stage.sum.bias?.values[unit]);
  }
  const inside = read.map((operand) => ({ ...operand, elements: operand.elements.filter((at) => at >= 0) }));
  const listed = inside.flatMap(({ source, values, elements }) =>
    elements.length > LISTED_TERMS + 1
      ? [`${elements.length} values of ${source.name}`]
      : elements.map((at) => brief(values[at], 4)),
  );
  const result = exact(frameOf(stage.panel.frames, sample), element);
  const formula = html("p", { class: "formula" }, `${stage.op}(${listed.join(", ")}) = ${result}`);
  return html("div", {}, formula, stage.rule && html("p", { class: "note" }, stage.rule));
}

/**
 * The largest products, then the rest of them together, the bias and the total.
 * @param {string} source
 * @param {{ place: string, value: number, weight: number }[]} terms
 * @param {number | undefined} bias
 */
function sumTable(source, terms, bias) {
  const products = terms.map((term) => ({ ...term, product: term.value * term.weight }));
  if (terms.length > LISTED_TERMS) products.sort((a, b) => Math.abs(b.product) - Math.abs(a.product));
  const rest = products.slice(LISTED_TERMS);
  /** @param {{ product: number }[]} some */
  const total = (some) => some.reduce((sum, { product }) => sum + product, 0);
  /** @type {(tag: "td" | "th", ...cells: string[]) => HTMLElement} */
  const row = (tag, ...cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, cell)));
  /** @type {(label: string, value: number) => HTMLElement} */
  const line = (label, value) =>
    html("tr", {}, html("td", { colspan: 3 }, label), html("td", {}, brief(value, 4)));
  return html(
    "table",
    { class: "sum" },
    row("th", source, "value", "× weight", "= term"),
    ...products
      .slice(0, LISTED_TERMS)
      .map(({ place, value, weight, product }) =>
        row("td", place, brief(value), brief(weight), brief(product)),
      ),
    rest.length > 0 && line(`${rest.length} smaller terms`, total(rest)),
    bias !== undefined && line("bias", bias),
    line("sum", total(products) + (bias ?? 0)),
  );
}
