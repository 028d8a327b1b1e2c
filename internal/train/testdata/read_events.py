"""Prints the scalars that TensorBoard finds in a folder, as JSON."""

import json
import sys

from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.util import tensor_util

events = plugin_event_accumulator.EventAccumulator(sys.argv[1]).Reload()
scalars = {
    tag: [[event.step, tensor_util.make_ndarray(event.tensor_proto).item()] for event in events.Tensors(tag)]
    for tag in events.PluginTagToContent("scalars")
}
json.dump(scalars, sys.stdout, sort_keys=True)
