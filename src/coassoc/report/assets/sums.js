// Means for any union of intersections, from the sums by row.

import { definedShare, genes, intersections, meanC, rowCount } from "#data";

/** @typedef {[row: number, cellCount: number][]} Weights */

const MAX_UINT16 = 65535;

/** @param {number[]} members @returns {Weights} */
export function computeWeights(members) {
  /** @type {Map<number, number>} */
  const counts = new Map();
  for (const member of members) {
    const row = intersections.row[member];
    counts.set(row, (counts.get(row) ?? 0) + intersections.size[member]);
  }
  return [...counts];
}

/** The gene's mean, and the share of cells that express it; NaN if unknown.
 * @param {number} gene @param {Weights} weights */
export function averageGene(gene, weights) {
  if (!genes) return { mean: NaN, share: NaN };
  let [mean, share, total] = [0, 0, 0];
  for (const [row, cellCount] of weights) {
    const index = gene * rowCount + row;
    if (genes.isMissing[index]) continue;
    mean += cellCount * genes.means[index] * genes.means[index];
    share += cellCount * genes.shares[index] * genes.shares[index];
    total += cellCount;
  }
  const divisor = total * genes.levelCount ** 2; // the values are stored as square roots
  return {
    mean: genes.low[gene] + (genes.span[gene] * mean) / divisor,
    share: genes.hasShares ? share / divisor : NaN,
  };
}

/** The genes whose mean is most above that of `other`, and those most below it.
 * @param {number[]} members @param {number[]} other @param {number} geneCount */
export function compareGenes(members, other, geneCount) {
  if (!genes) return [[], []];
  // One pass with signed weights serves both sides. It is the slowest step of a click, so it allocates nothing.
  const contrast = new Float32Array(rowCount);
  for (const [side, sign] of /** @type {const} */ ([
    [members, 1],
    [other, -1],
  ])) {
    const weights = computeWeights(side);
    const total = weights.reduce((sum, [, cellCount]) => sum + cellCount, 0);
    for (const [row, cellCount] of weights) contrast[row] += (sign * cellCount) / total;
  }
  const { means, span, isMissing } = genes;
  const rows = Int32Array.from(contrast.keys().filter((row) => contrast[row] !== 0));
  const difference = new Float32Array(span.length);
  for (let gene = 0; gene < span.length; gene++) {
    let [sum, missing] = [0, 0];
    for (let position = 0; position < rows.length; position++) {
      const index = gene * rowCount + rows[position];
      sum += contrast[rows[position]] * means[index] * means[index];
      missing |= isMissing[index];
    }
    difference[gene] = missing ? 0 : sum * span[gene];
  }
  const sorted = difference.toSorted();
  return [1, -1].map((sign) => {
    const limit = sign * (sorted.at(sign > 0 ? -geneCount : geneCount - 1) ?? 0);
    return [...difference.keys().filter((gene) => sign * difference[gene] > 0 && sign * difference[gene] >= limit)]
      .sort((first, second) => sign * (difference[second] - difference[first]))
      .slice(0, geneCount);
  });
}

/** The mean C over the defined pairs of a cell of `first` and one of `second`. Equal weights mean one set.
 * @param {Weights} first @param {Weights} second */
export function averageC(first, second) {
  let [sum, total] = [0, 0];
  for (const [row, cellCount] of first) {
    for (const [column, otherCount] of second) {
      const selfPairs = first === second && row === column ? cellCount : 0;
      const pairCount = (cellCount * otherCount - selfPairs) * definedShare[row * rowCount + column];
      sum += pairCount * meanC[row * rowCount + column];
      total += pairCount;
    }
  }
  return sum / total / MAX_UINT16;
}
