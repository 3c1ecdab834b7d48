"""The PyTorch modules over every kind of `mri.Operator`, against its matrix."""

import copy
import pickle

import numpy as np
import pytest

from feedline import mri
from support.peers import peer

torch = peer("torch")
ops = peer("feedline.integrations.torch")

SHAPE, POINTS = (4, 3), 7


def random(*shape):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, dtype=torch.complex128, generator=generator)


def plan(seed=0, kind=mri.NUFFT):
    om = np.random.default_rng(seed).uniform(-np.pi, np.pi, (POINTS, 2))
    return kind(om, SHAPE, 1e-12, "complex128")


def grid(*columns):
    return mri.Cartesian(SHAPE, columns, dtype="complex128")


class Identity(mri.Operator):
    """Takes one image at a time, and returns its argument."""

    shape, dtype = SHAPE, np.dtype("complex128")

    def forward(self, x):
        assert x.shape == SHAPE
        return x

    def adjoint(self, y):
        assert y.shape == SHAPE
        return y


class Mirror(Identity):
    """Returns a read-only view with negative strides."""

    def forward(self, x):
        return np.broadcast_to(x[::-1], SHAPE)

    adjoint = forward


class Buffered(Identity):
    """Returns the same memory on each call."""

    def __init__(self):
        self.memory = np.empty(SHAPE, complex)

    def forward(self, x):
        return np.multiply(x, 2j, out=self.memory)

    def adjoint(self, y):
        return np.multiply(y, -2j, out=self.memory)


class Total(Identity):
    """Its data is one number, and its `normal` takes no weights."""

    def forward(self, x):
        return 1j * x.sum()

    def adjoint(self, y):
        return np.full(SHAPE, -1j * y)

    def normal(self, x):
        return np.full(SHAPE, x.sum())


class Shortened(mri.NUFFT):
    """Changes the values and the shape of the data."""

    def forward(self, x):
        return 2j * super().forward(x)[:5]

    def adjoint(self, y):
        return super().adjoint(np.pad(-2j * y, (0, POINTS - 5)))


class Reversed(mri.Frames):
    def forward(self, x):
        return super().forward(x[::-1])

    def adjoint(self, y):
        return super().adjoint(y)[::-1]


FOR_ONE_COIL = {
    "identity": Identity,
    "mirror": Mirror,
    "buffered": Buffered,
    "total": Total,
    "nufft's subclass": lambda: plan(kind=Shortened),
    "frames": lambda: mri.Frames([plan(0), plan(1)]),
    "cartesian frames": lambda: mri.Frames([grid(1, 0, 1), grid(0, 1, 1)]),
    "mixed frames": lambda: mri.Frames([grid(1, 0, 1), Buffered()]),
    "frames' subclass": lambda: Reversed([plan(0), plan(1)]),
    "off-resonance": lambda: mri.OffResonance(
        plan(), 40 * random(*SHAPE).real.numpy(), np.linspace(0, 0.01, POINTS)
    ),
}
OPERATORS = {
    **FOR_ONE_COIL,
    "sense": lambda: mri.Sense(plan(), random(3, *SHAPE).numpy()),
    "two sets": lambda: mri.Sense(grid(1, 0, 1), random(2, 3, *SHAPE).numpy()),
    "sense of frames": lambda: mri.Sense(FOR_ONE_COIL["frames"](), random(3, *SHAPE).numpy()),
}


def matrix(operator):
    """`(pixels, *data shape)`: the data of each pixel alone."""
    units = np.eye(np.prod(operator.shape), dtype=complex).reshape(-1, *operator.shape)
    return torch.from_numpy(np.stack([np.array(operator.forward(unit)) for unit in units]))


def some_weights(operator):
    """One for each sample of a coil."""
    one_coil = operator.nufft if isinstance(operator, mri.Sense) else operator
    return random(*matrix(one_coil).shape[1:], 1)[..., 0].abs()


def assert_close(got, expected, tolerance=1e-9):
    assert got.shape == expected.shape
    assert (got - expected).norm() <= tolerance * expected.norm()


