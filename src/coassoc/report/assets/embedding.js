// The sampled cells on the embedding.

import { addLegend, addRampLegend, getGroupColor, getRampColor, MISSING_COLOR } from "#colors";
import { allMembers, annotations, findEntry, genes, intersections, palette, points, verdictColors } from "#data";
import { formatNumber, query } from "#dom";
import { createScene, mountFigure } from "#figure";
import { getColoring, getSelection, getState, select, setColoring, subscribe } from "#state";
import { averageGene } from "#sums";
import { fitText, measureText } from "#text";

const HALO_COLOR = "#ffd24d";
const PADDING = 14;
const MAX_CLICK_DISTANCE = 15;
const MISSING_MARGIN = -128;

/** @typedef {NonNullable<typeof points>} Points */

/** @template Value @param {(group: Group) => Value} getValue @returns {Value[]} the value of each intersection */
function mapMembers(getValue) {
  const values = [];
  for (const group of getState().groups) {
    const value = getValue(group);
    for (const member of group.members) values[member] = value;
  }
  return values;
}

/** @param {Points} sample @param {Scene} scene @param {number} gene @returns {(point: number) => string} */
function colorByGene(sample, scene, gene) {
  const name = genes?.names[gene];
  const offset = sample.genes.indexOf(gene) * sample.intersection.length;
  if (offset >= 0) {
    addRampLegend(scene, `${name} in each cell`, "lowest", "highest");
    return (point) => getRampColor((sample.geneValues[offset + point] / sample.geneLevelCount) ** 2);
  }
  const means = allMembers.map((member) => averageGene(gene, [[intersections.row[member], 1]]).mean);
  const [low, span] = [genes?.low[gene] ?? 0, genes?.span[gene] ?? 0];
  addRampLegend(scene, `mean ${name} of similar cells`, formatNumber(low), formatNumber(low + span));
  return (point) => getRampColor((means[sample.intersection[point]] - low) / (span || 1));
}

/** It also adds the legend. @param {Points} sample @param {Scene} scene @returns {(point: number) => string} */
function chooseColors(sample, scene) {
  const { coloring, gene } = getColoring();
  if (coloring === "gene") return colorByGene(sample, scene, gene);
  if (coloring === "margin") {
    addRampLegend(scene, "margin", "1 (firm)", "0 or less (in doubt)");
    const { margin } = sample;
    return (point) => (margin[point] === MISSING_MARGIN ? getRampColor(NaN) : getRampColor(1 - margin[point] / 100));
  }
  if (coloring === "verdict") {
    const verdicts = mapMembers((group) => findEntry(group.members)?.verdict ?? "not judged");
    const getColor = (/** @type {string} */ verdict) => verdictColors[verdict] ?? "#e4e4e4";
    addLegend(
      scene,
      [...new Set(verdicts)].sort().map((verdict) => [verdict, getColor(verdict)]),
    );
    return (point) => getColor(verdicts[sample.intersection[point]]);
  }
  const index = Number(coloring);
  if (annotations[index]) {
    addLegend(
      scene,
      annotations[index].labels.map((label, code) => [label, palette[code % palette.length]]),
    );
    return (point) => palette[sample.labels[index][point] % palette.length] ?? MISSING_COLOR;
  }
  const colors = mapMembers((group) => (group.remove ? MISSING_COLOR : getGroupColor(group)));
  return (point) => colors[sample.intersection[point]];
}

/** At the median of each group's points.
 * @param {number} width @param {{x: number, y: number, member: number}[]} positions */
function listGroupLabels(width, positions) {
  const groupOfMember = mapMembers((group) => group);
  return [...Map.groupBy(positions, ({ member }) => groupOfMember[member])].map(([group, own]) => {
    const text = fitText(group.name, 130);
    const radius = measureText(text) / 2 + 2;
    const [x, y] = /** @type {const} */ (["x", "y"]).map(
      (axis) => Float32Array.from(own, (position) => position[axis]).sort()[own.length >> 1],
    );
    return { x: Math.min(Math.max(x, radius), width - radius), y, text, radius, group, align: "center", isBoxed: true };
  });
}

/** Leave out each label that would cover an earlier one. That of the selected group comes first.
 * @param {ReturnType<typeof listGroupLabels>} labels */
function dropOverlaps(labels) {
  const selected = getSelection()?.group;
  /** @type {typeof labels} */
  const placed = [];
  for (const label of labels.toSorted((a, b) => Number(b.group === selected) - Number(a.group === selected))) {
    const isCovered = placed.some(
      (other) => Math.abs(other.x - label.x) < other.radius + label.radius && Math.abs(other.y - label.y) < 15,
    );
    if (!isCovered) placed.push(label);
  }
  return placed;
}

/** @param {Points} sample @param {number} width */
function buildScene(sample, width) {
  const height = Math.min(width, 560);
  const scene = createScene(width, height);
  const getColor = chooseColors(sample, scene);
  const size = Math.min(7, Math.max(2.5, (0.4 * height) / Math.sqrt(sample.intersection.length)));
  const positions = Array.from(sample.intersection, (member, point) => ({
    x: PADDING + (sample.positions[2 * point] / sample.positionMaximum) * (width - 2 * PADDING),
    y: height - PADDING - (sample.positions[2 * point + 1] / sample.positionMaximum) * (height - 2 * PADDING),
    size,
    color: getColor(point),
    member,
  }));
  const labels = listGroupLabels(width, positions);
  scene.points = positions;
  scene.buildOverlay = (selected) => {
    const own = positions.filter(({ member }) => selected.has(member));
    // Among groups, the others fade. Any other colouring must stay readable, so the selection gets a halo.
    const fadesOthers = own.length > 0 && getColoring().coloring === "group";
    const halos = fadesOthers ? [] : own.map(({ x, y }) => ({ x, y, size: size + 5, color: HALO_COLOR }));
    const veil = { x: 0, y: 0, width, height, color: "#ffffffc8" };
    return { blocks: fadesOthers ? [veil] : [], points: [...halos, ...own], labels: dropOverlaps(labels) };
  };
  scene.selectAt = (x, y) => {
    const distances = positions.map((position) => Math.hypot(position.x - x, position.y - y));
    const nearest = distances.reduce((best, distance, point) => (distance < distances[best] ? point : best), 0);
    select(distances[nearest] < MAX_CLICK_DISTANCE ? { member: positions[nearest].member } : null);
  };
  return scene;
}

export async function mountEmbedding() {
  const sample = points;
  if (!sample) return;
  const menu = query("#coloring");
  menu.onchange = () => setColoring(menu.value);
  subscribe(["coloring"], () => {
    menu.value = getColoring().coloring;
  });
  await mountFigure("embedding", ["groups", "coloring"], (width) => buildScene(sample, width));
}
