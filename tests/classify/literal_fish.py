"""Eqs. 2 to 9 of Zhang et al. (2018) as they are printed: samples in columns, and n x n kernels."""

import numpy as np


def scatter_matrices(X, y):
    """A and B of Eq. 9, which are Eq. 2's between-class and total scatter."""
    n, mean = X.shape[1], X.mean(1, keepdims=True)
    gaps = {label: X[:, y == label].mean(1, keepdims=True) - mean for label in np.unique(y)}
    return sum((y == label).sum() * gap @ gap.T for label, gap in gaps.items()) / n, (X - mean) @ (X - mean).T / n


def top_eigenvectors(D, k):
    return np.linalg.eigh(D)[1][:, ::-1][:, :k].T


def literal_hsic(K, L):
    """Eq. 6."""
    n = len(K)
    H = np.eye(n) - 1 / n
    return np.trace(K @ H @ L @ H) / (n - 1) ** 2


def literal_objective(views, y, P, lambda1, lambda2):
    """Eq. 7."""
    Z = [p @ view.T for p, view in zip(P, views, strict=True)]
    separability = sum(np.trace(A) + lambda1 * np.trace(B) for A, B in (scatter_matrices(z, y) for z in Z))
    return separability + lambda2 * sum(literal_hsic(a.T @ a, b.T @ b) for a in Z for b in Z if a is not b)


def literal_fish(views, y, k, lambda1, lambda2, sweeps):
    """Eqs. 8 and 9, with the constants that Eq. 9 drops from Eq. 7 put back in lambda2."""
    X, n = [view.T for view in views], len(y)
    H = np.eye(n) - 1 / n
    fixed = [A + lambda1 * B for A, B in (scatter_matrices(x, y) for x in X)]
    P = [top_eigenvectors(D, k) for D in fixed]
    for _ in range(sweeps):
        for v, x in enumerate(X):
            K = [(P[w] @ X[w]).T @ (P[w] @ X[w]) for w in range(len(X)) if w != v]
            C = sum(x @ H @ kernel @ H @ x.T for kernel in K)
            P[v] = top_eigenvectors(fixed[v] + 2 * lambda2 / (n - 1) ** 2 * C, k)
    return P