@pytest.mark.parametrize("name", OPERATORS)
def test_values_and_gradients_equal_those_of_the_matrix(name):
    operator = OPERATORS[name]()
    a, module, weights = matrix(operator), ops.TorchNUFFT(operator), some_weights(operator)
    x, y = random(2, 3, *operator.shape), random(2, 3, *a.shape[1:])
    spread = weights[:, None] if name == "sense of frames" else weights

    def forward(x):
        return torch.tensordot(x.flatten(2), a, 1)

    def adjoint(y):
        return (y.reshape(2, 3, -1) @ a.reshape(len(a), -1).mH).reshape(x.shape)

    for function, reference, given in [
        (module, forward, x),
        (module.adjoint, adjoint, y),
        (ops.Toeplitz(operator), lambda x: adjoint(forward(x)), x),
        (ops.Toeplitz(operator, weights=weights), lambda x: adjoint(spread * forward(x)), x),
    ]:
        values = given.clone().requires_grad_()
        got, expected = function(values), reference(values)
        assert_close(got, expected)
        direction = random(*got.shape, 1)[..., 0]
        gradients = [torch.autograd.grad(each, values, direction)[0] for each in (got, expected)]
        assert_close(*gradients)
        assert_close(function(given[0, 0]), expected[0, 0])
        assert_close(torch.vmap(function, 1, 1)(given), expected)
        assert function(given[:0]).shape == (0, *expected.shape[1:])
        for twin in (copy.deepcopy(function), pickle.loads(pickle.dumps(function))):
            assert twin(given).equal(got)
        function(values).detach().zero_()
        assert values.equal(given), "the result shares memory with the input"


@pytest.mark.parametrize("name", FOR_ONE_COIL)
def test_torch_sense_equals_sense(name):
    operator = FOR_ONE_COIL[name]()
    sense, weights = ops.TorchSense(operator), some_weights(operator)
    normal = ops.Toeplitz(operator, weights=weights)
    x, maps = random(2, *operator.shape), random(2, 3, *SHAPE)
    references = [mri.Sense(operator, each.numpy()) for each in maps]

    def expected(method, values, **options):
        pairs = zip(references, values.numpy(), strict=True)
        return torch.from_numpy(np.stack([getattr(a, method)(v, **options) for a, v in pairs]))

    y = expected("forward", x)
    assert_close(sense(x, maps), y)
    assert_close(sense(x, maps[0])[0], y[0])
    assert_close(sense.adjoint(y, maps), expected("adjoint", y))
    assert_close(sense.adjoint(y[0], maps[0]), expected("adjoint", y)[0])
    assert_close(normal(x, maps), expected("normal", x, weights=weights.numpy()))
    for function, values in [(sense, x), (sense.adjoint, y), (normal, x)]:
        inputs = [each.clone().requires_grad_() for each in (values, maps)]
        assert torch.autograd.gradcheck(function, inputs, fast_mode=True)
        assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


def test_two_sets_of_maps_as_tensors():
    x, maps, y = random(5, 2, *SHAPE), random(2, 3, *SHAPE), random(5, 3, POINTS)
    sense, whole = ops.TorchSense(plan()), ops.TorchNUFFT(mri.Sense(plan(), maps.numpy()))
    assert_close(sense(x, maps[None]).sum(1), whole(x))
    assert_close(sense.adjoint(y[:, None], maps[None]), whole.adjoint(y))


def test_another_operator_can_be_assigned():
    x, maps, om = random(*SHAPE), random(3, *SHAPE), torch.zeros(1, 2)
    fourier, sense, other = ops.TorchNUFFT(plan()), ops.TorchSense(plan()), grid(1, 0, 1)
    fourier(x, om)
    fourier.nufft = sense.nufft = other
    assert_close(fourier.adjoint(fourier(x)), ops.Toeplitz(other)(x))
    assert_close(sense(x, maps), torch.from_numpy(other.forward((maps * x).numpy())))
    with pytest.raises(TypeError, match="has no trajectory"):
        fourier(x, om)


