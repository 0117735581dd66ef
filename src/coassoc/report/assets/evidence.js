// The evidence on the selection: its verdict, genes, neighbours and make-up.

import { allMembers, annotations, clusters, countCells, genes, intersections, unions } from "#data";
import { createElement, createLink, fillTable, formatNumber, formatShare, query } from "#dom";
import { createGeneLink } from "#genes";
import { getNextStep, showVerdict } from "#groups";
import { findGroup, getSelection, getState, select, subscribe } from "#state";
import { averageC, compareGenes, computeWeights } from "#sums";

const GENE_COUNT = 6;
const NEIGHBOR_COUNT = 4;

/** @param {string} title @param {Gene[]} listed */
function createGeneLine(title, listed) {
  const links = listed.flatMap((gene) => [" ", createGeneLink(gene.name, gene.shares)]);
  return listed.length ? [createElement("p", {}, [createElement("b", {}, [`${title}:`]), ...links])] : [];
}

/** @param {CellSet} selection */
function listGeneLines({ entry, members }) {
  if (entry) {
    const versus = createGeneLine(`Higher than in "${entry.versus}"`, entry.versusGenes ?? []);
    return [...createGeneLine("Its genes", entry.genes), ...versus];
  }
  const [highest] = compareGenes(members, [...new Set(allMembers).difference(new Set(members))], GENE_COUNT);
  return createGeneLine(
    "Higher than in the rest",
    highest.map((gene) => ({ name: genes?.names[gene] ?? "", shares: "" })),
  );
}

/** The measured borders of a judged group; for other cells, the groups with the highest mean C.
 * @param {CellSet} selection */
function renderNeighbors({ entry, members }) {
  const own = new Set(members);
  const weights = computeWeights(members);
  const computeC = (/** @type {number[]} */ other) =>
    averageC(weights, computeWeights(other.filter((member) => !own.has(member))));
  if (entry?.neighbors?.length) {
    const isValidated = entry.neighbors.some((neighbor) => neighbor.validation);
    const rows = entry.neighbors.map(({ name, border, thinning, validation }) => {
      const other = [...clusters, ...unions].find((candidate) => candidate.name === name)?.members ?? [];
      const current = findGroup(other[0]);
      const label = current.name === name ? name : `${name} (in ${current.name})`;
      const link = createLink(label, () => select({ member: other[0] }));
      return [link, border, thinning, formatNumber(computeC(other)), ...(isValidated ? [validation] : [])];
    });
    const headings = ["neighbour", "border", "thinning", "mean C", ...(isValidated ? ["validated (AUC)"] : [])];
    fillTable(query("#neighbors"), headings, rows);
    return;
  }
  const rows = getState()
    .groups.map((group) => ({ group, value: computeC(group.members) }))
    .filter(({ value }) => value > 0)
    .sort((first, second) => second.value - first.value)
    .slice(0, NEIGHBOR_COUNT)
    .map(({ group, value }) => [
      createLink(group.name, () => select({ member: group.members[0] })),
      formatNumber(value),
    ]);
  fillTable(query("#neighbors"), rows.length ? ["neighbour", "mean C"] : ["No other group mixes with it."], rows);
}

/** @param {number[]} members @param {(typeof annotations)[number]} annotation */
function countLabels(members, { labels, counts }) {
  return labels.map((_, code) => members.reduce((total, member) => total + counts[member * labels.length + code], 0));
}

const labelTotals = annotations.map((annotation) => countLabels(allMembers, annotation));

/** @param {CellSet} selection */
function renderMakeUp({ members, group }) {
  const size = countCells(members);
  for (const [index, annotation] of annotations.entries()) {
    // A sample without such cells is a finding, so all samples are listed.
    const rows = [...countLabels(members, annotation).entries()]
      .filter(([, count]) => count || annotation.isSample)
      .sort(([, first], [, second]) => second - first)
      .map(([code, count]) => [
        annotation.labels[code],
        count.toLocaleString("en"),
        formatShare(count / size),
        formatShare(count / labelTotals[index][code]),
      ]);
    fillTable(query(`#make-up-${index}`), [annotation.name, "cells", "of the selection", "of the label"], rows);
  }
  const parts = [...Map.groupBy(members, (member) => clusters[intersections.cluster[member]].name)]
    .map(([name, own]) => ({ name, share: countCells(own) / size }))
    .sort((first, second) => second.share - first.share)
    .slice(0, NEIGHBOR_COUNT)
    .map(({ name, share }) => `${formatShare(share)} from "${name}"`);
  const origin = parts.length > 1 || !group ? `: ${parts.join(", ")}` : "";
  query("#selection-size").textContent = `${size.toLocaleString("en")} cells${origin}.`;
}

function renderEvidence() {
  const selection = getSelection();
  query("#selection").hidden = !selection;
  query("#hint").hidden = Boolean(selection);
  if (!selection) return;
  const { entry, group } = selection;
  query("#selection-name").textContent = selection.name;
  showVerdict(query("#selection .badge"), entry);
  const reason = entry?.reason ?? "You formed this group here. Apply the annotations to have it judged.";
  const flags = (entry?.flags ?? []).map((flag) => createElement("p", { className: "flag" }, [flag]));
  const step = group ? [createElement("p", {}, [createElement("b", {}, ["Next: "]), getNextStep(group)])] : [];
  const merge = (entry?.mergeEvidence ?? []).map((sentence) => createElement("p", { className: "note" }, [sentence]));
  query("#findings").replaceChildren(
    createElement("p", {}, [reason]),
    ...flags,
    ...listGeneLines(selection),
    ...step,
    ...merge,
  );
  renderNeighbors(selection);
  renderMakeUp(selection);
}

export function mountEvidence() {
  subscribe(["groups", "selection"], renderEvidence);
}
