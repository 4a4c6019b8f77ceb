"""The two baselines that every autoencoder is shown beside: the training mean, and PCA."""

from dataclasses import dataclass

import numpy as np

from evoae_rs.arrays import Array, Floats, chunks
from evoae_rs.data.rows import Split, count_present, present
from evoae_rs.system.cores import one_blas_thread

#: Up to this many columns PCA is exact; beyond, it is scikit-learn's randomised SVD.
EXACT_COLUMNS = 2048


@dataclass(frozen=True)
class Baselines:
    """The mean of the scaled training rows, and their principal components, a row each."""

    mean: Floats
    components: Floats

    @classmethod
    def fit(cls, rows: Floats, width: int) -> "Baselines":
        """Find the mean, and as many components as the code is wide."""
        mean = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
        components: Array
        if rows.shape[1] > EXACT_COLUMNS:
            from sklearn.utils.extmath import randomized_svd

            with one_blas_thread():
                components = randomized_svd(rows - mean, min(width, *rows.shape), random_state=0)[2]
        else:
            scatter = np.zeros((rows.shape[1],) * 2)
            with one_blas_thread():
                for part in chunks(*rows.shape):
                    centred = rows[part] - mean
                    scatter += centred.T @ centred
                components = np.linalg.eigh(scatter)[1].T[::-1][:width]
        return cls(mean, np.ascontiguousarray(components, np.float32))

    def errors(self, split: Split) -> tuple[float, float]:
        """Return the mean squared error of the mean, and that of PCA."""
        (rows, targets), totals = split, np.zeros(2)
        with one_blas_thread():
            for part in chunks(*rows.shape):
                centred = rows[part] - self.mean
                rest = centred - (centred @ self.components.T) @ self.components
                totals += [
                    np.square(errors).sum(dtype=np.float64, where=present(targets, part))
                    for errors in (centred, rest)
                ]
        mean, pca = (totals / count_present(split)).tolist()
        return mean, pca
