"""The phases of Leiden (Traag, Waltman and van Eck 2019) for modularity. Louvain skips `_refine_clusters`.

A graph is symmetric CSR without loops: uint32 offsets and indices, positive float32 weights.
Unsigned indices avoid numba's check for negative ones. `scale` is the resolution over the total
strength, so that joining node v to a cluster gains `weight_to - scale * strength[v] * total`.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, ndarray, uint32, uint64

from .jit import helper, kernel, prefetch

# igraph's randomness of 0.01, on scanpy's graph in which every edge is stored twice.
THETA = 0.005
# A move must gain this fraction of the node's strength, so that rounding cannot cause a cycle.
TOLERANCE = 1e-6
NONE = uint32(0xFFFFFFFF)
ONE = uint64(1)
SHUFFLE_BLOCK = uint64(16_384)
CACHED_NODES = 4_096  # the edges of a smaller graph fit in the CPU cache
QUEUED = float32(-np.inf)  # the slack of a node that is in the queue
EXCLUDED_TOTAL = 1e300  # no node moves to a cluster with this total


class Level(NamedTuple):
    """A graph with `len(strength)` nodes. The other arrays may have excess capacity."""

    indptr: ndarray
    indices: ndarray
    weights: ndarray
    strength: ndarray

    @classmethod
    def empty(cls, n_nodes: int, n_edges: int) -> Level:
        edges = np.empty(n_edges + 1, uint32), np.empty(n_edges + 1, float32)
        return cls(np.empty(n_nodes + 1, uint32), *edges, np.empty(n_nodes))


class Scratch(NamedTuple):
    """Work arrays of the phases, with an entry for each node, cluster or part, plus one."""

    cluster: ndarray
    part: ndarray
    order: ndarray  # in which the nodes are visited
    size: ndarray  # nodes in each cluster or part
    free_ids: ndarray  # a stack of empty clusters
    adjacent: ndarray  # the clusters or parts that one node has edges to
    weight_to: ndarray  # its weight to each of those; reset to 0 after each node
    internal: ndarray  # each node's weight to the rest of its cluster
    slack: ndarray  # the margin of a node's cluster over any other; it stays while this is >= 0
    total: ndarray  # the strength of each cluster
    part_total: ndarray
    gains: ndarray
    state: ndarray  # of the random number generator

    @classmethod
    def allocate(cls, n_nodes: int, seed: np.random.SeedSequence) -> Scratch:
        length = n_nodes + 1
        arrays = (*np.empty((6, length), uint32), *np.zeros((3, length), float32), *np.empty((3, length)))
        return cls._make((*arrays, seed.generate_state(1, uint64)))


@helper()
def _draw_bits(state: ndarray) -> int:
    """Return 32 bits of a SplitMix64 stream."""
    state[0] += uint64(0x9E3779B97F4A7C15)
    z = state[0]
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return z >> uint64(32)


@helper()
def _shuffle_nodes(order: ndarray, n: int, state: ndarray) -> None:
    """Fill `order` randomly. A graph far larger than the cache is shuffled by block from a random node."""
    count = uint64(n)
    first = uint64(0)
    block, shift = (SHUFFLE_BLOCK, _draw_bits(state) % count) if n > 8 * SHUFFLE_BLOCK else (count, uint64(0))
    for i in range(count):
        first = i if i - first == block else first
        j = first + ((_draw_bits(state) * (i - first + ONE)) >> uint64(32))
        order[i] = order[j]
        order[j] = i + shift if i + shift < count else i + shift - count


@helper()
def _prefetch_edges(level: Level, order: ndarray, position: int, length: int) -> None:
    """Prefetch the edges of the next nodes in `order`."""
    if length > CACHED_NODES and position + uint64(8) < length:
        prefetch(level.indptr, order[position + uint64(8)])
        prefetch(level.strength, order[position + uint64(8)])
        first = np.int64(level.indptr[order[position + uint64(3)]])
        for step in range(0, 48, 16):  # three cache lines
            prefetch(level.indices, first + step)
            prefetch(level.weights, first + step)


@helper(inline=False)
def _sum_internal_weights(level: Level, cluster: ndarray, internal: ndarray) -> None:
    indptr, indices, weights, strength = level
    for v in range(uint64(strength.size)):
        c = cluster[v]
        weight = float32(0)
        for e in range(uint64(indptr[v]), uint64(indptr[v + ONE])):
            weight += weights[e] * float32(cluster[indices[e]] == c)
        internal[v] = weight


@helper(inline=False)
def _move_nodes(level: Level, scale: float, scratch: Scratch) -> int:
    """Move queued nodes to their best cluster, keeping `internal` current, and count the moves.

    A node is queued again once its neighbours' moves have made its slack negative.
    """
    indptr, indices, weights, strength = level
    cluster = scratch.cluster
    total = scratch.total
    size = scratch.size
    free_ids = scratch.free_ids
    queue = scratch.order
    slack = scratch.slack
    weight_to = scratch.weight_to
    adjacent = scratch.adjacent
    n = uint64(strength.size)
    internal = scratch.internal
    for c in range(n):
        total[c], size[c] = 0.0, 0
    for v in range(n):
        total[cluster[v]] += strength[v]
        size[cluster[v]] += 1
    _shuffle_nodes(queue, n, scratch.state)
    queue[n] = 0
    head = uint64(0)
    tail = uint64(0)
    n_free = uint64(0)
    n_moves = 0
    for position in range(n):
        free_ids[n_free] = position
        n_free += uint64(size[position] == 0)
        v = queue[position]
        k = strength[v]
        # The gain of staying, minus an upper bound on any move: the weight of all external edges.
        margin = internal[v] - scale * k * (total[cluster[v]] - k) - (k - internal[v])
        slack[v] = float32(margin) if margin >= 0 else QUEUED
        queue[tail] = v
        tail += uint64(margin < 0)
    while head != tail:
        v = queue[head]
        _prefetch_edges(level, queue, head, n)
        head = head + ONE if head < n else uint64(0)
        old = cluster[v]
        k = strength[v]
        penalty = scale * k
        old_total = total[old]
        first = uint64(indptr[v])
        last = uint64(indptr[v + ONE])
        # A cluster's gain only increases as its edges are summed, so the last value is the maximum.
        best = old
        best_gain = 0.0
        second_gain = 0.0
        total[old] = EXCLUDED_TOTAL
        for e in range(first, last):
            c = cluster[indices[e]]
            adjacent[e - first] = c
            weight = weight_to[c] + weights[e]
            weight_to[c] = weight
            gain = weight - penalty * total[c]
            second_gain = max(second_gain, min(best_gain, gain))
            if gain > best_gain:
                best, best_gain = c, gain
        total[old] = old_total
        stay_gain = weight_to[old] - penalty * (old_total - k) + TOLERANCE * k
        best_weight = weight_to[best] if best != old else float32(0)
        for t in range(last - first):
            weight_to[adjacent[t]] = 0
        if stay_gain >= best_gain or (best == old and size[old] == 1):
            slack[v] = max(stay_gain - best_gain, 0.0)
            continue
        slack[v] = best_gain - max(second_gain, stay_gain)
        if best == old:  # a new singleton cluster is best
            n_free -= ONE
            best = free_ids[n_free]
        n_moves += 1
        size[best] += 1
        size[old] -= 1
        free_ids[n_free] = old
        n_free += uint64(size[old] == 0)
        total[old] -= k
        total[best] += k
        cluster[v], internal[v] = best, best_weight
        for e in range(first, last):
            u = indices[e]
            c = cluster[u]
            old_slack = slack[u]
            # A neighbour in the new cluster gains the edge, one in the old loses it twice, and others once.
            change = float32(np.int32(c == best) - np.int32(c == old)) * weights[e]
            internal[u] += change
            new_slack = old_slack + change - float32(c != best) * weights[e]
            requeue = (old_slack >= 0) & (new_slack < 0)
            slack[u] = QUEUED if requeue else new_slack
            queue[tail] = u
            tail += uint64(requeue)
            tail = tail if tail <= n else uint64(0)
    return n_moves


@helper(inline=False)
def _refine_clusters(level: Level, scale: float, theta: float, scratch: Scratch) -> int:
    """Merge singleton, well-connected nodes into well-connected parts of their cluster. Count the merges.

    A part that does not lower the quality is drawn with odds exp(gain / theta).
    """
    indptr, indices, weights, strength = level
    cluster = scratch.cluster
    part = scratch.part
    part_total = scratch.part_total
    size = scratch.size
    weight_to = scratch.weight_to
    adjacent = scratch.adjacent
    gains = scratch.gains
    cut = scratch.internal  # of a part, whose ID is one of its nodes
    n = uint64(strength.size)
    for v in range(n):
        part[v] = v
        part_total[v] = strength[v]
        size[v] = 1
    _shuffle_nodes(scratch.order, n, scratch.state)
    n_merges = 0
    for position in range(n):
        _prefetch_edges(level, scratch.order, position, n)
        v = scratch.order[position]
        c = cluster[v]
        k = strength[v]
        total = scratch.total[c]
        if size[v] != 1 or cut[v] < scale * k * (total - k):
            continue
        n_adjacent = uint64(0)
        for e in range(uint64(indptr[v]), uint64(indptr[v + ONE])):
            p = part[indices[e]]
            adjacent[n_adjacent] = p
            n_adjacent += uint64(weight_to[p] == 0)
            weight_to[p] += weights[e]
        max_gain = 0.0
        for t in range(n_adjacent):
            p = adjacent[t]
            gain = weight_to[p] - scale * k * part_total[p]
            eligible = (cluster[p] == c) & (cut[p] >= scale * part_total[p] * (total - part_total[p]))
            gains[t] = gain if eligible else -1.0
            max_gain = max(max_gain, gains[t])
        min_gain = max(0.0, max_gain - 20 * theta)  # odds below e^-20 are negligible: skip the exponential
        odds_sum = np.exp(-max_gain / theta) if min_gain == 0 and theta > 0 else 0.0
        chosen = v
        chosen_weight = float32(0)
        for t in range(n_adjacent):
            p = adjacent[t]
            if gains[t] >= min_gain:
                odds = 1.0 if gains[t] == max_gain else np.exp((gains[t] - max_gain) / theta)
                odds_sum += odds
                if _draw_bits(scratch.state) * odds_sum < odds * 2.0**32:
                    chosen = p
                    chosen_weight = weight_to[p]
            weight_to[p] = 0
        if chosen != v:
            n_merges += 1
            part[v] = chosen
            size[chosen] += 1
            part_total[chosen] += k
            cut[chosen] += cut[v] - 2 * chosen_weight
    return n_merges


@helper(inline=False)
def _renumber_labels(labels: ndarray, n: int, new_label: ndarray, n_labels: int) -> int:
    """Renumber the first `n` labels 0, 1, ... in order of appearance, and count them."""
    for c in range(n_labels):
        new_label[c] = NONE
    count = 0
    for v in range(n):
        if new_label[labels[v]] == NONE:
            new_label[labels[v]] = count
            count += 1
        labels[v] = new_label[labels[v]]
    return count


@helper(inline=False)
def _aggregate_graph(level: Level, part: ndarray, n_parts: int, buffer: Level, scratch: Scratch) -> Level:
    """Build the graph with a node for each part, in the arrays of `buffer`."""
    indptr, indices, weights, strength = level
    ends = scratch.size
    members = scratch.order
    weight_to = scratch.weight_to
    adjacent = scratch.adjacent
    n = uint64(strength.size)
    ends[0] = buffer.indptr[0] = 0
    for p in range(n_parts):
        ends[p + 1], buffer.strength[p] = 0, 0.0
    for v in range(n):
        ends[part[v] + ONE] += 1
        buffer.strength[part[v]] += strength[v]
    for p in range(n_parts):
        ends[p + 1] += ends[p]
    for v in range(n):
        members[ends[part[v]]] = v
        ends[part[v]] += 1
    position, n_edges = uint64(0), uint64(0)
    for p in range(uint64(n_parts)):
        n_adjacent = uint64(0)
        while position < ends[p]:
            _prefetch_edges(level, members, position, n)
            v = members[position]
            position += ONE
            for e in range(uint64(indptr[v]), uint64(indptr[v + ONE])):
                q = part[indices[e]]
                adjacent[n_adjacent] = q
                n_adjacent += uint64(weight_to[q] == 0)
                weight_to[q] += weights[e]
        for t in range(n_adjacent):
            q = adjacent[t]
            buffer.indices[n_edges] = q
            buffer.weights[n_edges] = weight_to[q]
            n_edges += uint64(q != p)
            weight_to[q] = 0
        buffer.indptr[p + ONE] = n_edges
    return Level(buffer.indptr, buffer.indices, buffer.weights, buffer.strength[:n_parts])


@kernel()
def run_iteration(
    level: Level, scale: float, refine: bool, labels: ndarray, buffers: tuple[Level, Level], scratch: Scratch
) -> int:
    """Improve `labels` in place by one iteration through all levels, and count the moves.

    The coarser levels are built in the two `buffers` alternately. Meanwhile `labels` has each cell's node.
    """
    cluster = scratch.cluster
    part = scratch.part
    internal = scratch.internal
    buffer, other_buffer = buffers
    are_singletons = True
    for v in range(labels.size):
        are_singletons &= labels[v] == v
        cluster[v] = labels[v]
        labels[v] = v
        internal[v] = 0
    n_moves = 0
    while True:
        n = level.strength.size
        if not are_singletons:
            _sum_internal_weights(level, cluster, internal)
        are_singletons = False
        n_moves += _move_nodes(level, scale, scratch)
        if refine:
            # The random pass may merge nothing by chance; the greedy pass shows whether a merge exists.
            if _refine_clusters(level, scale, THETA, scratch) == 0:
                _refine_clusters(level, scale, 0.0, scratch)
        else:
            for v in range(n):
                part[v] = cluster[v]
        n_parts = _renumber_labels(part, n, scratch.adjacent, n)
        if n_parts == n:
            return n_moves
        level = _aggregate_graph(level, part, n_parts, buffer, scratch)
        buffer, other_buffer = other_buffer, buffer
        for cell in range(labels.size):
            labels[cell] = part[labels[cell]]
        for v in range(n):  # part[v] <= v, so no cluster is overwritten before it is read
            cluster[part[v]] = cluster[v]
        _renumber_labels(cluster, n_parts, scratch.adjacent, n)


@kernel()
def compute_quality(level: Level, scale: float, labels: ndarray, scratch: Scratch) -> float:
    """Compute the objective that `run_iteration` maximises; for modularity, times the total strength."""
    _sum_internal_weights(level, labels, scratch.internal)
    for c in range(labels.size):
        scratch.total[c] = 0.0
    for v in range(labels.size):
        scratch.total[labels[v]] += level.strength[v]
    quality = 0.0
    for v in range(labels.size):
        quality += scratch.internal[v] - scale * level.strength[v] * scratch.total[labels[v]]
    return quality


@kernel()
def cluster_microclusters(
    level: Level,
    microclusters: ndarray,
    scales: ndarray,
    lag: int,
    out: ndarray,
    buffers: tuple[Level, Level, Level, Level],
    scratch: Scratch,
) -> None:
    """Fill scales x microclusters `out` with each microcluster's cluster at each of the ascending `scales`.

    Each scale starts from singletons, on the graph of the clusters `lag` scales higher or of microclusters.
    """
    n_microclusters = out.shape[1]
    base_graph = _aggregate_graph(level, microclusters, n_microclusters, buffers[0], scratch)
    for step in range(scales.size - 1, -1, -1):
        graph = base_graph
        labels = out[step]
        is_aggregated = step + lag < scales.size
        if is_aggregated:
            n_nodes = 0
            for node in out[step + lag]:
                n_nodes = max(n_nodes, np.int64(node) + 1)
            graph = _aggregate_graph(base_graph, out[step + lag], n_nodes, buffers[1], scratch)
        for node in range(graph.strength.size):
            labels[node] = node
        run_iteration(
            graph, scales[step], np.bool_(True), labels[: graph.strength.size], buffers[2:], scratch
        )
        if is_aggregated:  # clusters are numbered by appearance, so no label is overwritten before it is read
            for microcluster in range(n_microclusters - 1, -1, -1):
                labels[microcluster] = labels[out[step + lag, microcluster]]
