"""Each fusion and loss against a literal transcription of its equation in Wang et al."""

from functools import reduce
from itertools import combinations, permutations

import numpy as np
import pytest
import torch
from scipy import linalg

from manyview import DeepDetector
from manyview.detect import deep
from manyview.detect.deep.batches import Batch
from manyview.detect.deep.layers import Initialiser
from manyview.detect.deep.networks import Architecture

SHAPES = {"a": (5,), "b": (2,), "c": (7,)}
V, N, D = 3, 12, 4
RNG = np.random.default_rng(0)
CODES = RNG.normal(size=(V, N, D))
X = [RNG.normal(size=(N, *shape)) for shape in SHAPES.values()]
EVERY_VIEW = torch.ones((V, 1, 1), dtype=torch.bool)


def network_of(method, error="l2"):
    network = method.network(Architecture(SHAPES, [8, 6], D, error), Initialiser([np.random.default_rng(1)]))
    return network.double().requires_grad_(False)


def fused(method, used=EVERY_VIEW):
    own = network_of(method).own
    return own, method.fuse(own, torch.tensor(CODES)[None], used)[0].numpy()


def leaky(x):
    return np.where(x > 0, x, 0.1 * x)


def through(layers, x):
    for i, (layer, group) in enumerate(layers):
        x = (leaky(x) if i else x) @ layer.weight[group].numpy()
        x = x if layer.bias is None else x + layer.bias[group].numpy()
    return x


def encode(network, v, x=None):
    return through([(network.stems[v], 0), *((layer, v) for layer in network.narrowing)], X[v] if x is None else x)


def decode(network, v, h):
    return through([*((layer, v) for layer in network.widening), (network.heads[v], 0)], h)


def squared_error(network, v, h):
    return ((decode(network, v, h) - X[v]) ** 2).sum(1).mean()


def loss_of(method, network):
    present = torch.ones((1, V, N), dtype=torch.float64)
    weights = present * torch.tensor(method.targets(list(SHAPES)))[:, None] / N
    return float(method.loss(network, Batch([torch.tensor(x)[None] for x in X], present, weights)))


def penalty_of(method, codes=CODES, present=None):
    present = np.ones(codes.shape[:2]) if present is None else present
    return float(method.penalty(torch.tensor(codes)[None], torch.tensor(present)[None]))


def test_sum_is_eq_8():
    np.testing.assert_allclose(fused(deep.SumFusion())[1], sum(CODES) / V)


def test_max_is_eq_9():
    np.testing.assert_allclose(fused(deep.MaxFusion())[1], reduce(np.maximum, CODES))


def test_nn_is_eq_10():
    own, joint = fused(deep.NetworkFusion())
    np.testing.assert_allclose(joint, leaky(np.hstack(CODES) @ own.weight[0].numpy() + own.bias[0].numpy()))


@pytest.mark.parametrize("views", [(0, 1, 2), (0, 2)])
def test_tf_is_a_linear_map_of_the_full_outer_product(views):
    rank = 3
    own, joint = fused(deep.TensorFusion(rank), torch.tensor([v in views for v in range(V)])[:, None, None])
    w = torch.cat([own.factors.weight, own.factors.bias], 1).numpy().reshape(V, D + 1, rank, D)
    for n, k in np.ndindex(N, D):
        Z = reduce(np.multiply.outer, [np.append(CODES[v, n], 1) for v in views])
        W = sum(reduce(np.multiply.outer, [w[v, :, r, k] for v in views]) for r in range(rank)) / rank
        assert joint[n, k] == pytest.approx((W * Z).sum() + float(own.bias[0, 0, k]))


@pytest.mark.parametrize("p", [1, 2, 3])
def test_dis_is_eq_16(p):
    total = sum(
        np.linalg.norm(CODES[i, n] - CODES[j, n], p) ** p for n in range(N) for i, j in combinations(range(V), 2)
    )
    assert penalty_of(deep.DistanceAlignment(alpha=0.5, p=p)) == pytest.approx(0.5 * total / N)


@pytest.mark.parametrize(
    ("name", "s"), [("dot", np.dot), ("cosine", lambda a, b: a @ b / np.linalg.norm(a) / np.linalg.norm(b))]
)
def test_sim_is_eqs_17_and_18(name, s):
    total = sum(
        max(0, 0.7 - s(CODES[i, a], CODES[j, a]) + s(CODES[i, a], CODES[j, b]))
        for i, j in combinations(range(V), 2)
        for a, b in permutations(range(N), 2)
    )
    method = deep.SimilarityAlignment(alpha=0.5, margin=0.7, similarity=name)
    assert penalty_of(method) == pytest.approx(0.5 * total / (N * (N - 1)))


def test_dcca_is_eqs_19_and_20():
    total = 0
    for i, j in combinations(range(V), 2):
        S = np.cov(CODES[i].T, CODES[j].T) + 0.1 * np.eye(2 * D)
        T = linalg.inv(linalg.sqrtm(S[:D, :D])) @ S[:D, D:] @ linalg.inv(linalg.sqrtm(S[D:, D:]))
        total += np.trace(linalg.sqrtm(T @ T.T))
    assert penalty_of(deep.CorrelationAlignment(alpha=0.5, ridge=0.1)) == pytest.approx(-0.5 * total)


