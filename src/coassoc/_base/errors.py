"""The errors that coassoc raises on purpose. Each message names the cause and the way out."""


class CoassocError(Exception):
    """Invalid input, as opposed to a fault in coassoc. The command prints it in one line."""

    def __str__(self) -> str:
        return str(self.args[0])  # `KeyError` would quote it


class InputError(CoassocError, ValueError):
    """An argument or an element of the object has an invalid value."""


class InputTypeError(CoassocError, TypeError):
    """An argument or an element of the object has an invalid type."""


class MissingInputError(CoassocError, KeyError):
    """A column, embedding, graph or ensemble does not exist."""


class SelectionError(CoassocError, IndexError):
    """A selection of cells is out of range."""


class ProtocolMismatchError(InputError):
    """The runs do not repeat the clustering, so verdicts on it would be wrong."""
