"""The flags of every command that reads a file."""

from typing import Annotated

import typer

Source = Annotated[
    str, typer.Argument(help="A ratings file, a MovieLens folder or zip, or a name: ml-100k.")
]
Columns = Annotated[
    str | None,
    typer.Option(help="Which column is which: user,item,-,timestamp or user=Kunde,item=3."),
]
DateOrder = Annotated[str | None, typer.Option(help="How to read 01/02/20: dmy, mdy or ymd.")]
Items = Annotated[
    str | None, typer.Option(metavar="FILE", help="A catalogue: item, title, categories.")
]
