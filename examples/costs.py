"""Fit a cubic to the same data under three costs, and see what each one buys.

Run: python examples/costs.py
"""

import numpy as np
from numpy.polynomial.polynomial import polyval

import probcost as pc
from probcost import costs


def cubic(w, x):
    return polyval(x, w)


def signal(x):
    return np.sin(2.5 * x)


def compare(title, x, z):
    """Fit by least squares and by minimax, then score each fit by every cost."""
    print(f"\n{title}")
    print(f"{'fitted by':<10}{'MSE':>10}{'sup error':>12}{'L2 error to the signal':>25}")
    for cost in ("mse", "sup"):
        w = pc.fit_function(cubic, x, z, w0=np.zeros(4), cost=cost).params
        fitted = np.polynomial.Polynomial(w)
        distance = costs.l2_error(signal, fitted, domain=(-1, 1))
        errors = costs.mse(z, fitted(x)), costs.sup_error(z, fitted(x))
        print(f"{cost:<10}{errors[0]:>10.4f}{errors[1]:>12.4f}{distance:>25.4f}")


def classify(x, labels):
    """Fit the probability of class 1 directly by least squares, and through logits."""

    def logits(w, x):
        return np.column_stack([np.zeros(len(x)), cubic(w, x)])

    direct = cubic(pc.fit_function(cubic, x, labels, np.zeros(4), cost="mse").params, x)
    w = pc.fit_function(logits, x, labels, np.zeros(4), cost="softmax").params
    print("\nOnly the sign of each measurement is known")
    print(f"{'fitted by':<10}{'MSE':>10}{'log loss':>12}{'range of probabilities':>25}")
    for cost, chances in (("mse", direct), ("softmax", costs.softmax(logits(w, x))[:, 1])):
        log_loss = costs.log_loss(labels, chances.clip(0, 1))
        span = f"{chances.min():.2f} to {chances.max():.2f}"
        print(f"{cost:<10}{costs.mse(labels, chances):>10.4f}{log_loss:>12.4f}{span:>25}")


def main():
    x = np.linspace(-1, 1, 400)
    z = signal(x) + np.random.default_rng(0).normal(scale=0.4, size=len(x))
    compare("No noise: minimax gives the tighter guarantee", x, signal(x))
    compare("Noise: minimax chases the few worst points, least squares averages", x, z)
    classify(x, z > 0)


if __name__ == "__main__":
    main()
