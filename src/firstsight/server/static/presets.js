// Points are [x, y, class], in the square from -1 to 1.

// A sunflower's spiral fills a disc evenly, with no randomness.
function disc(x, y, radius, count, label) {
  return Array.from({ length: count }, (_, i) => {
    const reach = radius * Math.sqrt((i + 0.5) / count), angle = i * 2.39996 + x;
    return [x + reach * Math.cos(angle), y + reach * Math.sin(angle), label];
  });
}

function ring(radius, count, label) {
  return Array.from({ length: count }, (_, i) => {
    const angle = (2 * Math.PI * i) / count, reach = radius + 0.04 * Math.sin(7 * i);
    return [reach * Math.cos(angle), reach * Math.sin(angle), label];
  });
}

const clusters = [...disc(-0.48, 0.38, 0.42, 18, 0), ...disc(0.5, 0.34, 0.4, 18, 1), ...disc(0, -0.5, 0.4, 18, 2)];
const modes = [[-0.5, 0.45], [0.55, 0.3], [-0.05, -0.55]];
const lattice = Array.from({ length: 49 }, (_, i) => [(i % 7) * 0.3 - 0.9, Math.floor(i / 7) * 0.3 - 0.9, 0]);

export const presets = {
  "Clusters": {
    points: clusters,
    settings: {},
    lesson: "Straight lines can part these. Compare how each classifier draws them.",
  },
  "Stray point": {
    points: [...clusters, [-0.45, 0.45, 1]],
    settings: { classifier: "knn", k: 1 },
    lesson: "With k = 1 a stray point gets an island. Raise k, and it sinks.",
  },
  "Quadrants": {
    points: [[1, 1], [-1, 1], [-1, -1], [1, -1]].flatMap(([x, y], i) => disc(x / 2, y / 2, 0.36, 12, i % 2)),
    settings: { classifier: "softmax" },
    lesson: "No straight line parts opposite quadrants. Try k-NN.",
  },
  "Ring": {
    points: [...disc(0, 0, 0.26, 12, 0), ...ring(0.52, 28, 1), ...ring(0.88, 24, 0)],
    settings: { classifier: "softmax" },
    lesson: "No straight line parts a ring from its inside and outside. Try k-NN.",
  },
  "Three modes": {
    points: [
      ...lattice.filter(([x, y]) => modes.every(([a, b]) => Math.hypot(x - a, y - b) > 0.33)),
      ...modes.flatMap(([x, y]) => disc(x, y, 0.17, 10, 1)),
    ],
    settings: { classifier: "softmax" },
    lesson: "A linear classifier has one template for a class, and this class needs three. Try k-NN.",
  },
  "Clear": { points: [], lesson: "" },
};
