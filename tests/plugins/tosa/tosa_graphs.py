"""Writes small graphs with Arm's serializer, as another producer would."""

import numpy as np
import tosa_serializer as ts

STORED = {"BOOL": bool, "INT4": np.int8, "INT48": np.int64, "SHAPE": np.int64, "FP16": np.float16, "FP32": np.float32}
PROPAGATE, IGNORE = ts.NanPropagationMode.PROPAGATE, ts.NanPropagationMode.IGNORE
SINGLE, DOUBLE = ts.RoundingMode.SINGLE_ROUND, ts.RoundingMode.DOUBLE_ROUND


def stored(kind):
    return np.dtype(STORED.get(kind, kind.lower()))


def code(kind):
    return getattr(ts.DType, kind)


class Graph:
    def __init__(self, version=(1, 0, 0, False)):
        self.serializer = ts.TosaSerializer("", ts.ConstMode.EMBED, *version)
        self.block = self.serializer.currRegion.currBasicBlock
        self.random = np.random.default_rng(0)
        self.inputs = []
        self.last = None

    def draw(self, kind, shape, low=None, high=None):
        if kind.startswith("FP"):
            return self.random.uniform(-3 if low is None else low, high or 3, shape).astype(stored(kind))
        limit = {"BOOL": 1, "INT4": 7, "INT8": 127, "INT16": 32767}.get(kind, 2**29)
        lowest = {"BOOL": 0, "INT4": -7}.get(kind, -limit - 1) if low is None else low
        return self.random.integers(lowest, limit if high is None else high, shape, endpoint=True).astype(stored(kind))

    def input(self, kind, shape, low=None, high=None, values=None):
        name = f"input_{len(self.inputs)}"
        self.inputs.append(self.draw(kind, shape, low, high) if values is None else np.array(values, stored(kind)))
        self.block.addTensor(name, list(shape), code(kind))
        self.block.addInput(name)
        return name

    def constant(self, kind, values):
        values = np.array(values, stored(kind))
        return self.serializer.addConst(list(values.shape), code(kind), values.flatten()).name

    def weights(self, kind, shape, low=None, high=None):
        return self.constant(kind, self.draw(kind, shape, low, high))

    def sizes(self, *numbers):
        return self.constant("SHAPE", numbers)

    def add(self, operator, inputs, kind, shape, *attributes):
        table = ts.TosaSerializerAttribute()
        table.setAttribute(getattr(ts.Op, operator), *attributes)
        self.last = self.serializer.addIntermediate(list(shape), code(kind)).name
        self.serializer.addOperator(getattr(ts.Op, operator), inputs, [self.last], table)
        if kind == "INT48":
            # The reference model cannot return it.
            factors = [self.constant("INT16", [16384]), self.constant("INT8", [16])]
            zeros = [self.constant("INT48", [0]), self.constant("INT32", [0])]
            self.add("RESCALE", [self.last, *factors, *zeros], "INT32", shape, False, SINGLE, False, False, False)
        return self.last

    def save(self, folder):
        """Returns the arguments of `ferrule run`."""
        self.block.addOutput(self.last)
        (folder / "graph.tosa").write_bytes(self.serializer.serialize())
        arguments = [folder / "graph.tosa"]
        for index, array in enumerate(self.inputs):
            np.save(folder / f"input_{index}.npy", array)
            arguments += ["-i", folder / f"input_{index}.npy"]
        return arguments
