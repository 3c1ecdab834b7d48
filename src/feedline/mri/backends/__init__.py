"""The transforms and the solvers' arithmetic on each kind of device."""
