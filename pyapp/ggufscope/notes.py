"""What the user should hear that is no finding about a model, such as that their token has expired.

The library leaves these to `logging`. The command line prints them on standard error, and the page shows a banner.
"""

import logging

from ggufscope.text import printable

logger = logging.getLogger("ggufscope")


def tell(sentence: str) -> None:
    logger.warning(printable(sentence))
