from ctx_perception.runtime.failures import last_line  # noqa: F401
from ctx_perception.runtime.sessions import import_onnxruntime  # noqa: F401
