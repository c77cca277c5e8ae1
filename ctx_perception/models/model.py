"""A model file, checked and ready to run."""

import hashlib
from collections.abc import Mapping

import msgspec
import numpy as np

from ctx_perception.core import limits
from ctx_perception.core.errors import ModelError
from ctx_perception.models import info
from ctx_perception.models.catalog import model_path
from ctx_perception.runtime.failures import last_line
from ctx_perception.runtime.sessions import open_session

_REMEDY = "Copy it again, or make it with `ctx-perception train`."


class Model:
    """One iteration of a context network, on one CPU thread."""

    def __init__(self, content: bytes, name: str) -> None:
        try:
            self._session = open_session(content)
            metadata = self._session.get_modelmeta().custom_metadata_map
        except Exception as error:  # ONNX Runtime's errors have no base class
            raise ModelError(
                f"The model {name} is damaged or not a model file ({last_line(error)}). {_REMEDY}"
            ) from error
        self.name = name
        self.info = _checked_info(metadata, content, name)
        self._outputs = [output.name for output in self._session.get_outputs()]

    @classmethod
    def load(cls, model: str) -> "Model":
        """Open a bundled name or a path."""
        path = model_path(model)
        try:
            if path.stat().st_size > limits.MAX_MODEL_BYTES:
                raise ModelError(
                    f"{model} is over {limits.MAX_MODEL_BYTES >> 20} MB, too large for a context "
                    "model. Give a file that `ctx-perception train` wrote."
                )
            return cls(path.read_bytes(), model)
        except OSError as error:
            raise ModelError(f"Cannot read the model {model}: {error.strerror}.") from error

    def run(self, feed: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        try:
            return self._session.run(self._outputs, feed)
        except Exception as error:
            raise ModelError(f"The model {self.name} failed: {last_line(error)}") from error


def _checked_info(metadata: Mapping[str, str], content: bytes, name: str) -> info.ModelInfo:
    if info.VERSION_KEY not in metadata:
        raise ModelError(
            f"{name} is an ONNX file but not a context model. A detector's weights go in "
            "`detector`; `model` takes a file that `ctx-perception train` wrote."
        )
    version = metadata[info.VERSION_KEY]
    if not version.isdecimal():
        raise ModelError(f"The model {name} has the damaged format {version[:20]!r}. {_REMEDY}")
    if int(version) > info.FORMAT_VERSION:
        raise ModelError(
            f"The model {name} has format {version}, newer than the format {info.FORMAT_VERSION} "
            "that this ctx_perception reads. Upgrade ctx_perception, or train the model again."
        )
    body, digest = content[: -info.DIGEST_LENGTH], content[-info.DIGEST_LENGTH :]
    if hashlib.sha256(body).hexdigest().encode() != digest:
        raise ModelError(f"The model {name} is damaged: it does not match its checksum. {_REMEDY}")
    try:
        return msgspec.json.decode(metadata.get(info.INFO_KEY, ""), type=info.ModelInfo)
    except msgspec.DecodeError as error:
        raise ModelError(f"The model {name} has damaged metadata ({error}). {_REMEDY}") from error
