"""Exports trained models from Hugging Face to ONNX, each with calibration and test samples.

Run it in an environment of its own, with torch, torchvision, timm, transformers, onnxscript and
scipy. The photos are COCO's, the text is Python's language reference, and the speech is a folder of
WAV files, such as Debian's asterisk-core-sounds-en-wav. No test sample shares a photo, a paragraph
or a recording with a calibration sample.
"""

import argparse
import re
import wave
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import timm
import torch
import transformers
from scipy.signal import resample_poly

PHOTOS = Path(__file__).parents[3] / "shared/data/photos224_x.npy"
SPEECH = "/usr/share/asterisk/sounds/en_US_f_Allison"
TOKENS = 64


class Call(torch.nn.Module):
    def __init__(self, model, function):
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *inputs):
        return self.function(self.model, *inputs)


def save(folder, name, model, calibration, test, outputs, dynamic_axes=None):
    example = tuple(torch.from_numpy(x[:1]) for x in calibration.values())
    names = {"input_names": list(calibration), "output_names": outputs}
    path = folder / f"{name}.onnx"
    torch.onnx.export(
        model.eval(),
        example,
        path,
        opset_version=17,
        dynamo=False,
        dynamic_axes=dynamic_axes,
        **names,
    )
    np.savez(folder / f"{name}.calibration.npz", **calibration)
    np.savez(folder / f"{name}.test.npz", **test)


def photos():
    """Fourteen photos with their mirror images and enlarged centres, and the eight others."""
    pixels = np.load(PHOTOS) / 255
    x = (
        ((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
        .astype("f4")
        .transpose(0, 3, 1, 2)
    )
    centres = torch.nn.functional.interpolate(
        torch.from_numpy(x[:14, :, 32:192, 32:192]), 224, mode="bilinear"
    )
    views = np.stack([x[:14], x[:14, ..., ::-1], centres.numpy()], 1).reshape(-1, *x.shape[1:])
    return {"image": views}, {"image": np.ascontiguousarray(x[14:])}


def paragraphs():
    """Those of prose, shuffled."""
    found = {" ".join(x.split()) for topic in topics.values() for x in topic.split("\n\n")}
    prose = sorted(x for x in found if len(x) > 60 and not re.search(r"[|>=:{}+*]|--", x))
    return np.random.default_rng(0).permutation(prose).tolist()


def classifier(name):
    def export(folder, title, args):
        model = timm.create_model(name, pretrained=True)
        save(folder, title, model, *photos(), ["logits"])

    return export


def dinov2(folder, title, args):
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    save(folder, title, Call(model, lambda m, x: m(x).last_hidden_state), *photos(), ["features"])


def minilm(folder, title, args):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    options = {"padding": "max_length", "truncation": True, "max_length": TOKENS}
    text = paragraphs()
    sides = [dict(tokenizer(x, return_tensors="np", **options)) for x in (text[:64], text[64:128])]
    sides = [
        {key: side[key] for key in ("input_ids", "attention_mask", "token_type_ids")}
        for side in sides
    ]
    model = transformers.AutoModel.from_pretrained(name)
    save(folder, title, Call(model, lambda m, *x: m(*x).last_hidden_state), *sides, ["tokens"])


def whisper(folder, title, args):
    name, clips, sound = "openai/whisper-tiny", [], []
    for path in sorted(Path(args.speech).glob("*.wav")):
        with wave.open(str(path)) as file:
            codes = np.frombuffer(file.readframes(file.getnframes()), "<i2")
            sound.append(resample_poly(codes / 32768, 16000, file.getframerate()))
        if sum(map(len, sound)) > 16000 * (10 + 3 * (len(clips) % 6)):
            clips.append(np.concatenate(sound))
            sound = []
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(name)
    mel = extractor(clips[:12], sampling_rate=16000, return_tensors="np").input_features
    model = transformers.WhisperModel.from_pretrained(name).encoder
    encoder = Call(model, lambda m, x: m(x).last_hidden_state)
    save(folder, title, encoder, {"mel": mel[:8]}, {"mel": mel[8:]}, ["features"])


def smollm2(folder, title, args):
    """With the ports that Optimum gives a decoder. Its samples are text."""
    name = "HuggingFaceTB/SmolLM2-135M"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    config = model.config
    keys = [f"{n}.{side}" for n in range(config.num_hidden_layers) for side in ("key", "value")]

    def step(model, ids, mask, positions, *past):
        cache = transformers.DynamicCache(config=config)
        for layer in range(config.num_hidden_layers):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = model(ids, mask, positions, cache, use_cache=True)
        return result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    shape = 1, config.num_key_value_heads, 5, config.hidden_size // config.num_attention_heads
    inputs = {
        "input_ids": torch.ones(1, 3, dtype=torch.int64),
        "attention_mask": torch.ones(1, 8, dtype=torch.int64),
    }
    inputs["position_ids"] = torch.arange(5, 8)[None]
    inputs |= {f"past_key_values.{key}": torch.zeros(shape) for key in keys}
    outputs = ["logits", *(f"present.{key}" for key in keys)]
    axes = {name: {1: "sequence"} for name in ("input_ids", "position_ids", "logits")}
    axes["attention_mask"] = {1: "total"}
    axes |= {f"past_key_values.{key}": {2: "past"} for key in keys}
    axes |= {f"present.{key}": {2: "total"} for key in keys}
    names = {"input_names": list(inputs), "output_names": outputs, "dynamic_axes": axes}
    path = folder / f"{title}.onnx"
    torch.onnx.export(
        Call(model, step).eval(),
        tuple(inputs.values()),
        path,
        opset_version=17,
        dynamo=False,
        **names,
    )
    transformers.AutoTokenizer.from_pretrained(name).backend_tokenizer.save(
        str(folder / f"{title}.tokenizer.json")
    )
    text = paragraphs()
    for side, part in (("calibration", text[:100]), ("test", text[100:150])):
        (folder / f"{title}.{side}.txt").write_text("\n\n".join(part), encoding="utf-8")


MODELS = {
    "mobilenet_v3_small": classifier("mobilenetv3_small_100.lamb_in1k"),
    "efficientnet_b0": classifier("efficientnet_b0.ra_in1k"),
    "dinov2_small": dinov2,
    "minilm_l6": minilm,
    "whisper_tiny_encoder": whisper,
    "smollm2_135m": smollm2,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--speech", default=SPEECH, help="a folder of 16-bit mono WAV files")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for title in args.only:
        with torch.no_grad():
            MODELS[title](args.folder, title, args)


if __name__ == "__main__":
    main()
