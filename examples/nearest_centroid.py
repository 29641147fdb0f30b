"""The assignment step of k-means, on NumPy arrays, with no matrix of distances in memory."""

import numpy as np

import kukri

generator = np.random.default_rng(0)
centroids = generator.standard_normal((300, 64)).astype(np.float16)
sources = generator.integers(300, size=500)
points = (centroids[sources] + 0.1 * generator.standard_normal((500, 64))).astype(np.float16)

# |p - c|² = |p|² - 2·p·c + |c|², and the first term is the same for every centroid.
norms = np.square(centroids, dtype=np.float32).sum(axis=1)
nearest = kukri.matmul(points, centroids.T, epilogue=lambda acc: kukri.argmin(norms - 2 * acc, axis=1))

np.testing.assert_array_equal(nearest, sources)
print(f"the first points belong to centroids {nearest[:5]}")
