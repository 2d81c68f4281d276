"""What the derivation finds out about a spec, as plain data that fitting reads without SymPy."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Facts:
    states: int
    sampled: list[int]  # states that hold one sample's noise and have no pole
    channels: list[int]  # the input behind each pair of an input and a delay
    delayed: list[bool]  # by channel
    noises: int  # white noises that drive states
    indices: list[int]  # the partial observability index of each output
    integrating: bool  # a pole lies at 0 whatever the parameters
    offsets: list[bool]  # by output: False where an integrator's state already is the offset
    delay_parameters: list[int]
    # A basis of the changes in (log parameters, log noise scale) that leave the model as it is,
    # in arithmetic modulo identifiability.PRIME.
    symmetries: list[list[int]]
    # Why the model cannot be used in time, or "". If it cannot, it has no states, and a channel for each input.
    obstacle: str = ""
