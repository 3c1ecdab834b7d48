"""PyNUFFT's classes. They take NumPy arrays, and the older ones give arrays with `.get()`."""

from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from feedline import mri
from feedline._arguments import integer, one_of
from feedline.compat.pynufft._devices import DeviceArray, DeviceEntry, ReiknaThread, entries
from feedline.compat.pynufft._plan import PynufftPlan
from feedline.compat.pynufft._solvers import Solver, solve
from feedline.mri._arrays import Array
from feedline.mri.backends.opencl._devices import DeviceLike, find

_Api = Literal["ocl", "cuda"]


class NUFFT:
    """A non-uniform FFT with PyNUFFT's interface. Call `plan` before any transform.

    If it is planned with `batch`, images are `Nd + (batch,)` and samples are `(M, batch)`.
    Otherwise they are `Nd` and `(M,)`. All results are complex64.

    Args:
        device_indx: An entry of `helper.device_list()`, or any `device` that `mri.NUFFT` takes.
            None means the processor. An OpenCL device needs the extra `opencl`.
        legacy: It changes only the attribute `processor`.

    Attributes:
        Nd: The image's sizes, as given to `plan`.
        Kd: The sizes of the oversampled grid, as given to `plan`.
        Jd: The kernel's widths, as given to `plan`.
        Kdprod: The product of `Kd`.
        ndims: The number of the image's axes.
        ft_axes: The axes that are transformed, which are all of the image's.
        batch: The number of coils. It is 1 if `plan` was given none, and None before `plan`.
        multi_Nd: The shape of the images of all coils.
        multi_Kd: The shape of the grids of all coils.
        multi_M: The shape of the samples of all coils.
        st: A dict of the plan's "Nd", "Kd", "Jd", "M" and "om".
        dtype: The type of the results, `np.complex64`.
        device: Where the transforms run, which is "cpu" or an `mri.Device`.
        processor: "cpu", or on an OpenCL device "hsa" or "hsa_legacy".
        thr: A stand-in for Reikna's thread, whose arrays stay on the host.

    Example:
        >>> from feedline.compat.pynufft import NUFFT
        >>> nufft, image = NUFFT(), fl.mri.phantom((16, 16))
        >>> nufft.plan(fl.mri.radial(26, 32), (16, 16), (32, 32), (6, 6))
        0
        >>> y = nufft.forward(image)
        >>> y.shape, nufft.solve(y, "cg", maxiter=10).shape
        ((832,), (16, 16))
        >>> np.allclose(nufft.selfadjoint(image), nufft.adjoint(y), atol=1e-4)
        True

        The stages compose to the same transforms.

        >>> k = nufft.xx2k(nufft.x2xx(image))
        >>> k.shape, np.allclose(nufft.k2y(k), y, atol=1e-3)
        ((32, 32), True)
        >>> np.allclose(nufft.xx2x(nufft.k2xx(nufft.y2k(y))), nufft.adjoint(y), atol=1e-4)
        True
        >>> nufft.k2y2k(k).shape
        (32, 32)

        With several coils, the coils are on the last axis.

        >>> nufft.plan(fl.mri.radial(26, 32), (16, 16), (32, 32), (6, 6), batch=4)
        0
        >>> nufft.set_sense(np.moveaxis(fl.mri.simulate_maps((16, 16), 4), 0, -1))
        >>> y = nufft.forward_one2many(image)
        >>> y.shape, nufft.adjoint_many2one(y).shape, nufft.selfadjoint_one2many2one(image).shape
        ((832, 4), (16, 16), (16, 16))
        >>> nufft.reset_sense()
        >>> nufft.release()
    """

    def __init__(
        self, device_indx: DeviceEntry | DeviceLike | None = None, legacy: bool | None = None
    ) -> None:
        wanted = device_indx.device if isinstance(device_indx, DeviceEntry) else device_indx
        on_host = wanted is None or (isinstance(wanted, str) and wanted == "cpu")
        self.device = "cpu" if on_host else find(wanted)[0]
        self.processor = "cpu" if on_host else "hsa_legacy" if legacy else "hsa"
        self.thr = ReiknaThread(self.device)
        self.dtype = np.complex64
        self.Nd: tuple[int, ...] = ()
        self.Kd: tuple[int, ...] = ()
        self.Jd: tuple[int, ...] = ()
        self.batch: int | None = None
        self._planned: PynufftPlan | None = None

    def plan(
        self,
        om: ArrayLike,
        Nd: Any,
        Kd: Any,
        Jd: Any,
        ft_axes: Any = None,
        batch: int | None = None,
        radix: int | None = None,
    ) -> int:
        """Prepare the transform for a trajectory, in place of any earlier plan.

        The relative error is at most 1e-5, whatever `Kd`, `Jd` and `radix` are.

        Args:
            om: The positions of the samples in k-space, `(M, len(Nd))`, in radians per pixel.
            Nd: The image's 1, 2 or 3 sizes.
            Kd: The sizes of PyNUFFT's oversampled grid, at least `Nd`. They scale `adjoint`.
            Jd: The width of PyNUFFT's kernel on each axis. It affects only `solve`.
            ft_axes: The axes to transform. It must be None, or name all axes.
            batch: The number of coils. None means that the arrays have no axis for coils.
            radix: It is ignored.

        Returns:
            0, as in PyNUFFT.
        """
        plan = PynufftPlan(om, Nd, Kd, Jd, ft_axes, batch, self.device)
        self.release()
        self._planned = plan
        self.Nd, self.Kd, self.Jd, self.batch = plan.Nd, plan.Kd, plan.Jd, plan.coils
        self.ndims, self.Kdprod = len(plan.Nd), plan.cells
        self.ft_axes = tuple(range(self.ndims))
        self.multi_Nd, self.multi_Kd = plan.Nd + plan.tail, plan.Kd + plan.tail
        self.multi_M = (plan.M, *plan.tail)
        self.st = {"Nd": plan.Nd, "Kd": plan.Kd, "Jd": plan.Jd, "M": plan.M, "om": plan.nufft.om}
        return 0

    def forward(self, x: ArrayLike) -> Array:
        """Transform images to samples, unscaled and without the maps.

        The centre of an axis is at `N / 2`. For an odd size, that is half a pixel from the centre
        that `mri.NUFFT` uses.

        Args:
            x: Images of the shape `multi_Nd`.

        Returns:
            Samples of the shape `multi_M`.
        """
        plan = self._plan
        return self._out(plan.samples_out(plan.nufft.forward(plan.coils_first("x", x, plan.Nd))))

    def adjoint(self, y: ArrayLike) -> Array:
        """Apply the adjoint of `forward`, divided by `prod(Kd)`.

        Args:
            y: Samples of the shape `multi_M`.

        Returns:
            Images of the shape `multi_Nd`.
        """
        plan = self._plan
        return self._out(plan.coils_last(plan.nufft.adjoint(plan.samples_in(y)) / plan.cells))

    def selfadjoint(self, x: ArrayLike) -> Array:
        """Return `adjoint(forward(x))`.

        Args:
            x: Images of the shape `multi_Nd`.
        """
        plan = self._plan
        samples = plan.nufft.forward(plan.coils_first("x", x, plan.Nd))
        return self._out(plan.coils_last(plan.nufft.adjoint(samples) / plan.cells))

    def set_sense(self, coil_profile: ArrayLike) -> None:
        """Set the coils' sensitivity maps.

        Args:
            coil_profile: Maps of the shape `Nd + (batch,)`, which are copied.
        """
        plan = self._plan
        plan.sense = mri.Sense(plan.nufft, plan.coils_first("coil_profile", coil_profile, plan.Nd))

    def reset_sense(self) -> None:
        """Make all sensitivities 1, as they are after `plan`."""
        self._plan.sense = None

    def forward_one2many(self, x: ArrayLike) -> Array:
        """Transform one image to the samples of every coil, as `forward(maps * x[..., None])`.

        Args:
            x: One image of the shape `Nd`.

        Returns:
            Samples of the shape `multi_M`.
        """
        plan = self._plan
        return self._out(plan.samples_out(plan.coil_operator().forward(plan.image(x))))

    def adjoint_many2one(self, y: ArrayLike) -> Array:
        """Combine all coils into one image, the mean over coils of `conj(maps) * adjoint(y)`.

        Args:
            y: Samples of the shape `multi_M`.

        Returns:
            One image of the shape `Nd`.
        """
        plan = self._plan
        total = plan.coil_operator().adjoint(plan.samples_in(y))
        return self._out(total / (plan.cells * plan.coils))

    def selfadjoint_one2many2one(self, x: ArrayLike) -> Array:
        """Return `adjoint_many2one(forward_one2many(x))`.

        Args:
            x: One image of the shape `Nd`.
        """
        plan = self._plan
        return self._out(plan.coil_operator().normal(plan.image(x)) / (plan.cells * plan.coils))

    def solve(self, y: ArrayLike, solver: Solver | None = None, *args: Any, **kwargs: Any) -> Array:
        """Reconstruct images from samples, at the scale of the image that was scanned.

        Args:
            y: Samples of the shape `multi_M`.
            solver: The solver's name, which must be given. "L1TVOLS" and "L1TVLAD" use the maps
                and a total variation penalty. "dc" is gridding, and the others solve least squares.
            *args: `maxiter`, and then `rho` for "L1TVOLS" and "L1TVLAD".
            **kwargs: The solver's options. `maxiter` is 100 by default, and `rho` is 2. Least
                squares takes the options of SciPy's solver of that name, except `x0` and `M`.

        Returns:
            One image of the shape `Nd` from "L1TVOLS" and "L1TVLAD". The others ignore the maps,
            and give an image for each coil, in the shape `multi_Nd`.
        """
        return self._out(solve(self._plan, y, solver, args, kwargs))

    # The three stages of each transform. They compose as PyNUFFT's do, but the correction for the
    # kernel is part of the interpolation here, so `k` is the plain spectrum of the padded image.

    def x2xx(self, x: ArrayLike) -> Array:
        """Return a complex64 copy of images. PyNUFFT would scale them for its kernel here.

        Args:
            x: Images of the shape `multi_Nd`.
        """
        plan = self._plan
        return self._out(plan.coils_last(plan.coils_first("x", x, plan.Nd).astype(self.dtype)))

    xx2x = x2xx

    def xx2k(self, xx: ArrayLike) -> Array:
        """Pad images to `Kd`, and return their spectra, of the shape `multi_Kd`.

        Args:
            xx: Images of the shape `multi_Nd`.
        """
        import scipy.fft

        return self._out(scipy.fft.fftn(self.x2xx(xx), self.Kd, self.ft_axes))

    def k2xx(self, k: ArrayLike) -> Array:
        """Invert `xx2k`, and return images of the shape `multi_Nd`.

        Args:
            k: Spectra of the shape `multi_Kd`.
        """
        import scipy.fft

        plan = self._plan
        spectra = plan.coils_first("k", k, plan.Kd).astype(self.dtype)
        padded = scipy.fft.ifftn(spectra, axes=range(1, len(plan.Kd) + 1))
        corner = tuple(slice(size) for size in (plan.coils, *plan.Nd))
        return self._out(plan.coils_last(padded[corner].copy()))

    def k2y(self, k: ArrayLike) -> Array:
        """Interpolate spectra on the grid, and return samples of the shape `multi_M`.

        Args:
            k: Spectra of the shape `multi_Kd`.
        """
        return self.forward(self.k2xx(k))

    def y2k(self, y: ArrayLike) -> Array:
        """Apply the adjoint of `k2y`, and return spectra of the shape `multi_Kd`.

        Args:
            y: Samples of the shape `multi_M`.
        """
        return self.xx2k(self.adjoint(y))

    def k2y2k(self, k: ArrayLike) -> Array:
        """Return `y2k(k2y(k))`.

        Args:
            k: Spectra of the shape `multi_Kd`.
        """
        return self.y2k(self.k2y(k))

    def to_device(self, x: ArrayLike, shape: Any = None) -> DeviceArray:
        """Return a complex64 copy that has the method `get`. It stays on the host.

        Args:
            x: Any array of numbers.
            shape: It is ignored.

        Example:
            >>> from feedline.compat.pynufft import NUFFT
            >>> NUFFT().to_device([1, 2]).get().tolist()
            [(1+0j), (2+0j)]
        """
        return self.thr.to_device(np.asarray(x, self.dtype))

    def to_host(self, data: ArrayLike) -> Array:
        """Return a copy as a plain NumPy array.

        Args:
            data: An array from `to_device` or from a transform.

        Example:
            >>> from feedline.compat.pynufft import NUFFT
            >>> nufft = NUFFT()
            >>> type(nufft.to_host(nufft.to_device([1, 2])))
            <class 'numpy.ndarray'>
        """
        return self.thr.from_device(data)

    def release(self) -> None:
        """Free the plan's memory. `plan` can be called again."""
        plan, self._planned = self._planned, None
        if plan is not None:
            plan.nufft.release()

    @property
    def _plan(self) -> PynufftPlan:
        if self._planned is None:
            raise ValueError("there is no plan, or it was released: call plan(om, Nd, Kd, Jd)")
        return self._planned

    def _out(self, result: Array) -> Array:
        return result


