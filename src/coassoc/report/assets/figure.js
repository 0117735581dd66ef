// Draw a scene with Bokeh, and save it as SVG or PNG.

import { announce, createElement, download, query } from "#dom";
import { changes, getSelection } from "#state";
import { FONT_FAMILY, FONT_SIZE } from "#text";

const PNG_SCALE = 300 / 96;
const PNG_HEADER_BYTES = 33;
const RESOLUTION_CHUNK = Uint8Array.fromHex("000000097048597300002e2300002e230178a53f76"); // pHYs, 300 dpi
const HIDDEN_DELAY = 250; // milliseconds for which a figure out of sight lets the others go first

/** @param {number} width @param {number} height @returns {Scene} */
export function createScene(width, height) {
  return { width, height, blocks: [], segments: [], points: [], labels: [], buildOverlay: () => ({}), selectAt() {} };
}

/** @param {any[]} rows @param {Record<string, unknown>} defaults */
function toColumns(rows, defaults) {
  const columns = Object.entries(defaults).map(([key, value]) => [key, rows.map((row) => row[key] ?? value)]);
  return Object.fromEntries(columns);
}

/** In the order of `addLayer`. @param {Layer} layer */
function tabulateGlyphs({ blocks = [], segments = [], points = [], labels = [] }) {
  const texts = labels.map((label) => ({
    ...label,
    text: label.text.replace(/[\p{Cc}\p{Cs}\ufffe\uffff]/gu, " "), // these have no glyph, and are invalid in SVG
    boxAlpha: label.isBoxed ? 0.8 : 0,
  }));
  return [
    toColumns(blocks, { x: 0, y: 0, width: 0, height: 0, color: "" }),
    toColumns(segments, { x0: 0, y0: 0, x1: 0, y1: 0 }),
    toColumns(points, { x: 0, y: 0, size: 0, color: "" }),
    toColumns(texts, { x: 0, y: 0, text: "", align: "left", angle: 0, boxAlpha: 0 }),
  ];
}

/** Return a function that replaces the layer.
 * @param {any} plot @param {"glyph" | "overlay"} level @param {Layer} layer @returns {(layer: Layer) => void} */
function addLayer(plot, level, layer) {
  const sources = tabulateGlyphs(layer).map((data) => new Bokeh.ColumnDataSource({ data }));
  const bindFields = (/** @type {string[]} */ ...names) => Object.fromEntries(names.map((field) => [field, { field }]));
  const fill = { fill_color: { field: "color" }, line_color: null };
  plot.block({ level, source: sources[0], ...bindFields("x", "y", "width", "height"), ...fill });
  plot.segment({ level, source: sources[1], ...bindFields("x0", "y0", "x1", "y1"), color: "#555" });
  plot.scatter({ level, source: sources[2], ...bindFields("x", "y", "size"), ...fill });
  plot.text({
    level,
    source: sources[3],
    ...bindFields("x", "y", "text", "angle"),
    text_align: { field: "align" },
    text_baseline: "middle",
    text_font: FONT_FAMILY,
    text_font_size: FONT_SIZE,
    text_color: "#111",
    padding: 1,
    background_fill_color: "white",
    background_fill_alpha: { field: "boxAlpha" },
  });
  return (newLayer) => {
    for (const [index, data] of tabulateGlyphs(newLayer).entries()) sources[index].data = data;
  };
}

/** @param {Scene} scene */
function buildOverlay(scene) {
  return scene.buildOverlay(new Set(getSelection()?.members));
}

/** @param {Scene} scene @param {"canvas" | "svg"} backend */
function createPlot(scene, backend) {
  const { width, height } = scene;
  const plot = Bokeh.Plotting.figure({
    width,
    height,
    x_range: [0, width],
    y_range: [height, 0],
    x_axis_type: null,
    y_axis_type: null,
    tools: "",
    toolbar_location: null,
    min_border: 0,
    outline_line_color: null,
    output_backend: backend,
  });
  const replaceBase = addLayer(plot, "glyph", scene);
  return { plot, replaceBase, replaceOverlay: addLayer(plot, "overlay", buildOverlay(scene)) };
}

