// Export and import of annotations.json. The format is in the manual, under "Storage format".

import { allMembers, clusters, header, intersections, leaves } from "#data";

/** @param {number} member */
function getLeafName(member) {
  return leaves[intersections.leaf[member]] ?? "";
}

/** @param {State} state */
export function serializeState({ groups, history }) {
  const described = groups.map((group) => {
    const byCluster = Map.groupBy(group.members, (member) => clusters[intersections.cluster[member]]);
    const members = [...byCluster].map(([cluster, own]) =>
      own.length === cluster.members.length
        ? { cluster: cluster.name }
        : { cluster: cluster.name, leaves: own.map(getLeafName) },
    );
    return { ...group, members };
  });
  return JSON.stringify({ ...header, groups: described, history }, null, 1);
}

/** @param {unknown} condition @param {string} cause @returns {asserts condition} */
function check(condition, cause) {
  if (!condition) throw new Error(cause);
}

/** @param {unknown} values */
function areTexts(values) {
  return Array.isArray(values) && values.every((value) => typeof value === "string");
}

/** @param {any} actual @param {any} expected */
function isSameLabelling(actual, expected) {
  const probes = Object.entries(expected?.probes ?? {});
  return actual?.column === expected?.column && probes.every(([label, probe]) => actual.probes?.[label] === probe);
}

/** @param {any} entry @param {boolean} hasSameTree @returns {Group} */
function parseGroup(entry, hasSameTree) {
  const isComplete = areTexts([entry?.name, entry?.note]) && entry.name.trim() && Array.isArray(entry.members);
  check(isComplete && typeof entry.remove === "boolean", "it is damaged: a group is incomplete.");
  const members = entry.members.flatMap((/** @type {any} */ member) => {
    const cluster = clusters.find(({ name }) => name === member?.cluster);
    check(cluster, `it is damaged: there is no cluster "${member?.cluster}".`);
    if (!member.leaves) return cluster.members;
    check(hasSameTree && areTexts(member.leaves), "it splits clusters along another tree.");
    return cluster.members.filter((own) => member.leaves.includes(getLeafName(own)));
  });
  members.sort((/** @type {number} */ a, /** @type {number} */ b) => a - b);
  return { name: entry.name, members, note: entry.note, remove: entry.remove, accepted: entry.accepted === true };
}

/** Throw an error whose message names the cause, unless the file is for this page.
 * @param {string} text @returns {State} */
export function parseState(text) {
  const file = JSON.parse(text);
  check(file?.format === header.format, "it holds no annotations.");
  check(file.version === header.version, `it has format version ${file.version}, not ${header.version}.`);
  const isSame =
    file.data?.ensemble === header.data.ensemble && isSameLabelling(file.data.clusters, header.data.clusters);
  check(isSame, "it is for other cells, clusters or runs.");
  check(Array.isArray(file.groups) && Array.isArray(file.history), "it is damaged: its groups or history are missing.");
  const isDecision = (/** @type {any} */ entry) => [[entry?.action], entry?.groups, entry?.result].every(areTexts);
  check(file.history.every(isDecision), "it is damaged: an entry of its history is incomplete.");
  const hasSameTree = isSameLabelling(file.data.leaves, header.data.leaves);
  /** @type {Group[]} */
  const groups = file.groups.map((/** @type {any} */ entry) => parseGroup(entry, hasSameTree));
  const members = groups.flatMap((group) => group.members);
  const isPartition = members.length === allMembers.length && new Set(members).size === members.length;
  check(isPartition, "it is damaged: some cells are in no group, or in two.");
  return { groups: groups.filter((group) => group.members.length), history: file.history };
}
