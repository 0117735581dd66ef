// The colours of groups and of values, and the legends that explain them.

import { clusters, findEntry, intersections, palette } from "#data";
import { fitText, measureText } from "#text";

export const MISSING_COLOR = "#c4c4c4";
export const HIGHLIGHT_COLOR = "#ffc40050";
const LEGEND_ROW_HEIGHT = 18;

/** A group keeps the colour of its largest cluster, unless it is a minor part of that. @param {Group} group */
export function getGroupColor({ members }) {
  const findLargest = (/** @type {number[]} */ listed) =>
    listed.reduce((best, member) => (intersections.size[member] > intersections.size[best] ? member : best));
  const largest = findLargest(members);
  const cluster = clusters[intersections.cluster[largest]];
  const inherited = largest === findLargest(cluster.members) ? cluster.color : undefined;
  return findEntry(members)?.color ?? inherited ?? palette[(clusters.length + largest) % palette.length];
}

const RAMP = Array.from({ length: 101 }, (_, percent) => {
  const channels = [
    [226, 8],
    [228, 48],
    [234, 130],
  ].map(([low, high]) => low + ((high - low) * percent) / 100);
  return `#${Uint8Array.from(channels).toHex()}`;
});

/** From light grey at 0 to dark blue at 1. @param {number} fraction */
export function getRampColor(fraction) {
  return RAMP[Math.round(100 * Math.min(Math.max(fraction, 0), 1))] ?? "#f2c879";
}

/** Add rows of swatches below the scene. @param {Scene} scene @param {[label: string, color: string][]} items */
export function addLegend(scene, items) {
  let x = scene.width;
  for (const [label, color] of items) {
    const text = fitText(label, scene.width - 26);
    const width = 26 + measureText(text);
    if (x + width > scene.width) [x, scene.height] = [4, scene.height + LEGEND_ROW_HEIGHT];
    const y = scene.height - LEGEND_ROW_HEIGHT / 2;
    scene.blocks.push({ x, y: y - 5, width: 10, height: 10, color });
    scene.labels.push({ x: x + 14, y, text });
    x += width;
  }
}

/** @param {Scene} scene @param {string} title @param {string} low @param {string} high */
export function addRampLegend(scene, title, low, high) {
  scene.height += 2 * LEGEND_ROW_HEIGHT;
  const [x, y] = [10 + measureText(low), scene.height - LEGEND_ROW_HEIGHT / 2];
  for (let step = 0; step <= 10; step++) {
    scene.blocks.push({ x: x + 10 * step, y: y - 5, width: 10, height: 10, color: getRampColor(step / 10) });
  }
  scene.labels.push({ x: 4, y: y - LEGEND_ROW_HEIGHT, text: fitText(title, scene.width - 8) });
  scene.labels.push({ x: 4, y, text: low }, { x: x + 116, y, text: high });
}
