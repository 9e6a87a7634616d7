"""The first, third, fifth and so on of the bugs, in the order found."""

from . import indexing, layers, quantised, sequences

BUGS = [*indexing.BUGS, *layers.BUGS, *quantised.BUGS, *sequences.BUGS]
