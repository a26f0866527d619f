"""Run TFLite and ONNX models on a fleet of i.MX and Genio boards."""
