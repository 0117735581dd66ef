// The mean C between each two groups.

import { addRampLegend, getRampColor, HIGHLIGHT_COLOR } from "#colors";
import { countCells, countSelected } from "#data";
import { downloadCsv, query } from "#dom";
import { createScene, mountFigure } from "#figure";
import { getState, select } from "#state";
import { averageC, computeWeights } from "#sums";
import { fitText, measureText } from "#text";

const MAX_GROUPS = 150; // the largest
const MIN_CELL_SIZE = 13;
const MAX_CELL_SIZE = 36;
const MIN_DRAWN_C = 0.005;

/** @param {Group[]} groups */
function computeMatrix(groups) {
  const weights = groups.map((group) => computeWeights(group.members));
  return weights.map((first) => weights.map((second) => averageC(first, second)));
}

/** @param {number} width */
function buildScene(width) {
  const all = getState().groups;
  const largest = new Set(all.toSorted((a, b) => countCells(b.members) - countCells(a.members)).slice(0, MAX_GROUPS));
  const groups = all.filter((group) => largest.has(group));
  const names = groups.map((group) => fitText(group.name, 110));
  const margin = Math.ceil(10 + Math.max(...names.map(measureText)));
  const size = Math.floor(Math.min(MAX_CELL_SIZE, Math.max(MIN_CELL_SIZE, (width - margin) / groups.length)));
  const side = margin + size * groups.length;
  const scene = createScene(Math.max(side, Math.min(width, 320)), side + 4);
  scene.buildOverlay = (selected) => {
    const rows = [...groups.keys()].filter(
      (row) => 2 * countSelected(groups[row].members, selected) > countCells(groups[row].members),
    );
    const starts = rows.map((row) => margin + row * size);
    // The marks stay beside the matrix, so that its colours remain readable.
    const blocks = starts.flatMap((start) => [
      { x: 0, y: start, width: margin, height: size, color: HIGHLIGHT_COLOR },
      { x: start, y: 0, width: size, height: margin, color: HIGHLIGHT_COLOR },
    ]);
    const segments = starts.flatMap((start) =>
      [start, start + size].map((y) => ({ x0: margin, y0: y, x1: side, y1: y })),
    );
    return { blocks, segments, focus: starts.length ? { x: starts[0], y: starts[0] } : undefined };
  };
  scene.selectAt = (x, y) => {
    const group = groups[Math.floor(((y < margin ? x : y) - margin) / size)];
    select(group ? { member: group.members[0] } : null);
  };
  scene.blocks.push({ x: margin, y: margin, width: side - margin, height: side - margin, color: getRampColor(0) });
  for (const [row, values] of computeMatrix(groups).entries()) {
    const start = margin + row * size;
    for (const [column, value] of values.entries()) {
      if (value < MIN_DRAWN_C) continue;
      // On a square-root scale, so that the little mixing between neighbours shows.
      const color = getRampColor(Math.sqrt(value));
      scene.blocks.push({ x: margin + column * size, y: start, width: size, height: size, color });
    }
    scene.labels.push({ x: margin - 4, y: start + size / 2, text: names[row], align: "right" });
    scene.labels.push({ x: start + size / 2, y: margin - 4, text: names[row], angle: Math.PI / 2 });
    // In a matrix that scrolls, the margins are often out of sight.
    if (side > width) scene.labels.push({ x: start + size + 3, y: start + size / 2, text: names[row], isBoxed: true });
  }
  addRampLegend(scene, "mean C, square-root scale", "0", "1");
  return scene;
}

export function mountHeatmap() {
  query("#save-matrix").onclick = () => {
    const { groups } = getState();
    const names = groups.map((group) => group.name);
    const rows = computeMatrix(groups).map((values, row) => [names[row], ...values.map((value) => value.toFixed(4))]);
    downloadCsv("mean-c", [["group", ...names], ...rows]);
  };
  return mountFigure("heatmap", ["groups"], buildScene);
}
