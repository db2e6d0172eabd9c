"""The Numba kernel that simulates and scores trials (equations 10 to 12), one per SIMD lane.

It performs the same updates as `GazeController`, but reads each view from `Task.table`.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from avision_ros.gaze import network
from avision_ros.gaze.network import MOTOR_COUNT, SIGMOID_SCALE, Network
from avision_ros.gaze.simd import (
    LANE_COUNT,
    fill_lanes,
    gather_words,
    has_nonzero_lane,
    load_byte,
    load_row,
    store_row,
)
from avision_ros.records import Array

# These functions allocate nothing, and reference counting would take a third of the run time.
_compile_inline = njit(_nrt=False, forceinline=True)
_compute_centred_sigmoid = _compile_inline(network.compute_centred_sigmoid)


class TrialConfig(NamedTuple):
    """Parameters common to all trials."""

    row_count: int  # Of the position lattice.
    column_count: int
    feature_count: int
    step_count: int
    step_scale_x: float  # Displacement per unit of motor output, as a fraction of the range.
    step_scale_y: float
    feeds_position: bool  # If false, the motor outputs are fed back.
    lost_at_limits: bool  # If false, the table's off-object flag defines a lost step.
    max_lost_steps: int  # Consecutive lost steps that end a trial.


class TrialBlocks(NamedTuple):
    """Trials in blocks of `LANE_COUNT`, which is the last axis of all arrays but `noise_rows`."""

    scenes: Array  # blocks
    starts: Array  # blocks x 2
    targets: Array  # blocks x classes, one-hot
    noise: Array  # A pool of input noise, scaled by 255.
    noise_rows: Array  # blocks x steps: offsets into `noise`, shared by all networks.
    motors: Array  # blocks x steps x 2: overrides the motor outputs unless empty.


class LaneState(NamedTuple):
    """The state of one block of trials. The last axis of each array has `LANE_COUNT` elements."""

    table_offsets: Array  # The offsets of `view_words` in the table.
    view_words: Array  # The table entry, packed four bytes per uint32.
    position: Array  # x and y, from 0 to 1.
    feedback: Array  # The motor signals, then the class outputs.
    potentials: Array
    rates: Array  # Firing rates of the hidden neurons.
    net_input: Array
    outputs: Array  # Logits.


def prepare_networks(networks: Network) -> Network:
    """Fold constant factors into the parameters, out of the kernel's inner loop.

    The gains then apply to inputs from 0 to 255, the input weights apply to
    `compute_centred_sigmoid`, and an appended weight holds the sigmoid's constant term.
    """
    inputs, recurrent = np.split(networks.weights, [networks.gain.shape[-1]], axis=-1)
    weights = [SIGMOID_SCALE * inputs, recurrent, inputs.sum(axis=-1, keepdims=True) / 2]
    networks = networks._replace(gain=networks.gain / 255, weights=np.concatenate(weights, axis=-1))
    return Network(*(np.ascontiguousarray(part, np.float32) for part in networks))


@njit(cache=True, nogil=True, _nrt=False)
def run_trials(
    networks: Network,
    waypoints: Array,
    table: Array,
    blocks: TrialBlocks,
    config: TrialConfig,
    state: LaneState,
    scores: Array,
    trace: Array,
) -> None:
    """Simulate every network on every trial, and write the results to `scores`.

    Parameters
    ----------
    networks : Network
        N networks from `prepare_networks`.
    waypoints : ndarray, shape (N, steps, 2) or empty
        Target positions that override the motor outputs.
    table : ndarray of uint32
        `Task.table`, flattened.
    blocks : TrialBlocks
    config : TrialConfig
    state : LaneState
        Scratch buffers.
    scores : ndarray, shape (N, blocks, 2, LANE_COUNT)
        Output: fitness and accuracy.
    trace : ndarray, shape (blocks, steps, 2, LANE_COUNT) or empty
        Output: the last network's positions.
    """
    first_scored_step = config.step_count // 2
    for block in range(len(blocks.scenes)):  # Outermost, so that its scenes stay in the CPU cache.
        for n in range(len(networks.gain)):
            _reset_state(networks, n, blocks.starts[block], config, state)
            fitness, accuracy = fill_lanes(0), fill_lanes(0)
            lost_step_count, is_active = fill_lanes(0), fill_lanes(1)
            for step in range(config.step_count):
                _gather_views(table, blocks.scenes[block], config, state)
                lost_step_count = (lost_step_count + 1) * _is_lost(config, state)
                is_active *= 1 - (lost_step_count >= config.max_lost_steps)
                if not has_nonzero_lane(is_active):
                    break
                noise = blocks.noise[blocks.noise_rows[block, step] :]
                _compute_net_input(networks, n, noise, config, state)
                _update_neurons(networks, n, state)
                if step >= first_scored_step:
                    score, is_correct = _score_step(blocks.targets[block], state)
                    fitness += is_active * score
                    accuracy += is_active * is_correct
                for axis in range(MOTOR_COUNT):
                    if len(trace):
                        store_row(trace[block, step], axis, load_row(state.position, axis))
                    if len(blocks.motors):
                        store_row(state.feedback, axis, load_row(blocks.motors[block, step], axis))
                    elif len(waypoints):
                        _steer_to_waypoint(waypoints[n, step, axis], axis, config, state)
                    _update_position(axis, config, state)
            store_row(scores[n, block], 0, fitness / (config.step_count - first_scored_step))
            store_row(scores[n, block], 1, accuracy / (config.step_count - first_scored_step))


@_compile_inline
def _compute_sigmoid(x: Any) -> Any:
    return 0.5 + SIGMOID_SCALE * _compute_centred_sigmoid(x)


@_compile_inline
def _reset_state(
    networks: Network, n: int, start: Array, config: TrialConfig, state: LaneState
) -> None:
    for h in range(len(state.rates)):
        store_row(state.potentials, h, networks.initial[n, h])
        store_row(
            state.rates,
            h,
            _compute_sigmoid(fill_lanes(networks.initial[n, h] + networks.hidden_bias[n, h])),
        )
    for k in range(MOTOR_COUNT, len(state.feedback)):
        store_row(state.feedback, k, 0)
    for axis in range(MOTOR_COUNT):
        store_row(state.position, axis, load_row(start, axis))
        store_row(
            state.feedback,
            axis,
            load_row(start, axis) if config.feeds_position else fill_lanes(0.5),
        )


@_compile_inline
def _gather_views(table: Array, scenes: Array, config: TrialConfig, state: LaneState) -> None:
    """Copy each trial's entry at the nearest lattice point into that trial's lane."""
    word_count = len(state.view_words)
    for lane in range(LANE_COUNT):
        column = np.int32(
            state.position[0, lane] * np.float32(config.column_count - 1) + np.float32(0.5)
        )
        row = np.int32(state.position[1, lane] * np.float32(config.row_count - 1) + np.float32(0.5))
        state.table_offsets[lane] = (
            (scenes[lane] * config.row_count + row) * config.column_count + column
        ) * word_count
    # Prefetch one word per cache line, so that the lanes' cache misses overlap.
    for word in range(word_count - 1, -1, -16):
        for lane in range(LANE_COUNT):
            state.view_words[word, lane] = table[state.table_offsets[lane] + np.uint64(word)]
    for word in range(0, word_count, 4):
        gather_words(state.view_words, word, table, state.table_offsets)


@_compile_inline
def _is_lost(config: TrialConfig, state: LaneState) -> Any:
    if not config.lost_at_limits:
        return load_byte(state.view_words, config.feature_count // 4, config.feature_count % 4)
    x, y = load_row(state.position, 0), load_row(state.position, 1)
    return (x * (x - 1) >= 0) + (y * (y - 1) >= 0) >= 1


@_compile_inline
def _compute_net_input(
    networks: Network, n: int, noise: Array, config: TrialConfig, state: LaneState
) -> None:
    """Compute the sum in equation 8, four inputs per pass to reduce stores to `net_input`."""
    gain, bias, weights = (
        networks.gain[n],
        networks.input_bias[n],
        networks.weights[n],
    )
    hidden_count = len(state.net_input)

    def compute_rate(j, value):  # type: ignore[no-untyped-def]
        return _compute_centred_sigmoid((value + load_row(noise, j)) * gain[j] + bias[j])

    def compute_visual_rate(j, word, byte):  # type: ignore[no-untyped-def]
        return compute_rate(j, load_byte(state.view_words, word, byte))

    for h in range(hidden_count):
        total = fill_lanes(weights[h, weights.shape[1] - 1])
        for other in range(hidden_count):
            total += load_row(state.rates, other) * weights[h, np.uint64(len(gain) + other)]
        store_row(state.net_input, h, total)
    for word in range(config.feature_count // 4):
        j, k = np.uint32(4 * word), np.uint32(4 * word + 1)
        m, o = np.uint32(4 * word + 2), np.uint32(4 * word + 3)
        a, b, c, d = (
            compute_visual_rate(j, word, 0),
            compute_visual_rate(k, word, 1),
            compute_visual_rate(m, word, 2),
            compute_visual_rate(o, word, 3),
        )
        for h in range(hidden_count):
            total = load_row(state.net_input, h) + a * weights[h, j] + b * weights[h, k]
            store_row(state.net_input, h, total + c * weights[h, m] + d * weights[h, o])
    for index in range(config.feature_count // 4 * 4, len(gain)):
        j = np.uint32(index)
        if index < config.feature_count:
            a = compute_visual_rate(j, index // 4, index % 4)
        else:
            a = compute_rate(j, load_row(state.feedback, index - config.feature_count) * 255)
        for h in range(hidden_count):
            store_row(state.net_input, h, load_row(state.net_input, h) + a * weights[h, j])


@_compile_inline
def _update_neurons(networks: Network, n: int, state: LaneState) -> None:
    """Apply the Euler step of equation 8, then compute the outputs (equation 9)."""
    for h in range(len(state.rates)):
        potential = load_row(state.potentials, h)
        potential += (load_row(state.net_input, h) - potential) * networks.leak[n, h]
        store_row(state.potentials, h, potential)
        store_row(state.rates, h, _compute_sigmoid(potential + networks.hidden_bias[n, h]))
    for k in range(len(state.outputs)):
        total = fill_lanes(networks.output_bias[n, k])
        for h in range(len(state.rates)):
            total += load_row(state.rates, h) * networks.readout[n, k, h]
        store_row(state.outputs, k, total)
        store_row(state.feedback, k, _compute_sigmoid(total))


@_compile_inline
def _score_step(target: Array, state: LaneState) -> tuple[Any, Any]:
    """Return the step's fitness, and whether the prediction is correct. A tie is incorrect."""
    true_output, true_rate = fill_lanes(0), fill_lanes(0)
    other_rate_sum, rank_reward = fill_lanes(0), fill_lanes(1)
    for k in range(len(target)):
        true_output += load_row(target, k) * load_row(state.outputs, MOTOR_COUNT + k)
        true_rate += load_row(target, k) * load_row(state.feedback, MOTOR_COUNT + k)
    for k in range(len(target)):
        is_other_class = 1 - load_row(target, k)
        rank_reward *= 1 - 0.5 * is_other_class * (
            load_row(state.outputs, MOTOR_COUNT + k) >= true_output
        )
        other_rate_sum += is_other_class * load_row(state.feedback, MOTOR_COUNT + k)
    contrast = 0.5 * true_rate + 0.5 - other_rate_sum * (0.5 / (len(target) - 1))
    return 0.5 * rank_reward + 0.5 * contrast, rank_reward >= 1


@_compile_inline
def _steer_to_waypoint(coordinate: float, axis: int, config: TrialConfig, state: LaneState) -> None:
    """Set the motor output of `axis` to the value that moves closest to `coordinate`."""
    offset = coordinate - load_row(state.position, axis)
    output = 0.5 + offset / (config.step_scale_y if axis else config.step_scale_x)
    store_row(state.feedback, axis, output.clip(0, 1))


@_compile_inline
def _update_position(axis: int, config: TrialConfig, state: LaneState) -> None:
    """Move the gaze along `axis` (equations 1 to 6)."""
    step = (load_row(state.feedback, axis) - 0.5) * (
        config.step_scale_y if axis else config.step_scale_x
    )
    position = (load_row(state.position, axis) + step).clip(0, 1)
    store_row(state.position, axis, position)
    if config.feeds_position:
        store_row(state.feedback, axis, position)