/** @param {Scene} scene */
async function renderSvg(scene) {
  const holder = document.body.appendChild(createElement("div", { className: "offscreen" }));
  const view = await Bokeh.Plotting.show(createPlot(scene, "svg").plot, holder);
  await view.ready;
  const text = view.export("svg").ctx.get_serialized_svg(true);
  view.remove();
  holder.remove();
  return new Blob([text], { type: "image/svg+xml" });
}

/** @param {Scene} scene */
async function renderPng(scene) {
  const image = new Image();
  image.src = URL.createObjectURL(await renderSvg(scene));
  await image.decode();
  const canvas = new OffscreenCanvas(Math.round(PNG_SCALE * scene.width), Math.round(PNG_SCALE * scene.height));
  canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
  URL.revokeObjectURL(image.src);
  const png = await canvas.convertToBlob();
  return new Blob([png.slice(0, PNG_HEADER_BYTES), RESOLUTION_CHUNK, png.slice(PNG_HEADER_BYTES)], { type: png.type });
}

/** @param {HTMLElement} holder @param {{x: number, y: number}} position */
function revealPosition(holder, { x, y }) {
  if (y < holder.scrollTop || y > holder.scrollTop + holder.clientHeight)
    holder.scrollTop = y - holder.clientHeight / 2;
  if (x < holder.scrollLeft || x > holder.scrollLeft + holder.clientWidth)
    holder.scrollLeft = x - holder.clientWidth / 2;
}

/** Keep the figure of this id current. `buildScene` takes the available width, and is called again after `events`.
 * @param {string} id @param {string[]} events @param {(width: number) => Scene} buildScene */
export async function mountFigure(id, events, buildScene) {
  const figure = query(`#${id}`);
  const holder = query(".plot", figure);
  let width = holder.clientWidth;
  let scene = buildScene(width);
  const { plot, replaceBase, replaceOverlay } = createPlot(scene, "canvas");
  let [isVisible, isStale, isPending] = [true, false, false];

  function redraw() {
    if (isStale) {
      scene = buildScene(width);
      plot.setv({ width: scene.width, height: scene.height });
      plot.x_range.end = scene.width;
      plot.y_range.start = scene.height;
      replaceBase(scene);
    }
    const overlay = buildOverlay(scene);
    replaceOverlay(overlay);
    if (overlay.focus) revealPosition(holder, overlay.focus);
    [isStale, isPending] = [false, false];
  }
  /** @param {boolean} needsNewScene */
  function requestRedraw(needsNewScene) {
    isStale ||= needsNewScene;
    if (isPending) return;
    isPending = true;
    if (isVisible) queueMicrotask(redraw);
    else setTimeout(redraw, HIDDEN_DELAY);
  }
  for (const name of events) changes.addEventListener(name, () => requestRedraw(true));
  changes.addEventListener("selection", () => requestRedraw(false));
  new IntersectionObserver((entries) => {
    isVisible = entries[entries.length - 1].isIntersecting;
  }).observe(holder);
  new ResizeObserver(() => {
    if (holder.clientWidth === width || !holder.clientWidth) return;
    width = holder.clientWidth;
    requestRedraw(true);
  }).observe(holder);

  const view = await Bokeh.Plotting.show(plot, holder);
  holder.onclick = (event) => {
    const { left, top } = view.el.getBoundingClientRect();
    scene.selectAt(event.clientX - left, event.clientY - top);
  };
  for (const [suffix, render] of Object.entries({ svg: renderSvg, png: renderPng })) {
    query(`[data-format=${suffix}]`, figure).onclick = () =>
      render(scene).then(
        (blob) => download(`${id}.${suffix}`, blob),
        (error) => announce(`The figure could not be saved: ${error.message}`),
      );
  }
  await view.ready;
}
