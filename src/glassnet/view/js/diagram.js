// The graph as boxes and arrows, flowing from left to right.

import { button, fill, html, svg } from "./dom.js";
import { section } from "./section.js";

/** @import { Stage } from "./trace.js" */

const BOX = { width: 88, height: 62, across: 105, down: 84, top: 26 };

/**
 * @param {Stage[]} stages
 * @param {(stage: number) => void} visit
 */
export function diagramSection(stages, visit) {
  const places = placeStages(stages);
  const width = Math.max(...places.map(({ x }) => x)) + BOX.width;
  const height = Math.max(...places.map(({ y }) => y)) + BOX.height + 8;
  const arrows = stages.flatMap((stage, to) =>
    stage.operands.map((from) => arrow(places[from.stage], places[to])),
  );
  const boxes = stages.map(({ name, op, shape, weights }, at) => {
    const box = fill(
      button("", () => visit(at)),
      { class: weights ? "learns" : "", title: `${name}: ${op}` },
      html("b", {}, name),
      html("span", {}, shape),
      weights > 0 && html("span", {}, `${weights.toLocaleString("en")} w`),
    );
    const { x, y } = places[at];
    box.style.cssText = `left: ${x}px; top: ${y}px; width: ${BOX.width}px; height: ${BOX.height}px`;
    return box;
  });
  const drawing = svg("svg", { width, height }, svg("path", { d: arrows.join("") }));
  const lead =
    "Each box gives the shape for one sample, and the blue ones their weights (w). Click one to go to it.";
  return section("Network", lead, html("div", { class: "diagram" }, drawing, ...boxes));
}

/**
 * A stage stands one column after its last operand, in the first free row from that of its highest.
 * @param {Stage[]} stages
 */
function placeStages(stages) {
  /** @type {{ column: number, row: number }[]} */
  const cells = [];
  return stages.map(({ operands }) => {
    const before = operands.map(({ stage }) => cells[stage]);
    const column = Math.max(-1, ...before.map((cell) => cell.column)) + 1;
    let row = before.length ? Math.min(...before.map((cell) => cell.row)) : 0;
    while (cells.some((cell) => cell.column === column && cell.row === row)) row++;
    cells.push({ column, row });
    return { x: column * BOX.across, y: BOX.top + row * BOX.down };
  });
}

/**
 * An arrow that skips columns runs above their boxes.
 * @param {{ x: number, y: number }} from
 * @param {{ x: number, y: number }} to
 */
function arrow(from, to) {
  const [x, y, endY] = [from.x + BOX.width, from.y + BOX.height / 2, to.y + BOX.height / 2];
  const detour = to.x - from.x > BOX.across ? `h6V${from.y - 10}H${to.x - 10}V${endY}` : `h7V${endY}`;
  return `M${x} ${y}${detour}H${to.x - 1}m-4 -4l4 4l-4 4`;
}
