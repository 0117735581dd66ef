// The size of text in figures.

export const FONT_SIZE = "12px";
export const FONT_FAMILY = "sans-serif";

const context = /** @type {OffscreenCanvasRenderingContext2D} */ (new OffscreenCanvas(1, 1).getContext("2d"));
context.font = `${FONT_SIZE} ${FONT_FAMILY}`;

/** In pixels. @param {string} text */
export function measureText(text) {
  return context.measureText(text).width;
}

/** @param {string} text @param {number} maxWidth */
export function fitText(text, maxWidth) {
  if (measureText(text) <= maxWidth) return text;
  const characters = [...text].slice(0, Math.ceil((text.length * maxWidth) / measureText(text)));
  while (characters.length > 1 && measureText(`${characters.join("")}…`) > maxWidth) characters.pop();
  return `${characters.join("")}…`;
}
