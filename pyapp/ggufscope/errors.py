"""The errors that ggufscope raises on purpose. Each message names the cause and is fit to show."""


class Error(Exception):
    """The job could not be done."""


class NotFoundError(Error):
    """There is no such file."""


class RefusedError(NotFoundError):
    """A server will not give the file. Object stores also answer so for one that is not there."""


class NotCachedError(RefusedError):
    """The file is not in the Hugging Face cache, and the Hub is not asked whether it exists."""


class NotAModelError(Error):
    """The file was read, and has no model header."""


class ChangedError(Error):
    """The file is no longer the one whose header was read."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} has changed or gone since it was opened. Open it again; "
            "if it is still being written, wait until that ends."
        )


class LimitError(Error):
    """The input is past one of the limits in `limits`."""
