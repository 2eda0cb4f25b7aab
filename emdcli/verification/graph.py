"""A mechanism as a topologically sorted array of units, for compiled code.

Each unit applies its `OpType` to an operand: a bias, plus weights on the inputs, plus weights on a contiguous
band of earlier units. The last units are the outputs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emdcli.mechanisms.base import Mechanism
from emdcli.runtime.arrays import Bools, Floats
from emdcli.verification.builder import MAX_VARIABLES, FormBuilder, OpType
from emdcli.verification.tracing import trace_mechanism

UNIT_DTYPE = np.dtype([("op_type", "i4"), ("start", "i4"), ("stop", "i4"), ("offset", "i4"), ("bias", "f8")])
"""The band is units `start` to `stop`. The weights start at `offset`: the inputs' first, then the band's."""
type Units = NDArray[np.void]


class ComputationGraph(NamedTuple):
    units: Units
    weights: Floats
    input_count: int
    output_count: int


class GraphBuilder(FormBuilder):
    """The parameters are the first units. They are constants, whose biases are set before each search."""

    def __init__(self, input_count: int, parameter_count: int) -> None:
        super().__init__()
        self.inputs = self.allocate_variables((input_count,))
        self.op_types: list[OpType] = []
        self.operands: list[Floats] = []
        self.parameters = self.apply_operation(OpType.IDENTITY, np.zeros((parameter_count, MAX_VARIABLES)))

    def apply_operation(self, op_type: OpType, operands: Floats) -> Floats:
        outputs = self.allocate_variables(operands.shape[:-1])
        self.operands.extend(operands.reshape(-1, MAX_VARIABLES))
        self.op_types += [op_type] * (len(self.operands) - len(self.op_types))
        return outputs

    def multiply_forms(self, left: Floats, right: Floats) -> Floats:
        outputs = self.apply_operation(OpType.FACTOR, np.stack([left, right], -2))[..., 1, :]
        product_count = outputs.size // MAX_VARIABLES
        self.op_types[-2 * product_count :] = [OpType.FACTOR, OpType.PRODUCT] * product_count
        return outputs

    def build_graph(self, *outputs: Floats) -> ComputationGraph:
        """Return the graph of the forms `outputs`, without the units that they do not depend on."""
        self.apply_operation(OpType.IDENTITY, np.array(outputs))
        op_types, operands = np.array(self.op_types), np.array(self.operands)
        first_unit = 1 + len(self.inputs)
        bands = operands[:, first_unit : self.variable_count]
        order = self._order_units(op_types, bands != 0, len(outputs))
        units, weights, offset = np.zeros(len(order), UNIT_DTYPE), [], 0
        for index, source_index in enumerate(order):
            band = bands[source_index, order]
            nonzero = np.flatnonzero(band)
            start, stop = (nonzero[0], nonzero[-1] + 1) if len(nonzero) else (0, 0)
            units[index] = (op_types[source_index], start, stop, offset, operands[source_index, 0])
            weights += [operands[source_index, 1:first_unit], band[start:stop]]
            offset += len(self.inputs) + stop - start
        return ComputationGraph(units, np.concatenate(weights), len(self.inputs), len(outputs))

    def _order_units(
        self, op_types: NDArray[np.int64], dependencies: Bools, output_count: int
    ) -> NDArray[np.int64]:
        """Return the live units, with the piecewise-linear ones first: they need no quadratic terms."""
        products = np.flatnonzero(op_types == OpType.PRODUCT)
        dependencies[products, products - 1] = True
        is_live = np.arange(len(op_types)) < len(self.parameters)
        is_live[-output_count:] = True
        for unit in reversed(range(len(op_types))):
            is_live |= is_live[unit] & dependencies[unit]
        is_quadratic = op_types >= OpType.FACTOR
        is_quadratic[-output_count:] = True
        for unit in range(len(op_types)):
            is_quadratic[unit] |= (is_quadratic & dependencies[unit]).any()
        return np.concatenate(
            [np.flatnonzero(is_live & ~is_quadratic), np.flatnonzero(is_live & is_quadratic)]
        )


def build_gain_graph(mechanism: Mechanism, bidder: int) -> ComputationGraph:
    """Return `bidder`'s gain from a misreport (the inputs) at a flattened profile (the parameters)."""
    builder = GraphBuilder(mechanism.shape.good_count, mechanism.shape.low.size)
    profile = builder.parameters.reshape(*mechanism.shape.low.shape, -1)
    misreported = profile.copy()
    misreported[bidder] = builder.inputs

    def trace_utility(bids: Floats) -> Floats:
        allocation, payment = trace_mechanism(builder, mechanism, bids, bidder)
        return builder.multiply_forms(profile[bidder], allocation).sum(0) - payment

    return builder.build_graph(trace_utility(misreported) - trace_utility(profile))


def build_outcome_graph(mechanism: Mechanism, bidder: int) -> ComputationGraph:
    """Return `bidder`'s allocation and truthful utility. Inputs: all bids, rolled to start at its own."""
    builder = GraphBuilder(mechanism.shape.low.size, 0)
    bids = np.roll(builder.inputs.reshape(*mechanism.shape.low.shape, -1), bidder, 0)
    allocation, payment = trace_mechanism(builder, mechanism, bids, bidder)
    return builder.build_graph(*allocation, builder.multiply_forms(bids[bidder], allocation).sum(0) - payment)


def build_mechanism_graph(mechanism: Mechanism) -> ComputationGraph:
    """Return the graph from the flattened bids to the flattened allocation, then all payments."""
    builder = GraphBuilder(mechanism.shape.low.size, 0)
    bids = builder.inputs.reshape(*mechanism.shape.low.shape, -1)
    allocation, payments = trace_mechanism(builder, mechanism, bids, slice(None))
    return builder.build_graph(*allocation.reshape(-1, MAX_VARIABLES), *payments)
