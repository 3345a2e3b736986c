"""Options that several commands share."""

from typing import Annotated

from typer import Option

from latentbench.interfaces.framework import Device

DeviceOption = Annotated[Device, Option(help="Device of the models that use a framework.")]
QuoteOption = Annotated[
    bool, Option("--quote", help="Let the report quote texts and samples of non-public data.")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
