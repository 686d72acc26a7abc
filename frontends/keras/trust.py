"""What in a Keras file or a SavedModel would run code or touch files if it were loaded.

Each search reads the file as data, and yields a description of each such thing. Keras's own safe
mode is not enough: Keras 2 ignores it for .h5 files, and lets a file name any Python function.
"""

import builtins
import importlib
import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import IO, Any, cast

_LAYERS_WITH_CODE = ("TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer", "ClassMethod")
_KERAS_CLASSES = re.compile(
    r"(tf_)?keras(_hub|_cv|_nlp)?(\.|$)|tensorflow\.python\.ops\.init_ops(_v2)?$"
)
_KERAS_FUNCTIONS = re.compile(
    r"(tf_)?keras(\.src)?\.(activations|backend|losses|metrics|ops)(\.|$)"
)
_TENSOR_FUNCTIONS = re.compile(
    r"tensorflow\.python\.ops\.(gen_)?(array|bincount|bitwise|check|clip|embedding|image|linalg"
    r"|manip|math|nn|random|signal|sort|special_math|spectral|stateless_random|tensor_getitem)"
    r"|tensorflow\.python\.framework\.tensor_conversion"
)
_HARMLESS_STATE = re.compile(
    r"Var|(Assign|Read|Temporary).*Variable|Resource|DestroyResource|DisableCopyOnRead|Mutex"
    r"|ConsumeMutex|If|While|Case|StatefulPartitionedCall|Assert|CheckNumerics|TensorArray|Stack"
    r"|Random|Rng|Stateful|Stateless|(Parameterized)?TruncatedNormal|Multinomial|CudnnRNN|Empty"
    r"|DeviceIndex|DeepCopy|GuaranteeConst|.*HashTable|LookupTable|InitializeTableV2"
)
"""TensorFlow marks most operators with an effect as stateful. These keep theirs in memory."""
_PATH_ARGUMENT = re.compile(r"file|path|prefix|dir$|url|region|address")


def _touches_files(operator: str) -> bool:
    """Or runs Python, or uses the network. False for a name that is no operator's."""
    registry: Any = importlib.import_module("tensorflow.python.framework.op_def_registry")
    if (definition := registry.get(operator)) is None:
        return False
    if definition.is_stateful:
        return not _HARMLESS_STATE.match(operator)
    arguments = (x.name for x in (*definition.input_arg, *definition.attr))
    named = operator in ("PyFuncStateless", "MatchingFiles")
    return named or any(map(_PATH_ARGUMENT.search, arguments))


def _operator_threats(operators: Iterable[str]) -> Iterator[str]:
    for operator in filter(_touches_files, sorted(operators)):
        yield f"the operator {operator} can touch files or run code"


def h5_threats(source: str | IO[bytes]) -> Iterator[str]:
    h5py: Any = importlib.import_module("h5py")
    with h5py.File(source, "r") as file:

        def outside(name: str, link: object) -> str | None:
            if isinstance(link, h5py.HardLink) and isinstance(data := file[name], h5py.Dataset):
                return name if data.external or data.is_virtual else None
            return name if isinstance(link, h5py.ExternalLink) else None

        if name := file.visititems_links(outside):
            yield f"its entry {name!r} is stored in another file"
        yield from _config_threats(json.loads(file.attrs.get("model_config", "{}")))


def archive_threats(source: str) -> Iterator[str]:
    with zipfile.ZipFile(source) as archive:
        for name in archive.namelist():
            if name.endswith(".npz"):
                yield f"its member {name!r} may hold pickled code"
            elif name.endswith(".h5"):
                yield from h5_threats(io.BytesIO(archive.read(name)))
        # How the model was trained is not loaded, though it is for a model inside it.
        yield from _config_threats(json.loads(archive.read("config.json")) | {"compile_config": {}})


def _config_threats(config: object) -> Iterator[str]:
    if isinstance(config, dict):
        entry = cast("dict[str, Any]", config)
        yield from _entry_threats(entry)
        config = list(entry.values())
    if isinstance(config, list):
        for item in cast("list[object]", config):
            yield from _config_threats(item)


