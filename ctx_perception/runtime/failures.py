"""Other libraries' errors, cut down to a line."""

from ctx_perception.core.errors import ModelError


def last_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[-1][:300]


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".") + "."


def run_failure(error: BaseException) -> ModelError:
    """Describe an engine's failure on one frame."""
    text = str(error).lower()
    signs = ("out of memory", "failed to allocate", "bad_alloc", "alloc_failed", "can't allocate")
    if isinstance(error, MemoryError) or any(sign in text for sign in signs):
        return ModelError(
            "The network ran out of memory on this frame. "
            "Lower input_size, or stop other programs that use the device."
        )
    return ModelError(f"The network failed on this frame: {last_line(error)}")
