// The consensus tree, with a row for each node.

import { addLegend, addRampLegend, getRampColor, HIGHLIGHT_COLOR } from "#colors";
import { countCells, countSelected, genes, intersections, nodes, verdictColors } from "#data";
import { fillOptions, formatNumber, query } from "#dom";
import { createScene, mountFigure } from "#figure";
import { getColoring, getSelection, getState, select, subscribe } from "#state";
import { averageGene, computeWeights } from "#sums";
import { fitText } from "#text";

const ROW_HEIGHT = 18;
const MIN_BRANCH = 0.3; // of persistence, so that no child hides behind its parent

/** It also adds the legend. @param {Scene} scene @returns {string[]} the colour of each node */
function chooseColors(scene) {
  const { coloring, gene } = getColoring();
  if (coloring !== "gene" || !genes) {
    const verdicts = new Set(nodes.map((node) => node.verdict));
    addLegend(
      scene,
      Object.entries(verdictColors).filter(([verdict]) => verdicts.has(verdict)),
    );
    return nodes.map((node) => verdictColors[node.verdict]);
  }
  const means = nodes.map((node) => averageGene(gene, computeWeights(node.members)).mean);
  const [low, high] = [genes.low[gene], Math.max(...means.filter(Number.isFinite))];
  addRampLegend(scene, `mean ${genes.names[gene]}`, formatNumber(low), formatNumber(high));
  return means.map((mean) => getRampColor((mean - low) / (high - low || 1)));
}

/** The name of the group that holds most of each node, or none. */
function listMainGroups() {
  const { groups } = getState();
  const groupOfMember = new Map(groups.flatMap((group, index) => group.members.map((member) => [member, index])));
  return nodes.map((node) => {
    const counts = new Float64Array(groups.length);
    for (const member of node.members) counts[groupOfMember.get(member) ?? 0] += intersections.size[member];
    return groups[counts.findIndex((count) => 2 * count > node.size)]?.name;
  });
}

/** @param {number} width */
function buildScene(width) {
  const scene = createScene(width, nodes.length * ROW_HEIGHT + 4);
  const createBand = (/** @type {number} */ row, /** @type {number} */ share, /** @type {string} */ color) => ({
    x: 0,
    y: row * ROW_HEIGHT + 1,
    width: share * width,
    height: ROW_HEIGHT - 2,
    color,
  });
  scene.buildOverlay = (selected) => {
    const counts = nodes.map((node) => countSelected(node.members, selected));
    const matches = nodes.map((node, row) => counts[row] / (node.size + countCells([...selected]) - counts[row]));
    return {
      blocks: nodes.map((node, row) => createBand(row, counts[row] / node.size, HIGHLIGHT_COLOR)),
      focus: selected.size ? { x: 0, y: (matches.indexOf(Math.max(...matches)) + 0.5) * ROW_HEIGHT } : undefined,
    };
  };
  scene.selectAt = (_, y) => {
    const node = nodes[Math.floor(y / ROW_HEIGHT)];
    select(node ? { node } : null);
  };
  const colors = chooseColors(scene);
  const rows = new Map(nodes.map((node, row) => [node.name, row]));
  /** @type {number[]} */
  const depths = [];
  for (const node of nodes) {
    depths.push(node.parent ? depths[rows.get(node.parent) ?? 0] + Math.max(node.persistence ?? 0, MIN_BRANCH) : 0);
  }
  const treeWidth = Math.min(0.3 * width, 200);
  const scale = (treeWidth - 20) / (Math.max(...depths) || 1);
  const mainGroups = listMainGroups();
  for (const [row, node] of nodes.entries()) {
    const [x, y] = [10 + scale * depths[row], (row + 0.5) * ROW_HEIGHT];
    if (node.isInCut) scene.blocks.push(createBand(row, 1, "#ececec"));
    const parent = rows.get(node.parent ?? "");
    if (parent !== undefined) {
      const x0 = 10 + scale * depths[parent];
      scene.segments.push({ x0, y0: (parent + 0.5) * ROW_HEIGHT, x1: x0, y1: y }, { x0, y0: y, x1: x, y1: y });
    }
    scene.points.push({ x, y, size: 6 + 8 * Math.sqrt(node.size / nodes[0].size), color: colors[row] });
    const markers = node.genes.slice(0, 3).map((gene) => gene.name);
    const main = mainGroups[row] === undefined ? "" : `in ${mainGroups[row]}`;
    const text = [`${node.name} (${node.size.toLocaleString("en")})`, markers.join(" "), main]
      .filter(Boolean)
      .join("  ·  ");
    scene.labels.push({ x: treeWidth, y, text: fitText(text, width - treeWidth) });
  }
  return scene;
}

export async function mountTree() {
  if (!nodes.length) return;
  const menu = query("#node");
  fillOptions(
    menu,
    nodes.map((node) => node.name),
  );
  menu.onchange = () => select({ node: nodes[Number(menu.value)] });
  subscribe(["selection"], () => {
    const selection = getSelection();
    menu.value = String(selection?.entry && !selection.group ? nodes.indexOf(selection.entry) : "");
  });
  await mountFigure("tree", ["groups", "coloring"], buildScene);
}
