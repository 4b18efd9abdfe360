"""ONNX Runtime, on one thread so that it leaves the other core to the other tests."""

import onnxruntime


def run_onnx(model, arrays):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    return session.run(None, {entry.name: x for entry, x in zip(session.get_inputs(), arrays, strict=True)})