def test_dcca_sums_the_classical_canonical_correlations():
    correlations = np.cos(linalg.subspace_angles(*(h - h.mean(0) for h in CODES[:2])))
    assert penalty_of(deep.CorrelationAlignment(alpha=1, ridge=1e-12), CODES[:2]) == pytest.approx(-correlations.sum())


def test_dcca_has_a_gradient_at_repeated_eigenvalues():
    codes = torch.zeros((1, 2, 3, D), requires_grad=True)
    deep.CorrelationAlignment().penalty(codes, torch.ones((1, 2, 3))).backward()
    assert codes.grad.isfinite().all()


@pytest.mark.parametrize("name", ["dis", "sim", "dcca"])
def test_alignment_leaves_out_rows_that_lack_a_view(name):
    method, present = deep.METHODS[name](), np.ones((2, N))
    present[0, :2] = present[1, 2] = 0
    assert penalty_of(method, CODES[:2], present) == pytest.approx(penalty_of(method, CODES[:2, 3:]))


@pytest.mark.parametrize("name", ["sum", "max", "nn", "tf"])
def test_fusion_loss_is_eqs_3_to_6(name):
    network = network_of(method := deep.METHODS[name]())
    codes = torch.tensor(np.array([encode(network, v) for v in range(V)]))
    h = method.fuse(network.own, codes[None], EVERY_VIEW)[0].numpy()
    assert loss_of(method, network) == pytest.approx(sum(squared_error(network, v, h) for v in range(V)))


@pytest.mark.parametrize("name", ["dae", "dis", "sim", "dcca"])
def test_autoencoder_losses_are_eqs_15_and_23(name):
    network = network_of(method := deep.METHODS[name]())
    codes = np.array([encode(network, v) for v in range(V)])
    reconstruction = sum(squared_error(network, v, codes[v]) for v in range(V))
    assert loss_of(method, network) == pytest.approx(reconstruction + penalty_of(method, codes))


def test_l1_error():
    network = network_of(method := deep.Autoencoders(), "l1")
    expected = sum(np.abs(decode(network, v, encode(network, v)) - X[v]).sum() for v in range(V)) / N
    assert loss_of(method, network) == pytest.approx(expected)


def test_dsv_loss_is_eq_25_with_no_biases():
    network = network_of(method := deep.DeepSVDD())
    network.own.centre = torch.tensor(CODES[None, :, :1])
    expected = sum(((encode(network, v) - CODES[v, 0]) ** 2).sum() for v in range(V)) / N
    assert loss_of(method, network) == pytest.approx(expected)
    assert not [name for name, _ in network.named_parameters() if "bias" in name or "centre" in name]


@pytest.mark.parametrize(("fusion", "join"), [("sum", np.mean), ("max", np.max)])
def test_pprd_is_eq_29_for_each_view_from_the_others(fusion, join):
    network = network_of(method := deep.PlainPrediction(fusion))
    joint = [join([encode(network, i) for i in range(V) if i != v], axis=0) for v in range(V)]
    assert loss_of(method, network) == pytest.approx(sum(squared_error(network, v, joint[v]) for v in range(V)))


@pytest.mark.parametrize("fusion", ["sum", "max", "nn", "tf"])
def test_pprd_never_sees_its_target(fusion):
    network, changed = network_of(method := deep.PlainPrediction(fusion)), CODES.copy()
    changed[1] += 5
    before, after = (method.route(network, torch.tensor(codes)[None])[0] for codes in (CODES, changed))
    assert [torch.equal(a, b) for a, b in zip(before, after, strict=True)] == [False, True, False]


def test_sprd_is_eq_29_for_all_views_from_each():
    network = network_of(method := deep.SplitPrediction())
    rounds = [sum(squared_error(network, j, encode(network, i)) for j in range(V)) for i in range(V)]
    assert loss_of(method, network) == pytest.approx(np.mean(rounds))


def test_any_inputs_and_outputs_of_eq_27():
    network = network_of(method := deep.ViewPrediction(inputs=["a", "b"], outputs=["b", 2]))
    h = (encode(network, 0) + encode(network, 1)) / 2
    assert loss_of(method, network) == pytest.approx(squared_error(network, 1, h) + squared_error(network, 2, h))


@pytest.mark.parametrize(("rule", "join"), [("mean", np.mean), ("min", np.max), ("max", np.min)])
def test_scores_are_eq_24_over_the_dimension_then_late_fusion(rule, join):
    detector = DeepDetector("dae", epochs=1, scaling="none", calibration=None, late_fusion=rule, device="cpu").fit(X)
    network = detector.scorer_.checks[0].network.network
    errors = np.array([((decode(network, v, encode(network, v)) - X[v]) ** 2).mean(1) for v in range(V)]).T
    np.testing.assert_allclose(detector.view_errors(X), errors)
    np.testing.assert_allclose(detector.anomaly_score(X), join(errors, axis=1))


def test_dsv_scores_are_eq_26_around_the_mean_code():
    options = {"epochs": 1, "learning_rate": 1e-12, "scaling": "none", "calibration": None, "device": "cpu"}
    detector = DeepDetector(deep.DeepSVDD(pretrain_epochs=0), batch_size=5, **options).fit(X)
    codes = np.array([encode(detector.scorer_.checks[0].network.network, v) for v in range(V)])
    expected = ((codes - codes.mean(1, keepdims=True)) ** 2).mean(2).T
    np.testing.assert_allclose(detector.view_errors(X), expected, rtol=1e-4)
