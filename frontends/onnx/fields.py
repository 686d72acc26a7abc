"""What the reader does with each field of an ONNX file, and what operators may leave unread.

The tests compare these tables with the installed onnx. A node with an attribute or an input that
its converter did not look at, and that is not listed here, becomes a foreign operator.
"""

NEWEST_OPSET = 29
"""The converters follow the operators' definitions up to here. A later definition is foreign."""

HONOURED = {
    "ModelProto": "ir_version opset_import graph functions",
    "OperatorSetIdProto": "domain version",
    "GraphProto": "node initializer sparse_initializer input output",
    "NodeProto": "input output name op_type domain overload attribute",
    "AttributeProto": "name ref_attr_name type f i s t g sparse_tensor tp floats ints strings "
    "tensors graphs sparse_tensors type_protos",
    "FunctionProto": "name domain overload input output attribute_proto node opset_import",
    "TensorProto": "name dims data_type raw_data float_data double_data int32_data int64_data "
    "uint64_data string_data data_location external_data",
    "StringStringEntryProto": "key value",
    "SparseTensorProto": "values indices dims",
    "ValueInfoProto": "name type",
    "TypeProto": "tensor_type",
    "TypeProto.Tensor": "elem_type shape",
    "TensorShapeProto": "dim",
    "TensorShapeProto.Dimension": "dim_value dim_param",
}
"""Fields by message. What a foreign operator holds goes to onnxruntime whole."""

REFUSED = {
    "TensorProto": "segment",
    "TypeProto": "sequence_type map_type optional_type sparse_tensor_type opaque_type",
}
"""A segment unless it is the whole tensor, and these types in a model's input."""

_DESCRIBES = "it only describes the model"
_SPREADS = "it spreads the same computation over devices"
HARMLESS_FIELDS = {
    "doc_string": _DESCRIBES,
    "metadata_props": _DESCRIBES,
    "denotation": _DESCRIBES,
    "value_info": "types and shapes follow from the inputs",
    "ModelProto.producer_name": _DESCRIBES,
    "ModelProto.producer_version": _DESCRIBES,
    "ModelProto.domain": _DESCRIBES,
    "ModelProto.model_version": _DESCRIBES,
    "ModelProto.training_info": "inference runs the main graph with its stored weights",
    "ModelProto.configuration": _SPREADS,
    "NodeProto.device_configurations": _SPREADS,
    "GraphProto.name": _DESCRIBES,
    "GraphProto.quantization_annotation": "only operators quantise, and they name their scales",
    "FunctionProto.attribute": "it only declares the names that the nodes refer to",
}
"""With the reason. A name without a message stands for that field of every message."""

_FLOAT8 = "it applies only to types of 8 bits or fewer with an exponent, which are foreign"
_STASH = "it sets the precision of intermediate values, and npuc keeps at least float32"
_PLAIN_GATES = "the default activations have no coefficients, and others are foreign"
_CUBIC = "it applies only to cubic and antialiased resizes, which are foreign"
_CROP = "it applies only to tf_crop_and_resize, which is foreign"
_TRAINING = "it applies only to training, which is foreign"
HARMLESS_OPERANDS: dict[str, dict[str | int, str]] = {
    "BatchNormalization": {"momentum": _TRAINING},
    "Cast": {"saturate": _FLOAT8, "round_mode": _FLOAT8},
    "CastLike": {"saturate": _FLOAT8, "round_mode": _FLOAT8},
    "Constant": dict.fromkeys(
        ("value_string", "value_strings", "sparse_value"),
        "a Constant has one attribute: strings are foreign, and sparse values are dense by then",
    ),
    "Dropout": {"ratio": _TRAINING, "seed": _TRAINING, 1: _TRAINING},
    "GRU": {"activation_alpha": _PLAIN_GATES, "activation_beta": _PLAIN_GATES},
    "GroupNormalization": {"stash_type": _STASH},
    "LSTM": {"activation_alpha": _PLAIN_GATES, "activation_beta": _PLAIN_GATES},
    "MaxPool": {"storage_order": "it applies only to the indices, which are foreign"},
    "QuantizeLinear": {"saturate": _FLOAT8},
    "Range": {"stash_type": _STASH},
    "Resize": {"cubic_coeff_a": _CUBIC, "exclude_outside": _CUBIC, "extrapolation_value": _CROP}
    | {1: _CROP},
    "TopK": {"sorted": "without it any order is right, so the sorted one is too"},
}
"""Attributes by name and inputs by position, with the reason."""
