"""Deep Boltzmann machines with noise nodes, for many small images of one kind."""

from pydenoise.dbm.denoiser import DBMDenoiser
from pydenoise.dbm.machines import DBM, DBN, RBM

__all__ = ["DBM", "DBN", "RBM", "DBMDenoiser"]
