"""One job of a build file: every variant compiled, tested and written."""

import io
import warnings
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from functools import cached_property
from math import log2
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...dialects import graph
from ...dialects.structure import ops_of
from ...isa.enf import read_enf
from ...isa.program import Port
from ...kernels import Array
from ...runtime import sync
from ...runtime.c import refusal
from ...runtime.on_chip import OnChip, predict
from ...support.errors import NpucError, NpucWarning
from ...support.text import short_name
from . import headers, models, results
from .advisories import ineffective_settings, vendor_rejections
from .data import TestSet, load_test_set
from .handlers import call_handler, load_handler
from .layers import layer_models
from .log import BuildError, Code, JobLog, error_code
from .model_source import MEMORIES, ModelSource
from .output_order import with_outputs_in
from .results import VariantResult
from .scoring import Score, compare_with_litert, probabilities, real_values, run_samples, score
from .settings import Settings
from .variants import Variant


class Job:
    """Collects the job's files, which are written only if every variant has succeeded."""

    def __init__(self, settings: Settings, log: JobLog) -> None:
        self.settings, self.log, self.target = settings, log, settings.target_npu
        self.files: dict[str, bytes | str] = {}
        """By path in the workspace."""
        self.floats = models.float_graph(settings)
        self.model = models.quantised_model(settings, self.floats, log)
        self.module, self.output_orders = models.read_graph(settings, self.model, log)
        self.stateful = models.is_stateful(self.module)
        inputs = list(ops_of(self.module, graph.InputOp))
        if not 1 <= len(inputs) <= (1 if settings.test_data else 2):
            rule = "a header takes one or two, and test_data only one"
            raise BuildError(Code.UNSUPPORTED, f"the model has {len(inputs)} inputs; {rule}")
        if settings.user_handle_accuracy_results and settings.test_data:
            load_handler(settings, settings.user_handle_accuracy_results)
        self.input = inputs[0].tensor
        if self.input.dtype.startswith("float"):
            advice = "to quantise the model, give it as float_model, with train_data"
            raise BuildError(Code.UNSUPPORTED, f"the model computes on floats; {advice}")
        self.tests = load_test_set(settings, self.input, log)
        self.outputs_by_choice: dict[tuple[bool, bool, bool], tuple[Array, Port]] = {}
        self.predictions: dict[tuple[bool, bool], OnChip] = {}

    def run(self, variants: list[Variant]) -> list[VariantResult]:
        settings, stem = self.settings, headers.file_stem(self.settings.model_name.lower())
        found = [self._build(variant, variants) for variant in variants]
        for notice in ineffective_settings(settings, variants):
            self.log.add("warn", notice)
        for objection in vendor_rejections(models.graph_text(self.module), self.target):
            self.log.add("warn", objection, Code.UNSUPPORTED)
        figures, best = results.as_yaml(found)
        self.files[f"intermediate/{stem}variants_result_.yml"] = figures
        self.files[f"intermediate/{stem}compare_variants_result_.yml"] = best
        if settings.tflite_model is None:
            self.files[f"outputs/{settings.model_name}.tflite"] = self.model
        if settings.get_quantized_data and self.tests:
            np.save(content := io.BytesIO(), self.tests.codes.reshape(-1, *self.input.shape[1:]))
            self.files[f"outputs/{settings.model_name}_q_data.npy"] = content.getvalue()
        return found

    def _build(self, variant: Variant, variants: list[Variant]) -> VariantResult:
        settings, stem = self.settings, headers.file_stem(variant.name)
        exact = models.variant_graph(self.module, variant, settings, self.log)
        module = models.with_normalized_scales(exact) if variant.normalize_scaleshift else exact
        order = self.output_orders[variant.skip_softmax_op]
        limit = settings.memory_limit or None
        enf = models.compile_variant(with_outputs_in(order, module), variant, self.target, limit)
        program = read_enf(enf)
        if why := refusal(program):
            raise BuildError(Code.UNSUPPORTED, why)
        if len(program.outputs) > 255:
            raise BuildError(Code.UNSUPPORTED, "the model has more than 255 outputs")
        if others := sorted({x.memory for x in program.footprints} - set(MEMORIES)):
            raise BuildError(Code.UNSUPPORTED, f"the C runtime has no memory {others[0]!r}")
        source = ModelSource(
            variant.name, program, variant.transpose_kernel, variant.uses_psum_buffer
        )
        for port in (*program.inputs, *program.outputs):
            if not source.has_pointer(port):
                advice = "so its pointer is NULL; give the inference call your own buffer"
                self.log.add("warn", f"{variant.name}: {port.name} is not planar, {advice}")
        runner = sync.private_runner(enf)
        interlayer, _, state = source.sizes.values()
        result = VariantResult(
            variant.name,
            runner.estimate().cycles,
            source.flash_bytes,
            interlayer,
            source.psum_bytes,
            state,
            **self._on_chip(exact, variant),
        )
        self.log.add("info", f"{variant.name} needs an interlayer buffer of {interlayer:,} bytes")
        for key, size, code in (
            ("interlayer_buffer_size", interlayer, Code.INTERLAYER_BUFFER),
            ("psum_buffer_size", source.psum_bytes, Code.PSUM_BUFFER),
        ):
            if size > (most := getattr(settings, key)):
                problem = f"{variant.name} needs {size:,} bytes, above the {key} of {most:,}"
                self.log.add("error", problem, code)
        self._note_order(order, program.outputs)
        names = self._class_names(program.outputs[order.index(0)])
        self.files[f"outputs/{stem}.h"] = headers.model_header(source, names)
        self.files[f"intermediate/{stem}.enf"] = enf
        if self.tests is None:
            return result
        self._write_vectors(source, module, variant, runner, self.tests)
        return self._evaluate(result, module, variant, variants, self.tests)

    def _on_chip(self, module: ModuleOp, variant: Variant) -> Mapping[str, Any]:
        if variant.transpose_kernel:
            return {
                "on_chip_error": "no prediction for a transposed model",
                "vendor_working_bytes": models.transposed_vendor_bytes(module, self.target),
            }
        key = variant.skip_softmax_op, variant.disable_op_quantization
        if key not in self.predictions:
            self.predictions[key] = predict(models.graph_text(module), {"target_npu": self.target})
        return self.predictions[key]

    def _note_order(self, order: list[int], ports: Sequence[Port]) -> None:
        if order == sorted(order):
            return
        names = ", ".join(short_name(port.name, 60) for port in ports)
        notice = f"as with the vendor's tool, outputs are in the order of their layers: {names}"
        if order[0] and (self.settings.test_labels or self.settings.classification_labels):
            notice += (
                f"; labels and accuracy are those of the model's first, which is output "
                f"{order.index(0)} there, and nrf_axon_nn_get_classification reads output 0"
            )
        self.log.add("warn", notice)

    def _class_names(self, port: Port) -> tuple[str, ...]:
        names, classes = self.settings.classification_labels, int(np.prod(port.shape))
        if names and len(names) != classes and (len(names), classes) != (2, 1):
            self.log.add(
                "warn", f"there are {len(names)} classification_labels for {classes} outputs"
            )
        if names or not self.settings.test_labels:
            return names
        return tuple(f"label_x{number}" for number in range(classes))

    def _write_vectors(
        self,
        source: ModelSource,
        module: ModuleOp,
        variant: Variant,
        runner: sync.Runner,
        tests: TestSet,
    ) -> None:
        samples = tests.codes[: self.settings.header_file_test_vector_cnt]
        if not len(samples):
            return
        vectors = [
            (source.packed(runner.inputs, [x]), source.packed(runner.outputs, runner.run(x)))
            for x in samples
        ]
        layers: list[headers.LayerTest] = []
        # A warning about a single layer would read as one about the whole model.
        with warnings.catch_warnings(action="ignore", category=NpucWarning):
            excerpts = layer_models(module, variant, self.target, samples[0])
        for number, (title, program, inputs, outputs) in enumerate(excerpts):
            layer = ModelSource(
                f"{variant.name}_layer_{number}", program, variant.transpose_kernel, False
            )
            taken = [
                layer.packed([port], [x]) for port, x in zip(program.inputs, inputs, strict=True)
            ]
            given = layer.packed(program.outputs, outputs)
            layers.append(headers.LayerTest(title, layer, taken, given))
        for name, text in headers.vector_headers(source, vectors, layers).items():
            self.files[f"outputs/{name}"] = text

    def _outputs(self, module: ModuleOp, variant: Variant, tests: TestSet) -> tuple[Array, Port]:
        """The outputs for the test set, cached by the variant keys that can change them."""
        key = variant.skip_softmax_op, variant.disable_op_quantization, variant.normalize_scaleshift
        if key not in self.outputs_by_choice:
            with error_code(Code.COMPILER):
                self.outputs_by_choice[key] = run_samples(
                    models.graph_text(module), self.target, tests.codes, variant.name, self.stateful
                )
            if self.settings.perform_bit_comparison and not any(key[:2]):
                signature = self.settings.tflite_model and self.settings.signature
                ours = list(self.outputs_by_choice[key][0])
                differences = compare_with_litert(self.model, signature, tests.codes, ours)
                self.log.add("info", f"{variant.name}: {differences}")
        return self.outputs_by_choice[key]

    def _evaluate(
        self,
        result: VariantResult,
        module: ModuleOp,
        variant: Variant,
        variants: list[Variant],
        tests: TestSet,
    ) -> VariantResult:
        settings, stem = self.settings, headers.file_stem(variant.name)
        outputs, port = self._outputs(module, variant, tests)
        reals = real_values(outputs, port)
        scored = self._score(reals, module, tests.labels)
        table = results.answers_csv(tests, scored.predictions, outputs, self._class_names(port))
        self.files[f"outputs/{stem}test_inference_labels_.csv"] = table
        result, report = replace(result, samples=len(outputs)), ""
        if settings.user_handle_accuracy_results:
            report = self._score_by_handler(variant, variants, tests, outputs, port)
        elif tests.labels is not None:
            if tests.labels.max() >= max(outputs.shape[1], 2):
                problem = (
                    f"a label is {tests.labels.max()}, and the model has {outputs.shape[1]} classes"
                )
                raise BuildError(Code.LABELS_FORMAT, f"{settings.test_labels}: {problem}")
            plain, full = score(reals, tests.labels).accuracy, self._float_accuracy
            result = replace(
                result,
                correct=scored.correct,
                inconclusive=len(outputs) - scored.conclusive,
                accuracy=scored.accuracy,
                precision=scored.precision,
                quantization_loss=1 - plain / full if full else None,
            )
            report = f"{scored.correct:,} of {len(outputs):,} correct"
            report += f", {result.inconclusive:,} inconclusive"
            report += f"; the float model's accuracy is {full:.2%}" if full is not None else ""
        if report:
            self.log.add("info", f"{variant.name}: {report}")
            self.files[f"intermediate/{stem}accuracy_results_.txt"] = f"{report}\n"
        return result

    def _score(self, reals: Array, module: ModuleOp, labels: Array | None) -> Score:
        thresholds = self.settings.precision_threshold, self.settings.precision_margin
        if not any(thresholds):
            return score(reals, labels)
        if not (softmax := models.last_softmax(self.module)):
            need = "a model that ends in a softmax"
            self.log.add("warn", f"precision_threshold and precision_margin need {need}")
            return score(reals, labels)
        if not models.last_softmax(module):
            reals = probabilities(reals, softmax.x.shape[-1], softmax.beta)
        return score(reals, labels, *thresholds)

    def _score_by_handler(
        self, variant: Variant, variants: list[Variant], tests: TestSet, outputs: Array, port: Port
    ) -> str:
        name = self.settings.user_handle_accuracy_results
        settings = self.settings.written | vars(self.settings) | asdict(variant)
        settings["test_vectors"] = list(tests.indices)
        if variant.disable_op_quantization:
            settings["op_radix"] = round(-log2(port.scale or 1))
        by_name = {other.name: other for other in variants}
        data, labels = deepcopy(tests.whole)
        arguments = settings, data, labels, outputs.copy(), port.shape, by_name, variant.name
        returned = call_handler(self.settings, name, *arguments)
        if not isinstance(returned, tuple | list) or len(cast("Any", returned)) != 2:
            raise BuildError(Code.HANDLER, f"the handler {name} must return a status and a text")
        status, text = cast("Any", returned)
        if status is False or (isinstance(status, int | np.integer) and status < 0):
            raise BuildError(Code.GENERIC, f"the handler {name} gave the status {status}: {text}")
        self.log.tell(f"{variant.name}: {text}")
        return str(text)

    @cached_property
    def _float_accuracy(self) -> float | None:
        if self.floats is None or self.tests is None:
            return None
        reals, title = self.tests.reals, "the float model"
        try:
            outputs, port = run_samples(self.floats, self.target, reals, title, self.stateful)
        except (NpucError, ValueError) as error:
            problem = f"float_model does not take test_data: {error}"
            raise BuildError(Code.PREPROCESSING, problem) from None
        return score(real_values(outputs, port), self.tests.labels).accuracy
