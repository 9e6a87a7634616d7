"""The second, fourth, sixth and so on of the bugs, in the order found."""

from . import indexing, layers, products, sequences

BUGS = [*indexing.BUGS, *layers.BUGS, *products.BUGS, *sequences.BUGS]
