"""Checks that also say who did the work: a foreign operator would equal LiteRT trivially."""

from .reference import assert_equals_litert


def assert_native(model, samples=None, targets=("warboy-2pe",), **options):
    estimate = assert_equals_litert(model, samples, targets, **options)
    assert estimate.foreign_ops == 0
    return estimate


def assert_foreign(model, samples=None, count=1, **options):
    estimate = assert_equals_litert(model, samples, **options)
    assert estimate.foreign_ops == count
    return estimate