# The compiler looks at `grad` after each break in the graph, and hides this only from printing.
@pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor that is not a leaf")
def test_a_compiled_model_gives_the_same_results():
    maps, sense, normal = random(3, *SHAPE), ops.TorchSense(plan()), ops.Toeplitz(Mirror())

    def model(x, om):
        return normal(sense.adjoint(sense(x, maps, om), maps)).abs().sum()

    compiled = torch.compile(model, backend="eager")
    for seed in range(2):
        inputs = random(*SHAPE).requires_grad_(), torch.tensor(plan(seed).om, requires_grad=True)
        got, expected = (torch.autograd.grad(each(*inputs), inputs) for each in (compiled, model))
        for pair in zip(got, expected, strict=True):
            assert_close(*pair)


def test_toeplitz_calls_a_normal_that_is_overridden():
    class Damped(mri.NUFFT):
        def normal(self, x, *, weights=None):
            return super().normal(x, weights=weights) + x

    x = random(2, *SHAPE)
    for weights in (None, random(POINTS).abs()):
        expected = ops.Toeplitz(plan(), weights=weights)(x) + x
        assert_close(ops.Toeplitz(plan(kind=Damped), weights=weights)(x), expected)
    frames = mri.Frames([plan(), plan(kind=Damped)])
    assert_close(ops.Toeplitz(frames)(x)[1], ops.Toeplitz(plan())(x[1]) + x[1])


@pytest.mark.parametrize("name", ["frames", "cartesian frames"])
def test_frames_of_plans_are_convolved_on_the_modules_device(name):
    normal = ops.Toeplitz(OPERATORS[name]()).to("meta")
    assert normal(torch.empty(5, 2, *SHAPE, device="meta")).is_meta


@pytest.mark.parametrize("declared, given", [("complex64", complex), ("complex128", "complex64")])
def test_results_have_the_declared_precision(declared, given):
    class Other(Identity):
        shape, dtype = list(SHAPE), declared

        def forward(self, x):
            return x.astype(given)

        adjoint = forward

    x = random(*SHAPE).real.requires_grad_()
    for module in (ops.TorchNUFFT(Other()).half(), ops.Toeplitz(Other()).half()):
        y = module(x)
        assert y.dtype == getattr(torch, declared)
        assert_close(torch.autograd.grad(y.abs().square().sum(), x)[0], 2 * x, 1e-6)


def test_wrong_operators_and_layouts():
    for module in (ops.TorchNUFFT, ops.TorchSense, ops.Toeplitz):
        with pytest.raises(TypeError, match=r"subclass of mri\.Operator, not Linear"):
            module(torch.nn.Linear(2, 2))

    class Flat(Identity):
        def adjoint(self, y):
            return y.ravel()

    with pytest.raises(ValueError, match=r"Flat\.adjoint must give an image of its shape"):
        ops.TorchNUFFT(Flat()).adjoint(random(*SHAPE))
    with pytest.raises(ValueError, match="weights must broadcast"):
        ops.Toeplitz(Identity(), weights=np.ones(5))

    frames, maps = OPERATORS["frames"](), random(3, *SHAPE)
    with pytest.raises(ValueError, match=r"y must have shape \(\.\.\., 2, 3, 7\) for 3 coils"):
        ops.TorchSense(frames).adjoint(random(3, 2, POINTS), maps)
    for module in (ops.TorchSense(frames), ops.Toeplitz(frames)):
        with pytest.raises(ValueError, match=r"maps must have shape \(coils, 4, 3\), not"):
            module(random(2, *SHAPE), random(2, 3, *SHAPE))

    with_maps = OPERATORS["sense"]()
    with pytest.raises(TypeError, match="a Sense has maps of its own"):
        ops.TorchSense(with_maps)
    with pytest.raises(TypeError, match="a Sense has maps of its own"):
        ops.Toeplitz(with_maps)(random(*SHAPE), maps)

    with plan() as nufft:
        normal = ops.Toeplitz(mri.Sense(nufft, maps.numpy()))
        normal(random(*SHAPE))
    with pytest.raises(ValueError, match="has been released"):
        normal(random(*SHAPE))
