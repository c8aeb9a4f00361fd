"""An adapter as a user might write it, which loads ONNX Runtime before anything of ours."""

import onnxruntime  # isort: skip

from tools.backends.worker import Backend


class Probe(Backend):
    packages = ("onnxruntime",)
    modes = (onnxruntime.get_device(),)
