"""Writing scanner files with the `ismrmrd` package."""

import numpy as np

from support.kspace_files import SHAPE
from support.peers import peer

ismrmrd = peer("ismrmrd")
xsd = ismrmrd.xsd


def encoding(matrix=SHAPE, trajectory="radial", centre=None, calibration=None, view=(200, 200)):
    """`centre` is the line counter at k = 0, and `view` the field of view in millimetres."""
    x, y, z = (*matrix, 1)[:3]
    space = xsd.encodingSpaceType(
        matrixSize=xsd.matrixSizeType(x=x, y=y, z=z),
        fieldOfView_mm=xsd.fieldOfViewMm(x=view[0], y=view[1], z=5),
    )
    limit = None if centre is None else xsd.limitType(minimum=0, maximum=99, center=centre)
    factors = xsd.accelerationFactorType(kspace_encoding_step_1=1, kspace_encoding_step_2=1)
    return xsd.encodingType(
        encodedSpace=space,
        reconSpace=space,
        encodingLimits=xsd.encodingLimitsType(kspace_encoding_step_1=limit),
        trajectory=xsd.trajectoryType(trajectory),
        parallelImaging=calibration
        and xsd.parallelImagingType(
            accelerationFactor=factors, calibrationMode=xsd.calibrationModeType(calibration)
        ),
    )


def header(*encodings):
    conditions = xsd.experimentalConditionsType(H1resonanceFrequency_Hz=64_000_000)
    return xsd.ismrmrdHeader(
        experimentalConditions=conditions, encoding=list(encodings or [encoding()])
    )


def write(path, readouts, *encodings, group="dataset"):
    with ismrmrd.Dataset(path, group) as dataset:
        dataset.write_xml_header(xsd.ToXML(header(*encodings)))
        for line in readouts:
            dataset.append_acquisition(line)
    return path


def readout(samples, points=None, flag=None, counters=(), **fields):
    points = None if points is None else np.ascontiguousarray(points, np.float32)
    samples = np.ascontiguousarray(samples, np.complex64)
    line = ismrmrd.Acquisition.from_array(samples, points, **fields)
    if flag:
        line.set_flag(flag)
    for name, value in dict(counters).items():
        setattr(line.idx, name, value)
    return line
