"""The short script that people copy to a board: warm up, time one inference, save a picture."""

import sys
import time

import numpy as np
from PIL import Image, ImageDraw
from tflite_runtime.interpreter import Interpreter

interpreter = Interpreter(sys.argv[1])
interpreter.allocate_tensors()
(source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
photo = Image.open(sys.argv[2]).convert("RGB")
pixels = np.asarray(photo.resize(tuple(source["shape"][2:0:-1])))
tensor = pixels[None].astype(source["dtype"])
interpreter.set_tensor(source["index"], tensor)
interpreter.invoke()
interpreter.set_tensor(source["index"], tensor)
started = time.perf_counter()
interpreter.invoke()
print(f"{(time.perf_counter() - started) * 1000:.1f} ms")
ImageDraw.Draw(photo).text((4, 4), f"class {interpreter.get_tensor(result['index']).argmax()}")
photo.save("img_vis.jpg")
