"""Reading one step ahead in a thread. Decompression releases the interpreter's lock."""

import threading
from collections.abc import Generator, Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")


class _Fetch(threading.Thread, Generic[Item]):
    """Not concurrent.futures, whose import takes longer than a small capture."""

    def __init__(self, items: Iterator[Item]) -> None:
        super().__init__(daemon=True)
        self._items, self._found = items, list[Item]()
        self._error: BaseException | None = None
        self.start()

    def run(self) -> None:
        try:
            self._found.append(next(self._items))
        except StopIteration:
            pass
        except BaseException as error:
            self._error = error

    def result(self) -> list[Item]:
        self.join()
        if self._error:
            raise self._error
        return self._found


def ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    fetch = _Fetch(items)
    try:
        while found := fetch.result():
            fetch = _Fetch(items)
            yield found.pop()
    finally:
        fetch.join()  # Before the caller closes the file
