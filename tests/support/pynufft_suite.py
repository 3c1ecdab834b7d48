"""What `compat.pynufft` must do on any device, judged by the direct sum."""

import numpy as np
import pytest

from support import direct_sum
from support.direct_sum import noise, relative_error
from support.kspace_files import COILS, IMAGE, KSPACE, MAPS, OM, SHAPE

LAST_MAPS = np.moveaxis(MAPS, 0, -1)


class PynufftSuite:
    """Subclasses give `make()`, which returns a NUFFT without a plan."""

    def planned(self, batch=COILS):
        nufft = self.make()
        assert nufft.plan(OM, SHAPE, (32, 32), (6, 6), batch=batch) == 0
        return nufft

    @pytest.mark.parametrize("batch", [None, 1, 3])
    @pytest.mark.parametrize("Nd", [(9,), (7, 10), (4, 5, 3)])
    def test_transforms(self, Nd, batch):
        rng = np.random.default_rng(0)
        om, Kd = rng.uniform(-np.pi, np.pi, (90, len(Nd))), tuple(2 * n + 1 for n in Nd)
        tail = () if batch is None else (batch,)
        pixels = np.indices(Nd).reshape(len(Nd), -1).T - np.array(Nd) / 2
        matrix = np.exp(-1j * om @ pixels.T).reshape(90, *Nd)

        def forward(x):
            return np.tensordot(matrix, x, len(Nd))

        def adjoint(y):
            return np.tensordot(matrix.conj(), y, (0, 0)) / np.prod(Kd)

        def spread(x):
            return forward(maps * x[..., None]).reshape(90, *tail)

        def combine(y):
            return (maps.conj() * adjoint(y.reshape(90, -1))).mean(axis=-1)

        nufft = self.make()
        nufft.plan(om, Nd, Kd, (6,) * len(Nd), ft_axes=range(len(Nd)), batch=batch)
        x, y, one = noise(rng, Nd + tail), noise(rng, (90, *tail)), noise(rng, Nd)
        maps = noise(rng, (*Nd, batch or 1))
        nufft.set_sense(maps)
        for found, expected in [
            (nufft.forward(x), forward(x)),
            (nufft.adjoint(y), adjoint(y)),
            (nufft.selfadjoint(x), adjoint(forward(x))),
            (nufft.forward_one2many(one), spread(one)),
            (nufft.adjoint_many2one(y), combine(y)),
            (nufft.selfadjoint_one2many2one(one), combine(spread(one))),
            (nufft.k2y(nufft.xx2k(nufft.x2xx(x))), forward(x)),
            (nufft.xx2x(nufft.k2xx(nufft.y2k(y))), adjoint(y)),
        ]:
            assert found.dtype == np.complex64
            assert relative_error(found, expected) < 2e-5
        nufft.reset_sense()
        maps[...] = 1
        assert relative_error(nufft.forward_one2many(one), spread(one)) < 2e-5

    @pytest.mark.parametrize(
        ("solver", "options", "limit"),
        [
            ("cg", {"maxiter": 40}, 0.005),
            ("cg", {"maxiter": 40, "tol": 1e-8, "atol": 0}, 0.005),
            ("lsmr", {"maxiter": 40}, 0.005),
            ("lsqr", {"iter_lim": 40}, 0.005),
            ("bicg", {"maxiter": 40}, 0.005),
            ("bicgstab", {"maxiter": 20}, 0.005),
            ("gmres", {"maxiter": 2}, 0.005),
            ("lgmres", {"maxiter": 2}, 0.005),
            ("dc", {"maxiter": 1}, 0.05),
        ],
    )
    def test_solvers_give_each_coils_image(self, solver, options, limit):
        nufft = self.planned()
        nufft.set_sense(LAST_MAPS)
        found = nufft.solve(KSPACE.T, solver=solver, **options)
        assert relative_error(found, LAST_MAPS * IMAGE[..., None]) < limit

    def test_least_squares_solvers_agree_where_samples_are_too_few(self):
        nufft, rng = self.make(), np.random.default_rng(0)
        nufft.plan(rng.uniform(-np.pi, np.pi, (30, 2)), (9, 12), (18, 24), (6, 6), batch=2)
        y = noise(rng, (30, 2))
        found = nufft.solve(y, "cg", maxiter=60)
        assert relative_error(nufft.forward(found), y) < 1e-3
        assert relative_error(found, nufft.solve(y, "lsqr", atol=1e-6, btol=1e-6)) < 2e-3

    @pytest.mark.parametrize("solver", ["L1TVOLS", "L1TVLAD"])
    def test_total_variation_gives_one_image(self, solver):
        nufft = self.planned()
        nufft.set_sense(LAST_MAPS)
        assert relative_error(nufft.solve(KSPACE.T, solver, maxiter=50, rho=2), IMAGE) < 0.02
        y = direct_sum.forward(OM, SHAPE, IMAGE)
        assert relative_error(self.planned(None).solve(y, solver, 50, 2), IMAGE) < 0.02

    def test_mistakes_are_explained(self):
        nufft = self.planned()
        for call, message in [
            (lambda: nufft.adjoint(KSPACE), r"shape \(864, 3\).*coils go last"),
            (lambda: nufft.set_sense(IMAGE), r"shape \(16, 16, 3\)"),
            (lambda: nufft.forward_one2many(LAST_MAPS), "one image"),
            (lambda: nufft.solve(KSPACE.T, "qmr"), "L1TVOLS"),
            (lambda: nufft.plan(OM, SHAPE, (32, 32), (6, 6), ft_axes=(0,)), "ft_axes"),
            (lambda: nufft.plan(OM, SHAPE, (8, 32), (6, 6)), "at least Nd"),
            (lambda: self.planned(None).forward(LAST_MAPS), "batch=3"),
            (lambda: self.make().forward(IMAGE), "no plan"),
        ]:
            with pytest.raises(ValueError, match=message):
                call()
        assert "feedline" in str(nufft.thr)
        nufft.release()
        nufft.release()
        with pytest.raises(ValueError, match="released"):
            nufft.adjoint(KSPACE.T)
