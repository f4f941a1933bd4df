"""The part of ONNX's schema that netc writes."""
