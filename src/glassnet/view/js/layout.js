// Between a frame's elements and its picture's cells. layout.py chooses the layout.

/**
 * @typedef {object} Layout
 * @property {number} height
 * @property {number} width
 * @property {number} tiles
 * @property {number} columns
 * @property {number} channels
 * @property {number} cell_stride
 * @property {number} channel_stride
 */

/** @param {Layout} layout */
export function pictureSize({ height, width, tiles, columns }) {
  return { width: columns * (width + 1) - 1, height: Math.ceil(tiles / columns) * (height + 1) - 1 };
}

/**
 * @param {Layout} layout
 * @param {number} element
 */
export function cellOf({ height, width, tiles, columns, cell_stride }, element) {
  const cell = Math.floor(element / cell_stride) % (tiles * height * width);
  const tile = Math.floor(cell / (height * width));
  return {
    x: (tile % columns) * (width + 1) + (cell % width),
    y: Math.floor(tile / columns) * (height + 1) + (Math.floor(cell / width) % height),
  };
}

/**
 * The element of each cell of the picture, row by row, or -1 where there is a gap.
 * @param {Layout} layout
 * @param {number} count Elements in a frame.
 */
export function cellElements(layout, count) {
  const { width, height } = pictureSize(layout);
  const elements = new Int32Array(width * height).fill(-1);
  for (let cell = 0; cell < count / layout.channels; cell++) {
    const { x, y } = cellOf(layout, cell * layout.cell_stride);
    elements[y * width + x] = cell * layout.cell_stride;
  }
  return elements;
}
