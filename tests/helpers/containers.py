"""Edits Ethos-U containers with LiteRT's own schema, and runs them in npuc and in TFLite Micro."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from tflite_micro.python.tflite_micro import runtime

from npuc.runtime import sync
from npuc.simulator.inputs import random_inputs

PLAN = b"OfflineMemoryAllocation"


class _AlignedBuilder(flatbuffers.Builder):
    remainder = 0

    def CreateNumpyVector(self, array):
        self.Prep(16, array.nbytes + self.remainder)
        return super().CreateNumpyVector(array)


class Edited:
    def __init__(self, data):
        self.model = schema.ModelT.InitFromPackedBuf(bytearray(data), 0)
        self.graph = self.model.subgraphs[0]
        self.offsets = self.metadata(PLAN).data.view("<i4")[3:].tolist()

    def metadata(self, name):
        return next(self.model.buffers[x.buffer] for x in self.model.metadata if x.name == name)

    def sections(self):
        codes = self.model.operatorCodes
        return [x for x in self.graph.operators if codes[x.opcodeIndex].customCode == b"ethos-u"]

    def payload(self, section=0):
        """Its words, which may be changed."""
        tensor = self.graph.tensors[self.sections()[section].inputs[0]]
        return self.model.buffers[tensor.buffer].data.view("<u4")

    def tensor(self, size, dtype="INT8", offset=-1):
        tensor = schema.TensorT()
        tensor.shape, tensor.type = [size], getattr(schema.TensorType, dtype)
        self.offsets.insert(len(self.graph.tensors), offset)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def operator(self, kind, inputs, outputs):
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = code.deprecatedBuiltinCode = getattr(schema.BuiltinOperator, kind)
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs, operator.outputs = inputs, outputs
        self.model.operatorCodes.append(code)
        return operator

    def pack(self, misaligned=False):
        if any(x.name == PLAN for x in self.model.metadata):
            words = [0, len(self.model.subgraphs), len(self.offsets), *self.offsets]
            self.metadata(PLAN).data = np.array(words, "<i4").view(np.uint8)
        builder = _AlignedBuilder(0)
        builder.remainder = 4 * misaligned
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


def samples_for(file, count=3):
    with sync.create_runner(file) as runner:
        return [random_inputs(runner.inputs, seed) for seed in range(count)]


def in_npuc(file, samples, **options):
    """The outputs of one run after another."""
    with sync.create_runner(file, **options) as runner:
        return [y.copy() for sample in samples for y in runner.run(sample)]


def in_micro(model, samples):
    interpreter, results = runtime.Interpreter.from_bytes(model, arena_size=1 << 22), []
    outputs = schema.Model.GetRootAs(model).Subgraphs(0).OutputsLength()
    for sample in samples:
        for number, array in enumerate(sample):
            interpreter.set_input(array, number)
        interpreter.invoke()
        results += map(interpreter.get_output, range(outputs))
    return results
