"""Make digits.npz: a small network's logits on held-out images of scikit-learn's digits.

The images and their labels are the "Optical Recognition of Handwritten Digits" data set,
by E. Alpaydin and C. Kaynak (1998), from the UCI Machine Learning Repository.
"""

import sys

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X / 16, y, test_size=0.5, stratify=y, random_state=0)
network = MLPClassifier(16, learning_rate_init=0.01, tol=0.01, random_state=0).fit(X_train, y_train)
hidden = np.maximum(X_test @ network.coefs_[0] + network.intercepts_[0], 0)
logits = hidden @ network.coefs_[1] + network.intercepts_[1]
np.savez_compressed(sys.argv[1], logits=logits.astype(np.float32), label=y_test.astype(np.uint8))
