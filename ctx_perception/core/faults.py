"""Tells a lasting fault of an optional input from a gap, such as every start-up has."""

_LASTING_NS = 2 * 10**9


class LastingFaults:
    """Follows the `faults` of assembled frames.

    Attributes:
        standing: By input and camera, the faults that have lasted and are not over.
    """

    def __init__(self) -> None:
        self.standing: dict[tuple[str, str], str] = {}
        self._failing: dict[tuple[str, str], tuple[int, str]] = {}
        self._worked: set[tuple[str, str]] = set()

    def update(self, camera: str, faults: dict[str, str], now_ns: int) -> None:
        for name, text in faults.items():
            key = name, camera
            if not text:
                self._worked.add(key)
                self._failing.pop(key, None)
                self.standing.pop(key, None)
                continue
            since_ns, _ = self._failing.get(key, (now_ns, text))
            self._failing[key] = since_ns, text
            if now_ns - since_ns >= _LASTING_NS:
                self.standing[key] = text

    def untold(self) -> list[str]:
        """At the end of a short recording: the faults of the inputs that never worked."""
        told = self._worked | self.standing.keys()
        return [text for key, (_, text) in self._failing.items() if key not in told]
