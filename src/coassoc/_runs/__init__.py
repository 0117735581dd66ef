"""From a protocol to labels: perturb, build the graph, cluster."""
