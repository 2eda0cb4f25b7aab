"""The subdivision loop of `bernstein_subdivision`.

It is one function of scalar operations, so that it gives identical results interpreted and compiled.
"""

import numpy as np

from emdcli.runtime.arrays import Floats, Ints

RESOLUTION = 1e-8
"""The width at which a box counts as one solution."""
SPLIT_FRACTION = 0.49
"""Off-center, because games with integer payoffs often have a solution at a probability of 1/2."""


def subdivide_systems(
    coefficients: Floats,
    degrees: Ints,
    abscissae: Floats,
    regularizer: Floats,
    max_boxes: int,
    centers: Floats,
    solution_counts: Ints,
) -> int:
    """Search each system depth first, and return the number of boxes examined, at most `max_boxes`.

    Args:
        coefficients: (systems, coefficients, polynomials), with magnitudes of at most 1.
        degrees: (variables)
        abscissae: The Bernstein coefficients of each variable less 1/2 (coefficients, variables).
        regularizer: A generic matrix (variables, variables) of small norm, added to each Jacobian.
        max_boxes: The limit for all systems together.
        centers: Output (systems, capacity, variables): the center of each converged box.
        solution_counts: Output (systems): the number of converged boxes. It is left unchanged if the search
            reaches the capacity or a box limit.
    """
    system_count, coefficient_count, polynomial_count = coefficients.shape
    dimension, size = len(degrees), coefficient_count * polynomial_count
    # An allowance for rounding, which grows with the number of de Casteljau steps.
    margin = 1e-13
    for axis in range(dimension):
        margin += 1e-15 * degrees[axis]
    # A variable is bisected at most 28 times before it reaches RESOLUTION.
    stack = np.empty((30 * dimension + 1, 2, dimension))
    local, inverse = np.empty(size), np.empty((dimension, 2 * dimension))
    ranges, sensitivities = np.empty(dimension), np.empty(dimension)

    def restrict_polynomials(system: int, top: int) -> None:
        """Compute the coefficients on the box from those on the cube, by de Casteljau's algorithm."""
        for index in range(coefficient_count):
            for polynomial in range(polynomial_count):
                local[index * polynomial_count + polynomial] = coefficients[system, index, polynomial]
        block = size
        for axis in range(dimension):
            stride, upper = block // (degrees[axis] + 1), stack[top, 1, axis]
            fraction = stack[top, 0, axis] / upper
            for start in range(0, size, block):
                for offset in range(stride, block if upper < 1 else 0, stride):
                    for index in range(start + block - 1, start + offset - 1, -1):
                        local[index] += (1 - upper) * (local[index - stride] - local[index])
                for offset in range(stride, block if fraction > 0 else 0, stride):
                    for index in range(start, start + block - offset):
                        local[index] += fraction * (local[index + stride] - local[index])
            block = stride

    def has_feasible_signs() -> bool:
        for polynomial in range(polynomial_count):
            low, high = np.inf, -np.inf
            for index in range(polynomial, size, polynomial_count):
                low, high = min(low, local[index]), max(high, local[index])
            if low > margin or (polynomial < dimension and high < -margin):
                return False
            if polynomial < dimension:
                ranges[polynomial] = high - low + margin
        return True

    def invert_jacobian() -> None:
        """Store the inverse of the least-squares Jacobian in the right half of `inverse`.

        Any preconditioner is valid. That of a singular Jacobian is large along the left null space, where it
        forms a nearly constant combination of the equations, which excludes the box unless it vanishes.
        """
        for axis in range(dimension):
            sensitivities[axis] = 0.0
            variance = coefficient_count * (degrees[axis] + 2) / (12 * degrees[axis])
            for row in range(dimension):
                slope = 0.0
                for index in range(coefficient_count):
                    slope += local[index * polynomial_count + row] * abscissae[index, axis]
                slope /= variance * ranges[row]
                sensitivities[axis] += abs(slope)
                inverse[row, axis] = slope + regularizer[row, axis]
                inverse[row, dimension + axis] = (row == axis) / ranges[row]
        for axis in range(dimension):
            pivot_row = axis
            for row in range(axis + 1, dimension):
                if abs(inverse[row, axis]) > abs(inverse[pivot_row, axis]):
                    pivot_row = row
            pivot = inverse[pivot_row, axis] if inverse[pivot_row, axis] != 0 else 1.0
            for column in range(2 * dimension):
                value = inverse[pivot_row, column] / pivot
                inverse[pivot_row, column] = inverse[axis, column]
                inverse[axis, column] = value
            for row in range(dimension):
                factor = inverse[row, axis] * (row != axis)
                for column in range(2 * dimension):
                    inverse[row, column] -= factor * inverse[axis, column]

    def contract_box(top: int) -> float:
        """Intersect the box with its Newton image; return the volume ratio, or -1 if no root remains."""
        volume_ratio = 1.0
        for axis in range(dimension):
            error = 0.0
            for row in range(dimension):
                error += margin * abs(inverse[axis, dimension + row])
            start, stop, low, high = np.inf, -np.inf, np.inf, -np.inf
            for index in range(coefficient_count):
                step = 0.0
                for row in range(dimension):
                    step += inverse[axis, dimension + row] * local[index * polynomial_count + row]
                image = 0.5 + abscissae[index, axis] - step
                start, stop, low, high = min(start, image), max(stop, image), min(low, step), max(high, step)
            start, stop = max(start - error, 0.0), min(stop + error, 1.0)
            if start > stop or low > error or high < -error:
                return -1.0
            lower, upper = stack[top, 0, axis], stack[top, 1, axis]
            width = upper - lower
            stack[top, 0, axis] = max(lower + start * width - 1e-15, lower)
            stack[top, 1, axis] = min(lower + stop * width + 1e-15, upper)
            sensitivities[axis] = (sensitivities[axis] + 0.1 * width) * (stop - start)
            if width > RESOLUTION:
                volume_ratio *= stop - start
        return volume_ratio

    box_count = 0
    for system in range(system_count):
        top, solution_count = 0, 0
        box_limit = min(max_boxes, box_count + (1000 << dimension))
        for axis in range(dimension):
            stack[0, 0, axis], stack[0, 1, axis] = 0.0, 1.0
        while top >= 0 and box_count < box_limit and solution_count < centers.shape[1]:
            box_count += 1
            is_converged = True
            for axis in range(dimension):
                is_converged &= stack[top, 1, axis] - stack[top, 0, axis] <= RESOLUTION
            restrict_polynomials(system, top)
            volume_ratio = -1.0
            if has_feasible_signs():
                invert_jacobian()
                volume_ratio = contract_box(top)
            if volume_ratio < 0:
                top -= 1
            elif is_converged:
                for axis in range(dimension):
                    centers[system, solution_count, axis] = (stack[top, 0, axis] + stack[top, 1, axis]) / 2
                top, solution_count = top - 1, solution_count + 1
            elif volume_ratio > 0.4:
                split_axis, best = -1, -1.0
                for axis in range(dimension):
                    lower, upper = stack[top, 0, axis], stack[top, 1, axis]
                    stack[top + 1, 0, axis], stack[top + 1, 1, axis] = lower, upper
                    if upper - lower > RESOLUTION and sensitivities[axis] > best:
                        split_axis, best = axis, sensitivities[axis]
                if split_axis >= 0:
                    lower, upper = stack[top, 0, split_axis], stack[top, 1, split_axis]
                    middle = lower + SPLIT_FRACTION * (upper - lower)
                    stack[top, 1, split_axis], stack[top + 1, 0, split_axis] = middle, middle
                    top += 1
        if top < 0:
            solution_counts[system] = solution_count
    return box_count
