"""Export a policy as one ONNX file, with what a game needs beside it."""