class NUFFT_cpu(NUFFT):
    """PyNUFFT's older name for `NUFFT()`, a transform on the processor.

    Example:
        >>> from feedline.compat.pynufft import NUFFT_cpu
        >>> nufft = NUFFT_cpu()
        >>> nufft.plan(fl.mri.radial(10, 32), (16, 16), (32, 32), (6, 6))
        0
        >>> nufft.forward(np.ones((16, 16))).shape
        (320,)
    """

    def __init__(self) -> None:
        super().__init__()


class NUFFT_hsa(NUFFT):
    """PyNUFFT's older class for a transform on a device. It needs the extra `opencl`.

    Its results are NumPy arrays on the host that also have the method `get`.

    Args:
        API: "ocl", "cuda" or None, all of which mean OpenCL.
        platform_number: The driver's number, as `helper.diagnose(1)` prints it. Drivers with GPUs
            come first. None means 0.
        device_number: The device's number within that driver. None means 0.
        verbosity: Above 0, print the device that was chosen.

    Example:
        >>> from feedline.compat.pynufft import NUFFT_hsa
        >>> nufft = NUFFT_hsa("ocl", 0, 0)
        >>> nufft.set_wavefront(32)
        >>> nufft.offload()
        >>> nufft.processor, nufft.device.index
        ('hsa', 0)
    """

    def __init__(
        self,
        API: _Api | None = None,
        platform_number: int | None = None,
        device_number: int | None = None,
        verbosity: int = 0,
    ) -> None:
        one_of("API", API, (None, *get_args(_Api)))
        platform = integer("platform_number", platform_number or 0)
        device = integer("device_number", device_number or 0)
        found = {(entry.platform_number, entry.device_number): entry for entry in entries()}
        if found and (platform, device) not in found:
            listed = "; ".join(f"{numbers} {entry.device.name}" for numbers, entry in found.items())
            raise ValueError(f"there is no device {device} on platform {platform}, only: {listed}")
        # Asking for "opencl" where there is none raises the error that says why.
        super().__init__(found.get((platform, device), "opencl"))
        if verbosity > 0:
            print(self.thr)

    def offload(self) -> None:
        """Do nothing, since `plan` puts everything on the device."""

    def set_wavefront(self, wf: int) -> None:
        """Do nothing, since the kernels choose their own group sizes.

        Args:
            wf: It is ignored.
        """

    def _out(self, result: Array) -> Array:
        return result.view(DeviceArray)


class NUFFT_hsa_legacy(NUFFT_hsa):
    """The same as `NUFFT_hsa`, and like it in need of the extra `opencl`.

    In PyNUFFT, this class stores its interpolator in another way.

    Args:
        API: "ocl", "cuda" or None, all of which mean OpenCL.
        platform_number: The driver's number, as `helper.diagnose(1)` prints it. None means 0.
        device_number: The device's number within that driver. None means 0.
        verbosity: Above 0, print the device that was chosen.

    Example:
        >>> from feedline.compat.pynufft import NUFFT_hsa_legacy
        >>> NUFFT_hsa_legacy().to_device([1, 2]).get().tolist()
        [(1+0j), (2+0j)]
    """
