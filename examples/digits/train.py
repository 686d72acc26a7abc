"""Train the digits CNN, and write its Keras file, its two TFLite files and the test samples.

The outputs are committed, so only a change to the network needs this script:

    pip install tensorflow scikit-learn && python examples/digits/train.py
"""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

HERE = Path(__file__).parent


def network() -> keras.Model:
    """A stem, one depthwise-separable residual block and a dense head."""
    layers = keras.layers
    image = keras.Input((8, 8, 1), name="image")
    stem = layers.Conv2D(16, 3, padding="same", activation="relu", name="stem")(image)
    x = layers.DepthwiseConv2D(3, padding="same", activation="relu", name="depthwise")(stem)
    x = layers.Conv2D(16, 1, name="pointwise")(x)
    x = layers.ReLU(name="relu")(layers.Add(name="residual")([stem, x]))
    x = layers.MaxPooling2D(2, name="pool")(x)
    x = layers.Conv2D(32, 3, activation="relu", name="head")(x)
    x = layers.Dense(10, activation="softmax", name="digit")(layers.Flatten(name="flatten")(x))
    return keras.Model(image, x, name="digits")


def converter_for(model: keras.Model) -> tf.lite.TFLiteConverter:
    # A fixed batch keeps shape arithmetic out of the converted file.
    image = keras.Input(batch_shape=(1, 8, 8, 1), name="image")
    return tf.lite.TFLiteConverter.from_keras_model(keras.Model(image, model(image), name="m"))


def to_int8(model: keras.Model, calibration: np.ndarray) -> bytes:
    converter = converter_for(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample[None]] for sample in calibration)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    return converter.convert()


def main() -> None:
    keras.utils.set_random_seed(0)
    tf.config.experimental.enable_op_determinism()
    digits = load_digits()
    images = (digits.images[..., None] / 16).astype(np.float32)
    train_x, test_x, train_y, test_y = train_test_split(
        images, digits.target, test_size=300, random_state=0, stratify=digits.target
    )

    trained = network()
    trained.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    trained.fit(train_x, train_y, epochs=40, batch_size=32, verbose=0)
    print("float accuracy:", trained.evaluate(test_x, test_y, verbose=0)[1])

    model = network()  # A copy without the optimiser's state, which would triple the file.
    model.set_weights(trained.get_weights())
    model.save(HERE / "digits.keras")
    (HERE / "digits_float.tflite").write_bytes(converter_for(model).convert())
    (HERE / "digits_int8.tflite").write_bytes(to_int8(model, train_x[:500]))
    np.save(HERE / "samples_x.npy", test_x)
    np.save(HERE / "samples_y.npy", test_y.astype(np.uint8))


if __name__ == "__main__":
    main()
