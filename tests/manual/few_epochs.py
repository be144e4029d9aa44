"""The `spanwatch` command with its training cut to a few epochs, as `train damage` has no such option."""

from dataclasses import replace

from spanwatch.cli.main import main
from trainer.core import loop

full_fit = loop.fit


def brief_fit(network, loss, train, valid, recipe):
    return full_fit(network, loss, train, valid, replace(recipe, epochs=min(recipe.epochs, 8)))


if __name__ == "__main__":
    loop.fit = brief_fit
    main()
