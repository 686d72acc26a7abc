"""Compile the digits CNN for both chips, and classify the test samples on the simulator."""

from pathlib import Path

import numpy as np

from npuc.compiler import compile
from npuc.runtime import estimate, sync

HERE = Path(__file__).parent


def main() -> None:
    images, labels = np.load(HERE / "samples_x.npy"), np.load(HERE / "samples_y.npy")
    print(f"digits_int8.tflite on {len(labels)} held-out images")
    print("`on chip` is predicted for the vendor's compiler. The columns after it are simulated,")
    print("for npuc's own schedule, which no chip has run.\n")
    print(
        f"{'target':12}{'accuracy':>9}{'on chip':>11}{'mean error':>12}"
        f"{'cycles':>11}{'latency':>11}{'RAM':>10}{'constants':>11}"
    )
    for target in ("warboy-2pe", "warboy", "axon"):
        program = compile(HERE / "digits_int8.tflite", target_npu=target)
        with sync.create_runner(program) as runner:
            (port,) = runner.inputs
            codes = np.clip(np.round(images / port.scale) + port.zero_point, -128, 127)
            guesses = [runner.run([image[None]])[0].argmax() for image in codes.astype(np.int8)]
        figures = estimate(HERE / "digits_int8.tflite", target_npu=target)
        print(
            f"{target:12}{np.mean(guesses == labels):9.1%}{figures.on_chip_us:8.1f} us"
            f"{figures.on_chip_accuracy.mean_error:12.1%}{figures.cycles:11,}"
            f"{figures.latency_us:8.1f} us{figures.peak_activation_bytes:8,} B"
            f"{figures.constant_bytes:9,} B"
        )


if __name__ == "__main__":
    main()