def _entry_threats(entry: dict[str, Any]) -> Iterator[str]:
    """Of one serialised layer, function or other object."""
    kind, config = str(entry.get("class_name")), entry.get("config")
    fields = cast("dict[str, Any]", config) if isinstance(config, dict) else {}
    layer = f"the layer {fields.get('name')!r}"
    forms = fields.get("function_type"), fields.get("output_shape_type")
    if kind == "__lambda__" or "lambda" in forms:
        yield "a Lambda layer holds Python code"
    if kind.rpartition(">")[2] in _LAYERS_WITH_CODE:
        yield f"{layer} is a {kind}, which runs code"
    if isinstance(fields.get("vocabulary"), str):
        yield f"{layer} reads its vocabulary from a file"
    if isinstance(node := fields.get("node_def"), dict):  # A TensorFlowOpLayer.
        yield from _operator_threats([str(cast("dict[str, Any]", node).get("op"))])
    symbol = fields.get("function")
    if "OpLambda" in kind and not _is_tensor_function(str(symbol)):
        yield f"{layer} calls tf.{symbol}, which can touch files or run code"
    if (module := entry.get("module")) and "class_name" in entry:
        own = entry.get("config") if kind == "function" else kind
        for name in (own, entry.get("registered_name")):
            if isinstance(name, str) and name != "function" and _is_foreign_code(module, name):
                yield f"it names the Python code {module}.{name}"


def _is_foreign_code(module: str, name: str) -> bool:
    """Anything but Keras's classes and functions on tensors, and TensorFlow's initialisers."""
    if module == "builtins":  # How Keras writes a function that it looks up by name alone.
        return hasattr(builtins, name.partition(".")[0])
    is_class = name.rpartition(">")[2][:1].isupper()
    return "." in name or not (_KERAS_CLASSES if is_class else _KERAS_FUNCTIONS).match(module)


def _is_tensor_function(symbol: str) -> bool:
    tf = importlib.import_module("tensorflow")
    function = reduce(lambda owner, name: getattr(owner, name, None), symbol.split("."), tf)
    known = _TENSOR_FUNCTIONS.match(getattr(function, "__module__", ""))
    dispatched = hasattr(function, "_tf_fallback_dispatchers")  # Only these become layers.
    return bool(known) and dispatched and not _touches_files(symbol.rpartition(".")[2])


def saved_model_threats(source: str) -> Iterator[str]:
    """Every SavedModel has operators that save it, but neither loading nor inference runs them."""
    loader: Any = importlib.import_module("tensorflow.python.saved_model.loader_impl")
    for meta in loader.parse_saved_model(source).meta_graphs:
        ports = [x for s in meta.signature_def.values() for x in s.outputs.values()]
        tensors = [x for port in ports for x in _tensor_names(port)]
        tensors += [x for group in meta.collection_def.values() for x in group.node_list.value]
        functions = list(meta.object_graph_def.concrete_functions)
        restoring = _reached(meta.graph_def, [meta.saver_def.restore_op_name], [])
        restoring -= {"RestoreV2"}
        yield from _operator_threats(_reached(meta.graph_def, tensors, functions) | restoring)


def _tensor_names(port: Any) -> list[str]:
    parts = [x for part in port.composite_tensor.components for x in _tensor_names(part)]
    return [port.name, *(value for _, value in port.coo_sparse.ListFields()), *parts]


def _reached(graph: Any, tensors: list[str], functions: list[str]) -> set[str]:
    """The operators that run to give `tensors`, or in `functions`."""
    nodes = {node.name: node for node in graph.node}
    bodies = {x.signature.name: x.node_def for x in graph.library.function}
    operators: set[str] = set()
    while tensors or functions:
        if tensors:
            node = nodes.pop(tensors.pop().lstrip("^").partition(":")[0], None)
            found = [] if node is None else [node]
            tensors += [name for x in found for name in x.input]
        else:
            found = bodies.pop(functions.pop(), [])
        for node in found:
            operators.add(node.op)
            called = (f.name for x in node.attr.values() for f in (x.func, *x.list.func))
            functions += [node.op, *called]
    return operators
