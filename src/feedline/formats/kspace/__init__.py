"""Raw MRI data: fastMRI, ISMRMRD, BART and the CG-SENSE challenge."""
