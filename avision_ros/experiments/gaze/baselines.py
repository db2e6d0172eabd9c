"""Reference implementations of the fitness function, to benchmark and verify the kernel."""

import numpy as np

from avision_ros.gaze.descriptors import describe_image
from avision_ros.gaze.network import MOTOR_COUNT, Network
from avision_ros.gaze.task import Task, Trials
from avision_ros.records import Array


def compute_torch_fitness(
    task: Task, networks: Network, trials: Trials, steps: int, noise: float
) -> Array:
    """Compute each network's fitness from `task.table`, batched over networks and trials.

    As in the kernel, all networks share the same noise, which avoids most random number generation.
    """
    import torch

    gain, bias, weights, hidden_bias, initial, leak, readout, output_bias = (
        torch.tensor(part, dtype=torch.float32).mT
        if part.ndim == 3
        else torch.tensor(part)[:, None]
        for part in networks
    )
    _, row_count, column_count, width = task.table.shape
    table, class_count = torch.from_numpy(task.table).view(-1, width), len(task.labels)
    first_cell = torch.tensor(trials.scenes * row_count * column_count)
    targets = torch.eye(class_count)[task.classes[trials.scenes]]
    last_cell, step_scale = (
        torch.tensor([column_count - 1, row_count - 1]),
        torch.tensor(task.motion.step_scale),
    )
    position = torch.tensor(trials.starts).repeat(len(gain), 1, 1)
    inputs = torch.zeros(len(gain), len(targets), gain.shape[-1])
    visual_inputs, motors, class_outputs = inputs.split(
        [task.feature_count, MOTOR_COUNT, class_count], dim=-1
    )
    motors.copy_(position if task.motion.feeds_position else torch.tensor(0.5))
    input_weights, recurrent_weights = weights.split([gain.shape[-1], leak.shape[-1]], dim=1)
    potentials = initial.repeat(1, len(targets), 1)
    rates, fitness = (potentials + hidden_bias).sigmoid(), torch.zeros(len(gain))
    for step in range(steps):
        column, row = (position * last_cell + 0.5).long().unbind(-1)
        entries = table.index_select(0, (first_cell + row * column_count + column).view(-1))
        visual_inputs.copy_(entries[:, : task.feature_count].view(visual_inputs.shape)).mul_(
            1 / 255
        )
        inputs += (2 * torch.rand(inputs.shape[1:]) - 1) * noise
        net_input = (inputs.mul_(gain).add_(bias).sigmoid_() @ input_weights).baddbmm_(
            rates, recurrent_weights
        )
        rates = (potentials.lerp_(net_input, leak) + hidden_bias).sigmoid_()
        motor_outputs, class_logits = output_bias.baddbmm(rates, readout).split(
            [MOTOR_COUNT, class_count], dim=-1
        )
        class_outputs.copy_(class_logits.sigmoid())
        motor_outputs = motor_outputs.sigmoid()
        position = position.addcmul_(motor_outputs - 0.5, step_scale).clamp_(0, 1)
        motors.copy_(position if task.motion.feeds_position else motor_outputs)
        if step >= steps // 2:
            rank = (class_logits >= (class_logits * targets).sum(-1, keepdim=True)).sum(-1) - 1
            contrast = (class_outputs * (targets - (1 - targets) / (class_count - 1))).sum(
                -1
            ) / 2 + 0.5
            fitness += (torch.exp2(-rank.float()) + contrast).mean(-1) / 2
    return fitness.numpy() / (steps - steps // 2)


def compute_loop_fitness(
    task: Task,
    network: Network,
    image: Array,
    class_index: int,
    start: Array,
    steps: int,
    noise: float,
) -> float:
    """Compute one trial's fitness on a grey `image`, describing the window at every step."""
    motion, class_count, rng = task.motion, len(task.labels), np.random.default_rng(0)
    position, potentials, fitness = start, network.initial, 0.0
    feedback = np.r_[position if motion.feeds_position else (0.5, 0.5), np.zeros(class_count)]
    for step in range(steps):
        left, top = np.rint(motion.to_point(position)).astype(int)
        window = image[top : top + motion.window, left : left + motion.window]
        inputs = np.r_[describe_image(window, task.descriptor) / 255, feedback]
        inputs = (
            network.gain * (inputs + rng.uniform(-noise, noise, len(inputs))) + network.input_bias
        )
        net_input = network.weights @ _compute_logistic(
            np.r_[inputs, potentials + network.hidden_bias]
        )
        potentials = potentials + network.leak * (net_input - potentials)
        feedback = _compute_logistic(
            network.readout @ _compute_logistic(potentials + network.hidden_bias)
            + network.output_bias
        )
        position = (position + (feedback[:MOTOR_COUNT] - 0.5) * motion.step_scale).clip(0, 1)
        if motion.feeds_position:
            feedback[:MOTOR_COUNT] = position
        if step >= steps // 2:
            true_output, other_outputs = (
                feedback[MOTOR_COUNT + class_index],
                np.delete(feedback[MOTOR_COUNT:], class_index),
            )
            contrast = 0.5 * true_output + np.sum(1 - other_outputs) * 0.5 / (class_count - 1)
            fitness += 0.5 * 2.0 ** -np.sum(other_outputs >= true_output) + 0.5 * contrast
    return fitness / (steps - steps // 2)


def _compute_logistic(x: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(x / 2)
