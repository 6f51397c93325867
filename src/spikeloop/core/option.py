"""How a world describes a keyword that it takes. The commands read this for their help, so it has no JAX."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Option:
    """A keyword of `train`, `evaluate` and the like, which they hand to the world's `with_options`.

    Attributes:
        help: What the option does, in a sentence.
        metavar: What stands for its value in a command's help.
        kind: The type of its value on the command line.
        parameter: The field of the world that it sets, if that has another name.
        recorded: Whether a controller is tied to the value that it trained with. Only training then takes
            the option, which must set the parameter of its name to a number, a text or a tuple of those.
        trial: The trial that `evaluate` runs when it is given this option and no trial is named.
    """

    help: str = ""
    metavar: str = "VALUE"
    kind: type = str
    parameter: str | None = None
    recorded: bool = False
    trial: str | None = None
