// The data that Python wrote into the page, decoded.

/** @param {string} text @returns {Promise<ArrayBuffer>} */
function decompress(text) {
  const stream = new Blob([Uint8Array.fromBase64(text)]).stream();
  return new Response(stream.pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
}

const payload = JSON.parse(document.getElementById("data")?.textContent ?? "");

export const header = payload.header;
/** @type {string[]} */
export const leaves = payload.leaves;
/** @type {Record<string, string>} */
export const verdictColors = payload.verdictColors;
/** @type {string[]} */
export const palette = payload.palette;
/** Of the clusters with the tree's leaves. Sums are kept by `row`.
 * @type {{cluster: number[], leaf: number[], size: number[], row: number[]}} */
export const intersections = payload.intersections;
export const allMembers = [...intersections.size.keys()];
export const rowCount = intersections.row.reduce((highest, row) => Math.max(highest, row)) + 1;
export const meanC = new Uint16Array(await decompress(payload.meanC));
export const definedShare = new Uint16Array(await decompress(payload.definedShare));

/** @type {{name: string, labels: string[], isSample: boolean, counts: Uint32Array}[]} */
export const annotations = [];
for (const annotation of payload.annotations) {
  annotations.push({ ...annotation, counts: new Uint32Array(await decompress(annotation.counts)) });
}

/** `means`, `shares` and `isMissing` are genes x rows. @param {any} encoded */
async function decodeGenes(encoded) {
  return {
    names: /** @type {string[]} */ (encoded.names),
    levelCount: Number(encoded.levelCount),
    hasShares: Boolean(encoded.hasShares),
    low: new Float32Array(await decompress(encoded.low)),
    span: new Float32Array(await decompress(encoded.span)),
    means: new Uint8Array(await decompress(encoded.means)),
    shares: new Uint8Array(await decompress(encoded.shares)),
    isMissing: new Uint8Array(await decompress(encoded.isMissing)),
  };
}

/** `geneValues` is `genes` x points. @param {any} encoded */
async function decodePoints(encoded) {
  const labels = await Promise.all(encoded.labels.map(decompress));
  return {
    positions: new Uint16Array(await decompress(encoded.positions)),
    positionMaximum: Number(encoded.positionMaximum),
    intersection: new Uint32Array(await decompress(encoded.intersection)),
    margin: new Int8Array(await decompress(encoded.margin)),
    labels: labels.map((buffer) => new Int8Array(buffer)),
    genes: /** @type {number[]} */ (encoded.genes),
    geneLevelCount: Number(encoded.geneLevelCount),
    geneValues: new Uint8Array(await decompress(encoded.geneValues)),
  };
}

export const genes = payload.genes ? await decodeGenes(payload.genes) : null;
export const points = payload.points ? await decodePoints(payload.points) : null;

/** @param {number[]} members */
export function countCells(members) {
  return members.reduce((total, member) => total + intersections.size[member], 0);
}

/** @param {number[]} members @param {Set<number>} selected */
export function countSelected(members, selected) {
  return countCells(members.filter((member) => selected.has(member)));
}

/** @type {Entry[]} */
const entries = payload.entries;
for (const entry of entries) {
  const labels = entry.kind === "node" ? intersections.leaf : intersections.cluster;
  const selected = new Set(entry.leaves ?? entry.clusters);
  entry.members = allMembers.filter((member) => selected.has(labels[member]));
}
export const clusters = entries.filter((entry) => entry.kind === "cluster");
export const unions = entries.filter((entry) => entry.kind === "union");
export const nodes = entries.filter((entry) => entry.kind === "node");
export const recommended = /** @type {number[]} */ (payload.recommended).map((index) => entries[index]);

// A node with unlabelled cells was judged on other cells than its members. A cluster wins over an equal node.
const entryByMembers = new Map(
  entries
    .filter((entry) => entry.size === countCells(entry.members))
    .reverse()
    .map((entry) => [entry.members.join(), entry]),
);

/** The entry for exactly these cells, if there is one. @param {number[]} members */
export function findEntry(members) {
  return entryByMembers.get(members.join());
}
