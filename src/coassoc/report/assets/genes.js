// Look up a gene, and compare two sets of cells.

import { allMembers, clusters, genes, unions } from "#data";
import { createElement, createLink, fillOptions, fillTable, formatNumber, formatShare, query } from "#dom";
import { getColoring, getSelection, listCellSets, select, setColoring, subscribe } from "#state";
import { averageGene, compareGenes, computeWeights } from "#sums";

const SUGGESTION_COUNT = 15;
const COMPARED_GENE_COUNT = 10; // in each direction

const names = genes?.names ?? [];
const lowerCaseNames = names.map((name) => name.toLowerCase());

/** @param {string} name */
export function createGeneLink(name, title = "", gene = names.indexOf(name)) {
  return createLink(name, () => setColoring("gene", gene), title);
}

/** @param {CellSet} cells */
function createSelectionLink({ name, members, entry, group }) {
  return createLink(name, () => select(group || !entry ? { member: members[0] } : { node: entry }));
}

function searchGene() {
  const text = query("#gene").value.trim();
  const lowerCase = text.toLowerCase();
  const matches = names.filter((_, gene) => lowerCaseNames[gene].startsWith(lowerCase)).slice(0, SUGGESTION_COUNT);
  query("#suggestions").replaceChildren(...matches.map((name) => new Option(name)));
  const gene = names.includes(text) ? names.indexOf(text) : lowerCaseNames.indexOf(lowerCase);
  query("#gene-message").textContent = text && !matches.length ? `There is no gene "${text}".` : "";
  if (gene >= 0) setColoring("gene", gene);
}

function renderGene() {
  const { gene } = getColoring();
  if (document.activeElement !== query("#gene")) query("#gene").value = names[gene];
  const rows = listCellSets().map((cells) => {
    const { mean, share } = averageGene(gene, computeWeights(cells.members));
    const bar = createElement("meter", { value: share || 0, ariaHidden: "true" });
    return [createSelectionLink(cells), formatNumber(mean), createElement("span", {}, [formatShare(share), bar])];
  });
  fillTable(query("#gene-table"), [names[gene], "mean", "cells that express it"], rows);
}

function renderComparison() {
  const sets = listCellSets();
  const first = sets[Number(query("#first").value)];
  const rest = { name: "the rest", members: [...new Set(allMembers).difference(new Set(first.members))] };
  const second = sets[Number(query("#second").value)] ?? rest;
  const weights = [first, second].map(({ members }) => computeWeights(members));
  const compared = second.members.length ? compareGenes(first.members, second.members, COMPARED_GENE_COUNT) : [];
  const rows = compared.flat().map((gene) => {
    const sides = weights.map((side) => averageGene(gene, side));
    const [means, shares] = [sides.map(({ mean }) => formatNumber(mean)), sides.map(({ share }) => formatShare(share))];
    return [createGeneLink(names[gene], "", gene), ...means, ...shares];
  });
  const headings = ["mean", "share"].flatMap((quantity) => [first, second].map(({ name }) => `${quantity} in ${name}`));
  fillTable(query("#comparison"), ["gene", ...headings], rows);
}

/** Compare the selection with the group that its next step names, or else with the rest. */
function followSelection() {
  const sets = listCellSets();
  const selection = getSelection();
  const labels = sets.map(({ name }) => name);
  fillOptions(query("#first"), labels);
  fillOptions(query("#second"), [...labels, "the rest"]);
  const first = sets.findIndex(({ group, entry }) => group === selection?.group && entry === selection?.entry);
  const versus = [...clusters, ...unions].find(({ name }) => name === selection?.entry?.versus);
  const second = sets.findIndex(({ entry }) => versus && entry === versus);
  query("#first").value = String(Math.max(first, 0));
  query("#second").value = String(second < 0 ? sets.length : second);
  renderComparison();
}

export function mountGenes() {
  if (!genes) return;
  query("#gene").oninput = searchGene;
  query("#first").onchange = renderComparison;
  query("#second").onchange = renderComparison;
  subscribe(["groups", "coloring"], renderGene);
  subscribe(["groups", "selection"], followSelection);
}
