"""NVIDIA's client, in each of its three ways."""

import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import np_to_triton_dtype

WAYS = ("json", "binary", "grpc")


class Client:
    def __init__(self, server, way):
        self.way = way
        self.library = tritonclient.grpc if way == "grpc" else tritonclient.http
        self.triton = self.library.InferenceServerClient(
            server.grpc if way == "grpc" else server.http
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.triton.close()

    def infer(self, model, arrays, output=None, **options):
        """`arrays` are by name. With `output`, only that array is asked for, and returned."""
        form = {"binary_data": False} if self.way == "json" else {}
        inputs = [
            self.library.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(
                x, **form
            )
            for name, x in arrays.items()
        ]
        outputs = output and [self.library.InferRequestedOutput(output, **form)]
        result = self.triton.infer(model, inputs, outputs=outputs, **options)
        return result.as_numpy(output) if output else result
