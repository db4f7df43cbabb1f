"""What is wrong with one image's mask."""

from beam_pipeline.text import quoted


class BadMask(Exception):
    """Its text follows the mask's name in a sentence."""

    def about(self, url: str) -> str:
        return f"The mask {quoted(url)} {self}"
